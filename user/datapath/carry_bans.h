// Takes bans and switches from one generation to the next, and across `down` and `up`.
#pragma once

#include "datapath/maps/state.h"
#include "datapath/store/manifest.h"
#include "plan/ops.h"
#include "rules/prefix_set.h"

// In these, `previous` is the manifest of the generation that is replaced, or null. A `problem`
// with the files is no failure, since the rules must load regardless.

// For a program that has been pinned in next/, before it is attached. `rollback` is the record that
// a rollback goes back to, or null.
int manual_carry(const struct store *store, const struct program *program, const struct plan *plan,
		 const struct manifest *previous, const struct rollback *rollback,
		 struct error *problem, struct error *error);
// For once its generation is the current one.
void manual_finish(const struct store *store, const struct manifest *manifest,
		   const struct manifest *previous);

// Stores all of the running generation's, and the bans that its limits have imposed.
int manual_keep(const struct store *store, const struct manifest *manifest, struct error *error);
int manual_forget(struct error *error);

// Whether some are in force that the files lack.
bool manual_is_unsaved(struct state state);

// The bans that limits had imposed when weir was stopped, which wait in a file for the next start.

// In these, `problem` says what could not be read.

// Lists those that have yet to end.
void stored_imposed_list(struct ops *bans, struct error *problem);
// Removes those that overlap the sealed set, and adds their number to `count`.
int stored_imposed_lift(const struct prefix_set *lifted, size_t *count, struct error *problem,
			struct error *error);
