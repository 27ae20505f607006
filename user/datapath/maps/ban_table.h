// Reads and writes the table of the bans that limits impose.
#pragma once

#include "datapath/maps/state.h"
#include "rules/prefix_set.h"

struct automatic_ban {
	struct prefix prefix;
	const char *limit_path; // belongs to the identities
	uint64_t ends_ns;	// 0 for one that is lifted
	bool dry_run;
	bool is_everywhere;
};

NAMED_VECTOR(automatic_bans, struct automatic_ban);

// Lists those in force. It needs only to read the table.
int automatic_bans_list(struct state state, const struct identities *identities, uint64_t now_ns,
			struct automatic_bans *bans, struct error *error);
// Ends those that overlap any of the prefixes, and lists them.
int automatic_bans_lift(struct state state, const struct identities *identities, uint64_t now_ns,
			const struct prefix_set *prefixes, struct automatic_bans *lifted,
			struct error *error);

// The table, held open to follow its changes. It starts zeroed.
struct ban_table {
	struct identities *identities;
	VECTOR(const struct ban_identity *) identity_by_id;
	struct mapping records;
	struct mapping summaries;
	struct seen_ban *seen; // in each slot, when its changes were last listed
};

// Opens the table, or moves it on to a new generation. Returns 1 if other limits ban than before,
// 0 if not, and -1 on failure.
int ban_table_follow(struct ban_table *table, struct state state,
		     const struct identities *identities, struct error *error);
void ban_table_close(struct ban_table *table);

// Lists up to `most` of the bans that have been imposed or lifted since they were last listed. A
// lifted one has only its prefix.
void ban_table_list_changes(struct ban_table *table, uint64_t now_ns, size_t most,
			    struct automatic_bans *changes);
// Has every ban in force listed again.
void ban_table_forget_seen(struct ban_table *table);

// How long that limit bans for.
uint64_t ban_table_duration_ns(const struct ban_table *table, const char *limit_path);

// Imposes or lifts the ban, which is then not listed as a change. It does nothing unless this
// generation has a limit that could have imposed it, outside a dry run.
void ban_table_write(struct ban_table *table, const struct automatic_ban *ban);
