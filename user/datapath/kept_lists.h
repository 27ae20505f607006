// What one generation hands the next of its lists: the entries of its files, and its trees.
#pragma once

#include "datapath/store.h"

#define FILE_ENTRIES_PIN "file_entries"

// It starts zeroed, as for a first generation.
struct kept_lists {
	struct list_tables tables;
	struct mapping nodes;
	struct mapping slots;
};

// Of the current generation. They must be closed even after a failure.
int kept_lists_open(struct kept_lists *kept, const struct store *store, struct error *error);
void kept_lists_close(struct kept_lists *kept);

bool kept_lists_have_files_of(const struct kept_lists *kept, const struct plan *plan);

// Pins the plan's in next/.
int kept_lists_write(const struct kept_lists *kept, const struct store *store,
		     const struct plan *plan, struct error *error);

// Gives the running rules the entries that their list files had when they were read.
int kept_file_entries(const struct store *store, struct rules *rules, struct error *error);
// The same from another pin.
int kept_entries_at(const struct store *store, const char *pin, struct rules *rules,
		    struct error *error);
