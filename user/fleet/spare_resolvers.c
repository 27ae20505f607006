#include "fleet/spare_resolvers.h"

#include <netinet/in.h>

#include "datapath/resolvers.h"
#include "report/events/journal.h"

static bool is_loopback(const struct prefix *address)
{
	return address->family == FAMILY_V4 ? address->address[0] == IN_LOOPBACKNET
					    : prefix_first(address) == 1;
}

int spare_resolvers(struct manual_bans *bans, struct prefix_set *networks, struct error *error)
{
	AUTO_FREE struct prefix_set resolvers = { 0 };
	char inner[PREFIX_TEXT_BYTES], outer[PREFIX_TEXT_BYTES];
	int count = 0;

	if (!networks->count)
		return 0;
	prefix_set_seal(networks);
	resolvers_list(&resolvers);
	vector_for_each(resolver, &resolvers) {
		CLEANUP(ops_free) struct ops covering = { 0 }, around = { 0 };

		manual_table_list_covering(&bans->table, resolver, bans->now_ns, &covering);
		if (!covering.count || is_loopback(resolver) ||
		    !prefix_set_overlap(networks, resolver))
			continue;
		if (manual_bans_lift(bans, resolver, &around, error))
			return -1;
		count++;
		vector_for_each(ban, &around)
			journal_add(event_of(EVENT_TYPE_FLEET, event_state("spared"),
					     "%s is this host's DNS resolver, so it is lifted out "
					     "of the fleet's ban of %s",
					     prefix_format(resolver, inner),
					     prefix_format(&ban->prefix, outer)));
	}
	return count;
}
