// Reads list files when nobody is watching. A file that has gone bad is declined, and its last good
// entries stay: the running ones, or else those of its copy.
#pragma once

#include "datapath/install.h"

// It starts zeroed.
struct list_refresh {
	bool force;	   // takes whatever can be read
	bool keeps_origin; // it is no change of the rules, for a rollback to undo
	struct list_files fresh;
	struct list_files good;
	struct rules running;
	const struct store *store;
	const struct manifest *manifest; // null if weir is not up
	struct arena arena;
};

// Reads the files that `named` names. It needs no lock.
void list_refresh_read(struct list_refresh *refresh, const struct rules *named);

// With the store locked, gives rules that have named their files the entries to load. `manifest` is
// the running one, or null. It fails only if weir is up, and a bad file has no last good entries.
int list_refresh_choose(struct list_refresh *refresh, struct rules *rules,
			const struct store *store, const struct manifest *manifest,
			struct error *error);

// Both of those for the part of a member's own file that stays under a revision. Fills in zeroed
// rules, whose lists the revision can borrow.
int list_refresh_local(struct list_refresh *refresh, const char *local_part, struct rules *local,
		       const struct store *store, const struct manifest *manifest,
		       struct error *error);

// After those rules were refused: declines each file that brings the guard or the planner a new
// problem. `guard` may be null. Returns whether the rules are worth another try.
bool list_refresh_decline_culprits(struct list_refresh *refresh, struct rules *rules,
				   install_guard *guard);

// Once the rules run, writes in the journal which files have gone bad or recovered.
void list_refresh_announce(const struct list_refresh *refresh, const struct rules *rules);

void list_refresh_free(struct list_refresh *refresh);
