// Compiles the bans that hold everywhere; see weir/everywhere.h.
#pragma once

#include "plan/plan.h"

// For a limit whose ban does. Returns the salt that they all share.
uint64_t plan_everywhere_ban(struct plan *plan, struct registry *registry,
			     const struct limit *limit, uint16_t ban_id);

// Whether any is in a dry run, and so needs a counter in the services of other limits.
bool everywhere_has_dry_run(const struct rules *rules);
