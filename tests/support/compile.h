// Takes YAML text to rules and to a plan, as if it were the file "rules.yaml".
#pragma once

#include "plan/plan.h"

#define AUTO_RULES CLEANUP(rules_free) struct rules
#define AUTO_PLAN CLEANUP(plan_free) struct plan

#define EXACT_TICK_NS 1ULL
#define COARSE_TICK_NS (4 * NS_PER_MS)

// The test fails if these do.
struct rules rules_of(const char *yaml);
// `previous` is the plan that this one replaces, or null.
struct plan plan_of(const struct rules *rules, const struct plan *previous);
struct plan plan_overridden(const struct rules *rules, const struct overrides *overrides);

int try_rules(const char *yaml, struct rules *rules, struct error *error);
int try_plan(const struct rules *rules, const struct plan *previous, struct plan *plan,
	     struct error *error);
// Goes as far as `weir check` does.
int try_check(const char *yaml, struct error *error);
