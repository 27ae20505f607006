#include "datapath/maps/agent_link.h"

#include <sys/param.h>

#include "datapath/load/layout.h"

int agent_link_open(struct agent_link *link, struct state state, uint64_t flow_salt,
		    struct error *error)
{
	AUTO_CLOSE int map = state_open(state, MAP_AGENT, error);

	*link = (struct agent_link){ .flow_salt = flow_salt, .id = map_id(map) };
	if (map < 0 || mapping_open(&link->state, map, true, error))
		return -1;
	return state_map(state, MAP_DIVERSIONS, false, &link->diversions, error);
}

void agent_link_close(struct agent_link *link)
{
	mapping_close(&link->state);
	mapping_close(&link->diversions);
}

void agent_link_heartbeat(const struct agent_link *link, const struct agent_state *offered)
{
	struct agent_state *state = link->state.data;

	if (!state)
		return;
	for (int family = 0; family < FAMILY_COUNT; family++)
		state->busy_port[family] = offered->busy_port[family];
	for (int priority = 0; priority < PRIORITY_COUNT; priority++)
		state->shed_share[priority] = offered->shed_share[priority];
	state->sees_nat = offered->sees_nat;
	state->newest_layout = LAYOUT_VERSION;
	__atomic_store_n(&state->heartbeat_ends_ns, offered->heartbeat_ends_ns, __ATOMIC_RELEASE);
}

bool agent_link_find_diversion(const struct agent_link *link, const struct packet *packet,
			       struct diversion *diversion)
{
	const struct record_set *sets = link->diversions.data;
	uint64_t tag = flow_tag(link->flow_salt, packet, DIRECTION_IN);

	for (int i = 0; sets && i < SET_SLOTS; i++) {
		const struct record *record =
			&sets[set_of_hash(tag, (__u32)(link->diversions.bytes / sizeof(*sets)))]
				 .record[i];

		if (record->tag == tag) {
			*diversion = record->diversion;
			return true;
		}
	}
	return false;
}

int agent_is_running(struct state state, uint64_t layout, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };

	if (state_map(state, MAP_AGENT, false, &mapping, error))
		return -1;

	const struct agent_state *agent = mapping.data;

	return agent->heartbeat_ends_ns > monotonic_ns() && MAX(agent->newest_layout, 3) >= layout;
}
