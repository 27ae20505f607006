// Reads a plan's tables as the programs do, for the questions that no program can be asked: about a
// plan that is not loaded, and about many packets at once. tests/datapath/why.c holds the answers
// equal to the programs' verdicts.
#pragma once

#include "plan/plan.h"

// False for the counter of a dry run.
static inline bool plan_refuses(const struct plan *plan, uint32_t counter)
{
	return plan->refusals.items[counter].kind != REFUSE_NONE;
}

// In `open_fields`: the packet is on its origin's interface, but may be from any cgroup.
enum { OPEN_CGROUP = 1 << FIELD_COUNT };

// Sets `may_own` at the index of each service that owns some packet like this one. `open_fields`
// has a bit for each field that may have any value. The transport may be any, too.
void plan_find_owners(const struct plan *plan, const struct packet *packet,
		      enum direction direction, unsigned open_fields, bool *may_own);

// What has been set by hand that bears on a packet.
struct by_hand {
	bool is_banned;	    // its source
	const bool *is_off; // for the id of each service; or null
};

// Whether the plan drops every packet like this one, however few there are.
bool plan_shuts_out(const struct plan *plan, const struct packet *packet, enum direction direction,
		    struct by_hand by_hand);

// Whether the connection of this inbound packet is refused unless it carries HTTP.
bool plan_demands_http(const struct plan *plan, const struct packet *packet);
