// Has the programs keep how full each bucket is when a limit's numbers change (bpf/limits/carry.h).
#pragma once

#include "datapath/maps/state.h"

// Before any packet meets the plan's limits. `state` has the tables that they will use.
int carry_start(struct state state, const struct plan *plan, struct error *error);

// Has packets carry their keys under those of the rows that need it, before any packet meets them.
int carry_mark(struct state state, struct limit_plan *rows, size_t count, struct error *error);

// Both of those, for programs that are loaded and not yet attached.
int carry_start_loaded(const struct program *program, const struct plan *plan, struct error *error);

// Carries the keys that no packet has, once none can meet the previous limits. It can be
// interrupted and done again.
int carry_finish(struct state state, struct error *error);
