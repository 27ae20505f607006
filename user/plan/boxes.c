#include "plan/boxes.h"

#include <sys/param.h>

#include "rules/origins.h"
#include "rules/prefix_set.h"

static void box_add_numbers(struct box *box, enum dimension dimension, uint64_t first,
			    uint64_t last)
{
	*vector_append(&box->intervals[dimension]) =
		(struct interval){ (uint128)first << 64, (uint128)last << 64 | UINT64_MAX };
}

// Returns its family's bit. Prefixes that come in order make the fewest intervals.
static unsigned box_add_prefix(struct box *box, enum dimension v4_dimension,
			       const struct prefix *prefix)
{
	typeof(&box->intervals[0]) intervals = &box->intervals[v4_dimension + prefix->family];
	struct interval *before = intervals->count ? &intervals->items[intervals->count - 1] : NULL;
	struct interval added = { prefix_first(prefix), prefix_last(prefix) };

	if (before && before->first <= added.first &&
	    (added.first <= before->last || added.first - 1 == before->last))
		before->last = MAX(before->last, added.last);
	else
		*vector_append(intervals) = added;
	return 1U << prefix->family;
}

// The same for what is left of the prefix without the holes.
// NOLINTNEXTLINE(misc-no-recursion): one level for each bit
static unsigned box_add_around(struct box *box, enum dimension v4_dimension, struct prefix prefix,
			       const struct prefix_set *holes)
{
	if (!prefix_set_overlap(holes, &prefix))
		return box_add_prefix(box, v4_dimension, &prefix);
	if (prefix_set_covers(holes, &prefix))
		return 0;

	unsigned bit = prefix.length++;
	unsigned families = box_add_around(box, v4_dimension, prefix, holes);

	prefix.address[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
	return families | box_add_around(box, v4_dimension, prefix, holes);
}

// Returns a bit for each family that the prefixes and files leave possible. The holes are in the
// files alone.
static unsigned box_add_addresses(struct box *box, enum dimension v4_dimension,
				  const struct rules *rules, const struct prefixes *prefixes,
				  struct node *files, const struct prefix_set *holes)
{
	unsigned families = prefixes->count || files ? 0 : (1 << FAMILY_COUNT) - 1;
	const struct list_file *file;

	vector_for_each(prefix, prefixes)
		families |= box_add_prefix(box, v4_dimension, prefix);
	for (size_t i = 0; (file = rules_service_list(rules, files, i)); i++)
		vector_for_each(entry, &file->content.entries)
			families |= box_add_around(box, v4_dimension, entry->prefix, holes);
	return families;
}

// For a broad match.
static void box_add_portless(struct box *box, const struct match *match)
{
	for (uint32_t transport = TRANSPORT_TCP; transport <= TRANSPORT_UDP; transport++)
		if (match->first_target <= target_of(transport, 0) &&
		    target_of(transport, 0) <= match->last_target)
			box_add_numbers(box, DIMENSION_TARGET, TARGET_PORTLESS + transport,
					TARGET_PORTLESS + transport);
}

static void box_add_senders(struct box *box, const struct rules *rules,
			    const struct service *service, uint32_t interface)
{
	if (!service->cgroups.count)
		box_add_numbers(box, DIMENSION_ORIGIN, origin_of(interface, 0),
				origin_of(interface, UINT32_MAX));
	// A packet has the number of only the innermost cgroup around it.
	vector_for_each(outer, &service->cgroups) {
		vector_for_each(inner, &rules->cgroups) {
			if (!cgroup_contains(*outer, *inner))
				continue;

			uint64_t origin = origin_of(interface, cgroup_number(*inner));

			box_add_numbers(box, DIMENSION_ORIGIN, origin, origin);
		}
	}
}

static void box_add_origins(struct box *box, const struct rules *rules,
			    const struct service *service, size_t *work)
{
	bool is_on_any = service->cgroups.count && !service->interfaces.count;
	size_t count = is_on_any ? rules->named_interfaces.count + 1 : service->interfaces.count;

	for (uint32_t i = 0; i < count && *work <= MAX_CLASSIFIER_WORK; i++) {
		box_add_senders(
			box, rules, service,
			is_on_any ? i
				  : rules_interface_number(rules, service->interfaces.items[i]));
		*work += service->cgroups.count * rules->cgroups.count;
	}
}

// A service has a box for the matches that name ports, and one for its broad matches. With
// `replies`, a third has the TCP and UDP that the second would spare.
enum box_kind { BOX_OF_PORTS, BOX_BROAD, BOX_OF_REPLIES };

static void add_box(struct boxes *boxes, const struct rules *rules, uint32_t index,
		    enum box_kind kind, size_t *work)
{
	const struct service *service = &rules->services.items[index];
	struct box box = { index, .has_files = service->from_files || service->to_files };
	bool needs_ports = service->from_ports.count || kind == BOX_OF_REPLIES;
	uint32_t last_target = needs_ports ? TARGET_ICMP - 1 : TARGET_LAST_OTHER;
	bool broad = kind != BOX_OF_PORTS;

	vector_for_each(match, &service->matches) {
		if (match->broad != broad || match->first_target > last_target)
			continue;
		box_add_numbers(&box, DIMENSION_TARGET, match->first_target,
				MIN(match->last_target, last_target));
		if (broad && !needs_ports)
			box_add_portless(&box, match);
	}
	// Without an interval, a box of no packets would be a box of all.
	if (!box.intervals[DIMENSION_TARGET].count)
		return;

	AUTO_FREE struct prefix_set proxies = { 0 };

	rules_spared_proxies(rules, service, &proxies);

	unsigned families = box_add_addresses(&box, DIMENSION_SOURCE_V4, rules, &service->from,
					      service->from_files, &proxies) &
			    box_add_addresses(&box, DIMENSION_DESTINATION_V4, rules, &service->to,
					      service->to_files, &(struct prefix_set){ 0 });

	box_add_origins(&box, rules, service, work);
	if (kind == BOX_BROAD)
		box_add_numbers(&box, DIMENSION_SPARED, 0, 0);
	// For the same reason, a box of neither family is of one that no packet has.
	if (!families)
		box_add_numbers(&box, DIMENSION_FAMILY, FAMILY_COUNT, FAMILY_COUNT);
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		if ((service->from.count || service->to.count || box.has_files) &&
		    (families & 1U << family))
			box_add_numbers(&box, DIMENSION_FAMILY, family, family);
	vector_for_each(range, &service->from_ports)
		box_add_numbers(&box, DIMENSION_SOURCE_PORT, range->first, range->last);
	*vector_append(boxes) = box;
}

size_t boxes_of_services(const struct rules *rules, struct boxes *boxes)
{
	size_t work = 0;

	for (uint32_t i = 0; i < rules->services.count; i++) {
		add_box(boxes, rules, i, BOX_OF_PORTS, &work);
		add_box(boxes, rules, i, BOX_BROAD, &work);
		if (rules->services.items[i].takes_replies)
			add_box(boxes, rules, i, BOX_OF_REPLIES, &work);
	}
	return work;
}

void boxes_free(struct boxes *boxes)
{
	vector_for_each(box, boxes)
		for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++)
			free(box->intervals[dimension].items);
	free(boxes->items);
}
