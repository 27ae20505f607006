// Carries the state of contested budgets across a reload, which is often made in mid-flood.
#pragma once

#include "plan/plan.h"

// `previous_folder` is null unless this is a reload. Sets `ends_dry_run` if a budget that was in a
// dry run is now enforced.
int contests_start(int map, const struct plan *plan, const char *previous_folder,
		   bool *ends_dry_run, struct error *error);
