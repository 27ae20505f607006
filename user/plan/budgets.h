// Plans how a budget, which is a limit that many sources share, is spent while it is contested.
#pragma once

#include "plan/plan.h"

// For an inbound limit. Makes it a budget if sources share it.
void plan_contest(struct plan *plan, const struct limit *limit, const char *path,
		  struct limit_plan *compiled);
// The tiers' counters come after all others. The first of these tells the limits where, and the
// second adds them.
void plan_tier_places(struct plan *plan);
void plan_tier_counters(struct plan *plan);
