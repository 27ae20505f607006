// The bans that limits had imposed when weir was stopped, which wait in a file for the next start.
#pragma once

#include "plan/ops.h"
#include "rules/prefix_set.h"

// In these, `problem` says what could not be read.

// Lists those that have yet to end.
void stored_imposed_list(struct ops *bans, struct error *problem);
// Removes those that overlap the sealed set, and adds their number to `count`.
int stored_imposed_lift(const struct prefix_set *lifted, size_t *count, struct error *problem,
			struct error *error);
