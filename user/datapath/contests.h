// Carries the state of contested budgets across a reload, which is often made in mid-flood.
#pragma once

#include "plan/plan.h"

// `previous_folder` is null unless this is a reload.
int contests_start(int map, int trust_map, const struct plan *plan, const char *previous_folder,
		   struct error *error);
