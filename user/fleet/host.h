// How a host is known to its fleet. Each returns printable ASCII for the caller to free.
#pragma once

#include "datapath/maps/state.h"
#include "rules/rules.h"

enum { HOST_ID_LENGTH = 16 };

char *host_name(void);
// It differs even between clones that share a name, or they would share one lease. It changes with
// each boot.
char *host_id(void);
// USER@HOST, where the user is the one behind sudo.
char *host_author(void);

struct member_record {
	uint32_t headcount;
	char host_id[HOST_ID_LENGTH + 1];
};

// It is all zeros unless one was kept for this very fleet.
struct member_record member_file_read(const struct fleet_rule *fleet);
int member_file_write(const struct fleet_rule *fleet, const struct member_record *record,
		      struct error *error);

struct traffic {
	int counters; // open if there are labels
	struct packed *labels;
	uint64_t packets[KIND_COUNT]; // as last read
	uint64_t read_ns;
};

int traffic_follow(struct traffic *traffic, struct state state, struct packed *labels,
		   struct error *error);
void traffic_close(struct traffic *traffic);

// Sets the report's "passed_per_second" and "refused_per_second", as they were since the last call.
void traffic_measure(struct traffic *traffic, uint64_t now_ns, json_t *report);
