// The bans in force, whether made by hand or by a limit.
#pragma once

#include <stdio.h>

#include "datapath/maps/state.h"
#include "datapath/store/manifest.h"

// Zeroed, it finds all.
struct ban_query {
	const struct prefix *prefix; // finds the bans that cover it or lie within it
	const char *substring;	     // of the address, cause or reason
	size_t max_rows;
};

struct ban_row {
	struct prefix prefix;
	bool dry_run;
	uint64_t ends_ns;
	const char *limit;	     // its path; null for a ban by hand
	const char *reason;	     // or null
	VECTOR(struct prefix) lifts; // out of a ban by hand, in order
	bool is_everywhere;	     // of a ban by a limit
};

// Those by hand come first, and each kind is in order of address. It starts zeroed.
struct ban_list {
	VECTOR(struct ban_row) rows;
	size_t matching;
	size_t total;
	uint64_t now_ns;
	struct arena arena;
};

// In these two, a program's `manifest` has only `identities`.

// The list must be freed even after a failure.
int bans_find(struct state state, const struct manifest *manifest, const struct ban_query *query,
	      uint64_t now_ns, struct ban_list *list, struct error *error);
int bans_count(struct state state, const struct manifest *manifest, uint64_t now_ns, size_t *count,
	       struct error *error);
// Those that the next `up` would restore. `problem` says what could not be read.
int bans_find_stored(const struct ban_query *query, struct ban_list *list, struct error *problem,
		     struct error *error);
void ban_list_free(struct ban_list *list);

// "by hand", or the limit. The text lasts until the next call.
const char *ban_cause(const struct ban_row *ban);

// Returns {bans, matching, total}. Each of the bans has {address, cause, seconds_left}. One by hand
// may have a "reason" and its lifts as "except", and any other has "limit" and "dry_run", and may
// have "everywhere".
json_t *bans_to_json(const struct ban_list *list);
// Prints the same, with "interrupted". It makes one row at a time, as there may be millions.
void bans_print_json(const struct ban_list *list, bool is_interrupted, FILE *out);
void bans_print(const struct ban_list *list, FILE *out);
