#include "report/why/takers.h"

#include <string.h>

#include "datapath/interface_numbers.h"
#include "plan/lookup.h"
#include "rules/origins.h"

// `more_open_fields` are as plan_find_owners() takes them.
static void find_owners(const struct search *search, enum direction direction,
			unsigned more_open_fields, bool *may_own)
{
	const struct why_question *question = search->question;
	struct packet packet = search_packet(question, direction);
	enum field local = direction == DIRECTION_IN ? FIELD_DESTINATION_HIGH : FIELD_SOURCE_HIGH;
	unsigned open_fields = (question->local.length ? 0 : 1U << local | 1U << (local + 1)) |
			       (question->port ? 0 : 1U << FIELD_DESTINATION_PORT) |
			       (question->source_port ? 0 : 1U << FIELD_SOURCE_PORT);
	AUTO_FREE struct interface_numbers interfaces = { 0 };

	// Where the sender is open, so is the way that it comes.
	if (more_open_fields)
		interface_numbers_list(search->rules, &interfaces);
	else if (question->interface)
		*vector_append(&interfaces) =
			rules_interface_number(search->rules, question->interface);
	else
		interface_numbers_toward(search->rules, &question->address, &question->local,
					 &interfaces);
	vector_for_each(interface, &interfaces) {
		packet.origin = origin_of(*interface, 0);
		plan_find_owners(search->evidence->plan, &packet, direction,
				 open_fields | more_open_fields | OPEN_CGROUP, may_own);
	}
}

static bool has_proxies(const struct rules *rules)
{
	vector_for_each(entry, &rules->inline_entries)
		if (entry->listing == LISTING_PROXY)
			return true;
	vector_for_each(file, &rules->list_files)
		if (file->listing == LISTING_PROXY)
			return true;
	return false;
}

static void note_bans_everywhere(struct search *search, const struct service_plan *row)
{
	search->meets_bans_everywhere |= everywhere_includes(
		row, search->question->port ? search->question->port : HTTP_PORT);
}

// Through a proxy, a client's requests reach services that its packets do not.
static void find_services(struct search *search)
{
	enum { SENDER_FIELDS = 1 << FIELD_SOURCE_HIGH | 1 << FIELD_SOURCE_LOW | 1 << FIELD_FAMILY };
	const struct plan *plan = search->evidence->plan;
	AUTO_FREE bool *may_be_reached = allocate_zeroed(plan->services.count, sizeof(bool));

	find_owners(search, DIRECTION_IN, 0, search->may_own);
	for (size_t i = 0; !search->question->head && i < plan->services.count; i++)
		if (search->may_own[i])
			note_bans_everywhere(search, &plan->services.items[i]);
	find_owners(search, DIRECTION_OUT, 0, search->may_own);
	if (plan->protocols.count && has_proxies(search->rules))
		find_owners(search, DIRECTION_IN, SENDER_FIELDS, may_be_reached);
	vector_for_each(service, &search->rules->services) {
		uint32_t index = search_index_of(search, service_or_parent(service));
		bool has_requests = service_or_parent(service)->protocol != APP_NONE;
		bool is_of_its_kind =
			(service->protocol == APP_DNS) == (search->question->query_bytes > 0);

		if (search->question->head && (service->parent || !has_requests || !is_of_its_kind))
			continue;
		if (search->may_own[index] || (has_requests && may_be_reached[index]))
			*vector_append(&search->findings->services) = service;
	}
}

// Puts each service's route for the request after it, and finds the request's client.
static int find_routes(struct search *search, struct error *error)
{
	struct findings *findings = search->findings;
	AUTO_FREE const struct service **services = findings->services.items;
	size_t count = findings->services.count;
	const char *option = search->question->query_bytes ? "--name" : "--request";

	memset(&findings->services, 0, sizeof(findings->services));
	if (!count && !search->question->query_bytes && search->evidence->plan->settings.has_dns)
		return fail_invalid(error, "no service takes that HTTP request; for a DNS query, "
					   "give --name and --type instead of --request");
	if (!count)
		return fail_invalid(error, "no service with %s takes requests %s; leave out %s",
				    search->question->query_bytes ? "`protocol: dns`"
								  : "a `protocol`",
				    search->question->port ? "on that port" : "of that address",
				    search->question->port ? "--port" : option);
	for (size_t i = 0; i < count; i++) {
		struct inquiry inquiry = search_inquiry_for(search, services[i]);
		const __u64 *field = inquiry.packet.field;

		*vector_append(&findings->services) = services[i];
		if (search_ask_about(search, services[i], &inquiry, error))
			return -1;

		const struct service *taker = services[i];

		if (inquiry.service != search_index_of_work(search, taker)) {
			taker += inquiry.service - search_index_of(search, taker);
			*vector_append(&findings->services) = taker;
		}
		note_bans_everywhere(search, search_plan_of(search, taker));

		struct prefix client =
			prefix_of_halves((enum family)field[FIELD_FAMILY], field[FIELD_SOURCE_HIGH],
					 field[FIELD_SOURCE_LOW]);

		if (taker->direction == DIRECTION_IN && !prefix_contains(&search->sender, &client))
			search->question->address = findings->client = client;
		else if (search->may_own[search_index_of(search, services[i])])
			note_bans_everywhere(search,
					     &search->evidence->plan->services
						      .items[search_index_of(search, services[i])]);
	}
	return 0;
}

int takers_find(struct search *search, struct error *error)
{
	find_services(search);
	if (search->question->head)
		return find_routes(search, error);
	vector_for_each(service, &search->findings->services)
		note_bans_everywhere(search, search_plan_of(search, *service));
	return 0;
}
