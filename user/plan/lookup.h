// Reads a plan's tables for what no program can be asked, which is about many packets at once.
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
