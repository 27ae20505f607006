#include "datapath/interface_numbers.h"

#include "datapath/attach/devices.h"
#include "rules/origins.h"

static void add_number(struct program_options *options, unsigned index, uint32_t number)
{
	if (index && options->interface_numbers.count < INTERFACE_SLOTS / 2)
		*vector_append(&options->interface_numbers) =
			(struct interface_number){ index, number };
}

// A driver that hands its program to the cards under it has XDP see their indexes. An index's
// first entry is the one that is found.
void interface_numbers_want(const struct attach_points *points, const struct rules *rules,
			    struct program_options *options)
{
	size_t stack_count = 0;

	if (!rules->named_interfaces.count)
		return;
	vector_for_each(point, points)
		add_number(options, point->interface.index,
			   rules_interface_number(rules, point->interface.name));
	vector_for_each(point, points) {
		AUTO_FREE struct ifindexes below = { 0 };
		uint32_t number = rules_interface_number(rules, point->interface.name);

		if (!device_hands_xdp_down(point->interface.index))
			continue;
		options->new_interface_number = stack_count++ ? 0 : number;
		device_list_below(point->interface.index, &below);
		vector_for_each(index, &below)
			add_number(options, *index, number);
	}
}

void interface_numbers_list(const struct rules *rules, struct interface_numbers *numbers)
{
	for (uint32_t number = 0; number <= rules->named_interfaces.count; number++)
		*vector_append(numbers) = number;
}

unsigned interface_toward(const struct prefix *remote, const struct prefix *local)
{
	struct prefix to = *remote;
	struct prefix from = local->length ? *local : (struct prefix){ .family = remote->family };

	to.length = from.length = (uint8_t)family_bits(remote->family);
	return netlink_route_interface(&to, &from);
}

static bool is_at_or_below(unsigned lower, unsigned upper)
{
	AUTO_FREE struct ifindexes below = { 0 };

	device_list_below(upper, &below);
	vector_for_each(index, &below)
		if (*index == lower)
			return true;
	return lower == upper;
}

void interface_numbers_toward(const struct rules *rules, const struct prefix *remote,
			      const struct prefix *local, struct interface_numbers *numbers)
{
	unsigned route = rules->named_interfaces.count ? interface_toward(remote, local) : 0;

	if (!route) {
		interface_numbers_list(rules, numbers);
		return;
	}
	vector_for_each(name, &rules->interfaces)
		if (is_at_or_below(if_nametoindex(*name), route))
			*vector_append(numbers) = rules_interface_number(rules, *name);
	if (!numbers->count)
		*vector_append(numbers) = 0;
}
