// What a generation hands the next of its place in a fleet. It is a JSON object, stored as it is,
// so later releases must go on reading it. On a host in a fleet it has "fleet", with:
//
//   name, identity    as in the rules, and their fleet_identity()
//   redis_addresses   those that the plan spares; the agent supplies them for a name
//   revision          which belongs to fleet/
#pragma once

#include "base/json.h"
#include "plan/ops.h"
#include "rules/rules.h"

// Null on a host that is in no fleet.
json_t *overrides_fleet(const json_t *overrides);
bool overrides_are_of_fleet(const json_t *overrides, const struct fleet_rule *fleet);
// A number that stands for the fleet in stored bans and switches; 0 on a host that is in none.
uint32_t overrides_fleet_id(const json_t *overrides);

// Returns those that the rules start with, when they replace a generation that has `overrides`.
json_t *overrides_carry(const json_t *overrides, const struct rules *rules);

// Layouts 3 and 4 kept their bans by hand and their switches here too. Of two ops on the same
// prefix or service, the one that is listed later stands.
void overrides_list_ops(const json_t *overrides, struct ops *ops);
