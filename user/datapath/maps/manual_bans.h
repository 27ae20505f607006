// Bans by hand and lifts. The programs' table holds what is in force. Their file keeps that across
// a reboot, with what the table has no room for, such as reasons. A change goes to the table first,
// so that no fault of the disk keeps a ban from working.
#pragma once

#include "datapath/maps/manual_table.h"
#include "datapath/store/manifest.h"
#include "datapath/store/op_file.h"
#include "rules/prefix_set.h"

// The prefixes in the table, in order, for finding those within another.
struct table_survey {
	struct prefix_set prefixes;
	bool was_taken;
	bool is_complete;
};

// One writer's turn. It starts zeroed.
struct manual_bans {
	struct manual_table table;
	struct store_part_lock lock;
	uint32_t fleet_id;
	uint64_t now_ns;
	struct ops changes;	     // in this turn
	struct ops freed;	     // the prefixes that were to be lifted in it, banned or not
	struct op_file_place unread; // what is before it in the file is among the changes
	size_t room;		     // for more bans, as far as it has been counted
	struct table_survey survey;
	struct table_survey lift_survey; // of the lifts alone
	bool must_rewrite;		 // the file
	bool must_tidy;			 // the table
};

// `store` is open, and runs this layout. Returns STORE_BUSY rather than wait for another writer,
// unless it `waits`. They must be closed even after a failure.
int manual_bans_open(struct manual_bans *bans, const struct store *store,
		     const struct manifest *manifest, bool waits, struct error *error);
// Fills a new program's table, from `ops` if those are given and otherwise from the file, and pins
// it in next/. `problem` says what could not be read or written; the rest is in force regardless.
int manual_bans_restore(const struct program *program, const struct store *store,
			const struct ops *ops, uint32_t fleet_id, struct error *problem,
			struct error *error);
// The same for while weir is down: the table is this process's own, filled from the file. `problem`
// says what could not be read. Whoever saves them holds the store's lock, and `sets_aside`.
int manual_bans_open_stored(struct manual_bans *bans, bool sets_aside, struct error *problem,
			    struct error *error);
void manual_bans_close(struct manual_bans *bans);

// Fails unless there is room for so many more.
int manual_bans_reserve(struct manual_bans *bans, size_t count, struct error *error);

// Returns 1, or 0 if the prefix keeps a longer ban. What is lifted out of a ban that it renews
// stays so. `reason` may be null.
int manual_bans_add(struct manual_bans *bans, const struct prefix *prefix, uint64_t ends_ns,
		    const char *reason, struct error *error);
// Ends the bans within the prefix, and lifts it out of those around it, which it lists.
int manual_bans_lift(struct manual_bans *bans, const struct prefix *prefix, struct ops *around,
		     struct error *error);
// Ends that one ban, and no other around or within it. A fleet's lift cannot tell them apart, so if
// there is another this returns 0 and the other hosts keep the ban. Otherwise it returns 1.
int manual_bans_end(struct manual_bans *bans, const struct op *ban, struct error *error);
// Takes the op as it is.
int manual_bans_put(struct manual_bans *bans, const struct op *op, struct error *error);

// Puts all the changes in force, and then in the file. Returns BANS_UNSAVED if only the second
// fails.
enum { BANS_UNSAVED = 1 };
int manual_bans_save(struct manual_bans *bans, enum durability durability, struct error *error);

// Gives ops from the table what the file has of them.
void manual_bans_complete(const struct manual_table *table, struct ops *ops);
// Lists the ops in force, or only those that are pending, completed like that. With a `place`, it
// reads the file only from there on.
void manual_bans_list(const struct manual_bans *bans, bool only_pending,
		      const struct op_file_place *place, struct ops *ops);

// Whether the address would be banned if the file were restored now.
bool manual_bans_stored_cover(const struct prefix *address);
