// The list files that rules name, and their entries.
//
// Rules get their entries in three steps: rules_name_lists(), then something that fills in each
// file, from the disk or from other rules, and rules_join_lists().
#pragma once

#include "base/hash.h"
#include "rules/document.h"
#include "rules/feed.h"
#include "weir/plan.h"

enum {
	MAX_ALL_LIST_FILES_BYTES = 2 * MAX_LIST_FILE_BYTES,
	MAX_LIST_FILES = 4096, // under each key
};

struct list_file {
	const char *path;
	enum listing listing;	 // LISTING_NONE for one that narrows services
	const struct node *name; // where it is first named
	struct list_content {
		struct list_entries entries; // of a service's, in order
		uint64_t digest;	     // of them
		uint64_t origin;	// the same until a change of the rules changes them; or 0
		uint64_t modified_s;	// when the file had been written; 0 if not known
		const char *problem;	// why these are not what the file has now, or null
		bool is_incomplete;	// there was no good copy to take its place
		struct prefix open_end; // the entry in which the file ended, if its length is not 0
	} content;
};

// Each path is here once for each listing.
struct list_files {
	struct list_file *items;
	size_t count;
	size_t capacity;
	struct hash_index index;
};

// Returns null if it has no such file.
struct list_file *list_files_find(const struct list_files *files, enum listing listing,
				  const char *path);
// Returns the one that it has already, or a new one. `path` must outlive it.
struct list_file *list_files_add(struct list_files *files, enum listing listing, const char *path);
void list_files_free(struct list_files *files);

// "allow", "proxies", "deny" or "services".
const char *listing_key(enum listing listing);

// By prefix_compare(), and among equal prefixes the kindest listing first. It must own them.
void list_entries_sort(struct list_entries *entries);

// What is left for the files that are still to be read.
struct list_allowance {
	size_t entries;
	size_t bytes;
};

// Fills in its content from the disk. Returns as feed_parse() does.
int list_file_read(struct list_file *file, struct list_allowance *allowance, struct error *error);

// A view of content that stays its owner's.
struct list_content list_content_borrow(const struct list_content *content);
