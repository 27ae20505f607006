// What the parts of a search for findings share. A null `service` stands for the top level.
#pragma once

#include "datapath/maps/inspect.h"
#include "report/why/findings.h"

struct search {
	struct why_question *question; // of the client, once that is known
	struct prefix sender;	       // as it was asked
	const struct evidence *evidence;
	const struct rules *rules;
	bool *may_own; // by row: the client's own packets
	struct findings *findings;
	enum listing listing;	    // of the address
	bool meets_bans_everywhere; // some packet in question does
};

PRINTF_LIKE(3)
void search_add(const struct search *search, struct finding finding, const char *format, ...);
enum why_verdict search_refusal_under(const struct search *search, uint32_t counter);
uint32_t search_index_of(const struct search *search, const struct service *service);
enum direction search_direction_of(const struct service *service);
// That of its requests, if it has any.
uint32_t search_index_of_work(const struct search *search, const struct service *service);
const struct service_plan *search_plan_of(const struct search *search,
					  const struct service *service);
const struct service_report *search_status_of(const struct search *search,
					      const struct service *service);
// It opens a connection, since every limit binds that.
struct packet search_packet(const struct why_question *question, enum direction direction);
struct inquiry search_inquiry_for(const struct search *search, const struct service *service);
// Has the programs read the request in question, as the service would from its sender.
int search_ask_about(const struct search *search, const struct service *service,
		     struct inquiry *inquiry, struct error *error);
