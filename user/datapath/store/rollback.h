// Keeps what a rollback goes back to: a struct rollback, and the entries of its list files. A
// fleet's revision discards it.
#pragma once

#include "datapath/store/running.h"

bool rollback_is_kept(const struct store *store);
// Makes rules->document, in zeroed rules.
void rollback_document(const struct rollback *rollback, struct rules *rules);
// Into zeroed rules. `undone` is the running manifest, whose refreshed lists they keep.
int rollback_rules(const struct store *store, const struct rollback *rollback,
		   const struct manifest *undone, struct rules *rules, struct error *error);

// Has the generation in next/ keep the current one, whose manifest this is, or null if there is
// none.
int rollback_keep_current(const struct store *store, const struct manifest *manifest,
			  struct error *error);
// Has it keep whatever the current one does, with the `amended` record unless that is null.
int rollback_carry(const struct store *store, const struct rollback *amended, struct error *error);
// Has it keep nothing.
int rollback_discard(const struct store *store, struct error *error);

// After a rollback, from the `undone` manifest to the `restored`: lifts the bans that limits
// imposed in between, and imposes again those that were lost with their limits.
int rollback_restore_bans(const struct store *store, const struct rollback *rollback,
			  const struct manifest *undone, const struct manifest *restored,
			  struct error *error);

// A trial: rules that are rolled back unless they are confirmed in time. It is a pin in the running
// generation, so it begins in the same step as the rules, and confirming needs no reload.

bool trial_is_under_way(const struct store *store);

// On CLOCK_MONOTONIC; 0 if there is no trial, or it cannot be read. It needs no lock.
uint64_t trial_ends_ns(void);
// Negative if there is no trial.
int64_t trial_seconds_left(const struct store *store);

// Each puts the generation in next/ on trial. The second does so only if the current one is.
int trial_begin(const struct store *store, uint64_t ends_ns, struct error *error);
int trial_carry(const struct store *store, struct error *error);

int trial_confirm(const struct store *store, struct error *error);
