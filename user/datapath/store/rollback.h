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
