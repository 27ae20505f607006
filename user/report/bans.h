// The bans in force, whether made by hand or by a limit.
#pragma once

#include <stdio.h>

#include "datapath/state.h"

// Returns an array of {address, cause, seconds_left}, or null on failure.
json_t *bans_of(struct state state, const json_t *identities, const json_t *overrides,
		uint64_t now_ns, struct error *error);
void bans_print(const json_t *bans, FILE *out);
