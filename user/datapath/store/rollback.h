// What ran before the last change of the rules, which a rollback goes back to. A fleet's
// revision discards it. The running generation pins the entries of its list files, and a JSON
// object:
//
//   document, interfaces  as in its manifest; missing if weir was not up
//   switches              as they were, since later rules may lack their services
//   revision              the fleet's, if they were of one
//   bans                  those that limits had imposed, each as [address, limit, ends_ns]
#pragma once

#include "datapath/store/running.h"

bool rollback_is_kept(const struct store *store);
// Returns null on failure.
json_t *rollback_read(const struct store *store, struct error *error);
// Into zeroed rules. `undone` is the running manifest, whose refreshed lists they keep.
int rollback_rules(const struct store *store, const json_t *rollback, const json_t *undone,
		   struct rules *rules, struct error *error);

// Has the generation in next/ keep the current one, whose manifest this is, or null if there is
// none.
int rollback_keep_current(const struct store *store, const json_t *manifest, struct error *error);
// Has it keep whatever the current one does, with the `amended` record unless that is null.
int rollback_carry(const struct store *store, const json_t *amended, struct error *error);
// Has it keep nothing.
int rollback_discard(const struct store *store, struct error *error);

// After a rollback, from the `undone` manifest to the `restored`: lifts the bans that limits
// imposed in between, and imposes again those that were lost with their limits.
int rollback_restore_bans(const struct store *store, const json_t *rollback, const json_t *undone,
			  const json_t *restored, struct error *error);
