#include "datapath/maps/open_flows.h"

#include "datapath/attach/netlink.h"
#include "datapath/maps/conn_gc.h"
#include "datapath/maps/maps.h"
#include "weir/proof.h"
#include "weir/records.h"

// Each is entered as confirmed long ago, so its next segment has the kernel asked.
int open_flows_add_established(int map, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	AUTO_FREE struct tcp_peer_list established = { 0 };

	if (mapping_open(&mapping, map, true, error))
		return -1;
	netlink_list_established(&established);
	vector_for_each(peers, &established) {
		struct packet arrival = tcp_peers_arrival(peers);
		uint64_t tag = flow_tag(plan->settings.flow_salt, &arrival, DIRECTION_IN);
		struct open_flow_set *set =
			(struct open_flow_set *)mapping.data + set_of_hash(tag, OPEN_FLOW_SETS);

		set->flow[open_flow_slot(set, tag)] = (struct open_flow){ (uint32_t)tag, 1 };
	}
	return 0;
}
