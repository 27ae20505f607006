// Reports on a fleet, as text.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "plan/overrides.h"

// The snapshot's "fleet": what the generation says, and what its agent adds. Returns null on a host
// that is in none.
json_t *fleet_summary(const struct overrides *overrides, const json_t *from_agent);
// Prints nothing unless the snapshot has that member.
void fleet_print(const json_t *snapshot, FILE *out);

void fleet_hosts_print(const json_t *report, FILE *out);
void fleet_history_print(const json_t *report, FILE *out);

// Says whether a ban, lift or switch goes to other hosts. Prints nothing outside a fleet.
void fleet_reach_print(const struct overrides *overrides, FILE *out);
