#include "report/why/search.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "datapath/maps/ask.h"
#include "plan/lookup.h"

enum { ASSUMED_PACKET_BYTES = 1500 };

// An outbound service for any host may never be used for this one.
static bool may_go_unused(const struct why_question *question, const struct service *service)
{
	service = service ? service_or_parent(service) : NULL;
	return service && service->direction == DIRECTION_OUT && !service->to.count &&
	       !service->to_files && !question->port && !question->head;
}

void search_add(const struct search *search, struct finding finding, const char *format, ...)
{
	struct findings *findings = search->findings;
	char text[sizeof(((struct error *)0)->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	const struct texts *cgroups = finding.service ? &service_or_parent(finding.service)->cgroups
						      : &(struct texts){ 0 };
	AUTO_FREE char *senders = texts_join(cgroups, " or ");

	finding.text = cgroups->count ? format_text("%s; only for what %s sends", text, senders)
				      : format_text("%s", text);
	if (cgroups->count ||
	    (may_go_unused(search->question, finding.service) && !finding.is_of_peer))
		finding.verdict = MIN(finding.verdict, WHY_MAY_REFUSE);
	if (finding.verdict < WHY_WOULD_REFUSE) {
		finding.wait_ns = 0;
		finding.awaits_close = false;
	}
	*vector_append(&findings->all) = finding;
	if (finding.verdict != WHY_REFUSES)
		return;
	findings->is_refused = true;
	findings->awaits_answer |= finding.awaits_close && finding.is_of_requests;
	if (finding.awaits_close)
		findings->awaits_close = true;
	else if (finding.wait_ns == WAIT_WITHOUT_END)
		findings->is_endless = true;
	else
		findings->wait_ns = MAX(findings->wait_ns, finding.wait_ns);
}

enum why_verdict search_refusal_under(const struct search *search, uint32_t counter)
{
	return plan_refuses(search->evidence->plan, counter) ? WHY_REFUSES : WHY_WOULD_REFUSE;
}

uint32_t search_index_of(const struct search *search, const struct service *service)
{
	return service ? plan_row_of(search->evidence->plan, service) : SERVICE_UNMATCHED;
}

enum direction search_direction_of(const struct service *service)
{
	return service ? service->direction : DIRECTION_IN;
}

uint32_t search_index_of_work(const struct search *search, const struct service *service)
{
	const struct plan *plan = search->evidence->plan;
	uint32_t protocol = plan->services.items[search_index_of(search, service)].protocol;

	return protocol ? plan->protocols.items[protocol - 1].default_service
			: search_index_of(search, service);
}

const struct service_plan *search_plan_of(const struct search *search,
					  const struct service *service)
{
	return &search->evidence->plan->services.items[search_index_of_work(search, service)];
}

const struct service_report *search_status_of(const struct search *search,
					      const struct service *service)
{
	return snapshot_service(search->evidence->snapshot, service->name);
}

struct packet search_packet(const struct why_question *question, enum direction direction)
{
	struct packet packet = { .field[FIELD_DESTINATION_PORT] = question->port,
				 .field[FIELD_SOURCE_PORT] = question->source_port,
				 .bytes = ASSUMED_PACKET_BYTES,
				 .segments = 1 };

	prefix_to_fields(&question->local, &packet, FIELD_DESTINATION_HIGH);
	prefix_to_fields(&question->address, &packet, FIELD_SOURCE_HIGH);
	if (direction == DIRECTION_OUT)
		packet_swap_addresses(&packet);
	return packet;
}

// 0 if it has several.
static uint16_t only_port_of(const struct service *service)
{
	uint32_t port = service->matches.items[0].first_target % PORT_COUNT;

	vector_for_each(match, &service->matches)
		if (match->broad || match->first_target != match->last_target ||
		    match->first_target % PORT_COUNT != port)
			return 0;
	return (uint16_t)port;
}

struct inquiry search_inquiry_for(const struct search *search, const struct service *service)
{
	enum direction direction = search_direction_of(service);
	struct inquiry inquiry = { .packet = search_packet(search->question, direction),
				   .service = search_index_of(search, service),
				   .direction = direction };

	inquiry.of_layout_3.segments = inquiry.packet.segments;
	if (service && !search->question->port)
		inquiry.packet.field[FIELD_DESTINATION_PORT] =
			only_port_of(service_or_parent(service));
	return inquiry;
}

int search_ask_about(const struct search *search, const struct service *service,
		     struct inquiry *inquiry, struct error *error)
{
	const __u64 *field = inquiry->packet.field;
	const char *head = search->question->head;

	if (service->direction == DIRECTION_IN)
		prefix_to_fields(&search->sender, &inquiry->packet, FIELD_SOURCE_HIGH);

	struct question question = { .asker = { field[FIELD_SOURCE_HIGH], field[FIELD_SOURCE_LOW],
						(uint8_t)field[FIELD_FAMILY], .is_named = true },
				     .service = search_index_of(search, service) };

	if (ask_inquiring(search->evidence->asked_program, &question, head,
			  search->question->query_bytes ? search->question->query_bytes
							: strlen(head),
			  inquiry, error))
		return -1;
	if (question.ruling == RULING_ADMITTED)
		return 0;
	return fail_invalid(error,
			    "%s would refuse that request as malformed; write it like "
			    "'GET /path?query', and each header like 'Name: value'",
			    service->name);
}
