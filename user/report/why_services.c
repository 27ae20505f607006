// Finds the services that bear on a question.
#include <sys/param.h>

#include "report/why.h"
#include "rules/prefix_set.h"

// How much of the packets in question a condition holds for.
enum extent { EXTENT_NONE, EXTENT_SOME, EXTENT_ALL };

static enum extent extent_of_addresses(const struct rules *rules, const struct prefixes *prefixes,
				       struct node *files, const struct prefix_set *holes,
				       const struct prefix *address)
{
	const struct list_file *file;

	if (!prefixes->count && !files)
		return EXTENT_ALL;
	if (!address->length)
		return EXTENT_SOME;
	vector_for_each(prefix, prefixes)
		if (prefix_contains(prefix, address))
			return EXTENT_ALL;
	if (prefix_set_covers(holes, address))
		return EXTENT_NONE;
	for (size_t i = 0; (file = rules_service_list(rules, files, i)); i++)
		vector_for_each(entry, &file->content.entries)
			if (prefix_contains(&entry->prefix, address))
				return EXTENT_ALL;
	return EXTENT_NONE;
}

static enum extent extent_of_source_ports(const struct service *service, uint16_t port)
{
	if (!service->from_ports.count)
		return EXTENT_ALL;
	vector_for_each(range, &service->from_ports)
		if (range->first <= port && port <= range->last)
			return port ? EXTENT_ALL : EXTENT_SOME;
	return port ? EXTENT_NONE : EXTENT_SOME;
}

static enum extent extent_of_service(const struct rules *rules, const struct service *service,
				     const struct question *question)
{
	bool is_inbound = service->direction == DIRECTION_IN;
	AUTO_FREE struct prefix_set proxies = { 0 };

	rules_spared_proxies(rules, service, &proxies);

	enum extent from = extent_of_addresses(rules, &service->from, service->from_files, &proxies,
					       is_inbound ? &question->address : &question->local);
	enum extent to = extent_of_addresses(rules, &service->to, service->to_files,
					     &(struct prefix_set){ 0 },
					     is_inbound ? &question->local : &question->address);

	return MIN(MIN(from, to), extent_of_source_ports(service, question->source_port));
}

// The first service that matches owns a packet, so a later one gets only the ports that are left.
json_t *services_in_question(const struct rules *rules, const struct question *question)
{
	AUTO_FREE bool *is_taken =
		allocate_zeroed((size_t)DIRECTION_COUNT * TARGET_COUNT, sizeof(bool));
	json_t *names = json_object();

	vector_for_each(service, &rules->services) {
		enum extent extent = extent_of_service(rules, service, question);
		bool *taken = is_taken + (size_t)service->direction * TARGET_COUNT,
		     has_a_port = false;

		for (size_t i = 0; extent != EXTENT_NONE && i < service->matches.count; i++) {
			const struct match *match = &service->matches.items[i];

			for (uint32_t target = match->first_target; target <= match->last_target;
			     target++) {
				has_a_port |=
					!taken[target] && (!question->port ||
							   (target < TARGET_ICMP &&
							    target % PORT_COUNT == question->port));
				taken[target] |= extent == EXTENT_ALL;
			}
		}
		if (has_a_port)
			json_object_set_new(names, service->name, json_true());
	}
	return names;
}
