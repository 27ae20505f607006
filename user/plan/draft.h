// What the stages that compile one service share.
#pragma once

#include "plan/plan.h"
#include "weir/state.h"

// A top-level limit is compiled once, and then stands in the groups of many services. So does a
// service's limit on requests, in those of its routes.
struct member {
	const struct limit *limit;
	char path[2 * (MAX_NAME_LENGTH + 1)];
	struct limit_plan compiled;
	bool dry_run;
};

struct members {
	struct member items[MAX_PACKET_LIMITS];
	size_t count;
};

// A service on its way into the plan.
struct draft {
	const struct service *rule; // zeroed for a built-in one
	struct counter_label label;
	struct members members;
	struct service_plan compiled;
};

static inline void add_connlimit(struct service_plan *compiled, uint64_t salt)
{
	compiled->connlimit_hash += (uint32_t)(hash_mix(salt ^ compiled->id) >> 40) | 1;
}
