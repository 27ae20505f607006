// Reports on a fleet, as text.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "plan/overrides.h"

void fleet_hosts_print(const json_t *report, FILE *out);
void fleet_history_print(const json_t *report, FILE *out);

// Says whether a ban, lift or switch goes to other hosts. Prints nothing outside a fleet.
void fleet_reach_print(const struct overrides *overrides, FILE *out);
