// Carries the state of contested budgets across a reload, which is often made in mid-flood.
#pragma once

#include "base/error.h"
#include "base/json.h"

// `budgets` names each contest in the map. `previous_folder` is null unless this is a reload.
int contests_start(int map, const json_t *budgets, const char *previous_folder,
		   struct error *error);
