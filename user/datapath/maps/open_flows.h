// Tells the programs of the connections that were open before them.
#pragma once

#include "base/error.h"
#include "plan/plan.h"

// `map` is the table of open flows.
int open_flows_add_established(int map, const struct plan *plan, struct error *error);
