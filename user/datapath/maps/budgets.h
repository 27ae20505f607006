// Reads the state of budgets. Carries it, and the known sources, across a reload, which is often
// made in mid-flood.
#pragma once

#include "datapath/maps/state.h"
#include "weir/floods.h"

NAMED_VECTOR(budget_rows, struct budget);

// Whether the programs keep them in the present form, which those of layout 3 do not.
bool budgets_are_current(struct state state);

// Makes a copy in the present form, for the caller to free.
int budgets_read(struct state state, struct budget_rows *budgets, struct error *error);

// `previous_dir` is null unless this is a reload.
int budgets_start(const struct program *program, const struct plan *plan, const char *previous_dir,
		  struct error *error);
