// The bans in force, whether made by hand or by a limit.
#pragma once

#include <stdio.h>

#include "datapath/state.h"

struct ban_query {
	// Null or empty for all. An address or prefix finds the bans that cover it or lie within
	// it, and other text is a part of the address, cause or reason.
	const char *text;
	size_t max_rows; // 0 for no bound
};

// In these, a program's `manifest` has only "identities".

// Returns {bans, matching, total}, or null on failure. Each of the bans has {address, cause,
// seconds_left}. One by hand may have a "reason", and "except" the prefixes lifted out of it.
json_t *bans_of(struct state state, const json_t *manifest, const struct ban_query *query,
		uint64_t now_ns, struct error *error);
int bans_count(struct state state, const json_t *manifest, uint64_t now_ns, size_t *count,
	       struct error *error);

// Takes what bans_of() returns.
void bans_print(const json_t *report, FILE *out);
