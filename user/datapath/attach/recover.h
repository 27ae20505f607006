// Makes the hooks agree with the current generation. Since the commit is one step, that undoes a
// change that stopped short of it, and completes one that got past it. It loads nothing, so it
// needs next to no memory, and it can itself be interrupted.
#pragma once

#include "datapath/attach/hooks.h"
#include "datapath/store/manifest.h"

// Returns the kind of hook that is switched in that turn.
enum hook_kind hook_in_turn(size_t turn, bool has_queues);

// After a writer that was killed or has failed; otherwise it does nothing. It fails on what
// upgrade_is_half_retuned() finds, which then stays marked as interrupted.
int recover_hooks(const struct store *store, struct error *error);

// The same, and then store_tidy().
int recover(const struct store *store, struct error *error);

// Removes the hooks that the current generation, whose manifest this is, has no use for.
int remove_spare_hooks(const struct store *store, const struct manifest *manifest,
		       struct error *error);
