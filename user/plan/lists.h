// Compiles allow, deny and proxies into one tree for each family.
#pragma once

#include "plan/plan.h"

// It must come before the other stages. `previous` may be null.
void plan_lists(const struct list_tables *previous, struct plan *plan);
void plan_redis(const struct overrides *overrides, struct plan *plan);

// The first sizes the filter, and the second sets its bits.
void plan_host_filter(struct plan *plan);
void plan_host_filter_bits(struct plan *plan);
