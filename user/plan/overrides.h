// What a generation hands the next of its place in a fleet.
#pragma once

#include "rules/rules.h"

// The revision of the fleet's that the rules came from. It is zeroed if there is none.
struct revision_note {
	uint64_t number;
	uint64_t stamp_ms;
	const char *local_part; // the host's own keys, as YAML
	const char *digest;	// of the rules as they were adopted
};

// It is zeroed on a host that is in no fleet.
struct overrides {
	const char *fleet_name;
	const char *fleet_identity;
	struct texts redis_addresses; // that the plan spares; the agent supplies them for a name
	struct revision_note revision;
};

bool overrides_are_of_fleet(const struct overrides *overrides, const struct fleet_rule *fleet);
// A number that stands for the fleet in stored bans and switches; 0 on a host that is in none.
uint32_t overrides_fleet_id(const struct overrides *overrides);

// Returns those that the rules start with, when they replace a generation that has `overrides`.
// Their texts are in the arena.
struct overrides overrides_carry(const struct overrides *overrides, const struct rules *rules,
				 struct arena *arena);
