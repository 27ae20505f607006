// Reports on a fleet, as text.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "plan/overrides.h"

// Says whether a ban, lift or switch goes to other hosts. Prints nothing outside a fleet.
void fleet_reach_print(const struct overrides *overrides, FILE *out);
