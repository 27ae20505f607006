// Compiles one limit, with its identity, its exceptions and its ban.
#pragma once

#include "plan/plan.h"

// What laying out the services needs at hand.
struct layout {
	const struct rules *rules;
	const struct plan_inputs *inputs;
	struct plan *plan;
	struct registry registry;
	uint32_t next_set;	 // of the bucket table, after the part that the last limit uses
	uint32_t spare_tiers;	 // of exceptions, beyond one for each rate
	uint32_t excepted_texts; // limits whose exceptions are words
	bool has_dry_ban_everywhere;
};

// Compiles all but the refusal counter. The limit's exceptions go into the plan at once.
struct limit_plan plan_limit(struct layout *layout, const struct limit *limit, const char *path);
// Returns its index.
uint32_t plan_add_limit(struct plan *plan, const struct limit_plan *compiled);
