// What one generation hands the next of its lists: the entries of its files, and its trees.
#pragma once

#include "datapath/store/store.h"

// The entries of all files, and JSON that says which are each file's and how it has fared.
struct list_pins {
	const char *entries;
	const char *index;
};

extern const struct list_pins running_list_pins;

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

// From current/ to next/.
int kept_lists_carry(const struct store *store, const struct list_pins *from,
		     const struct list_pins *to, struct error *error);

// Gives the running rules the entries that their list files had when they were read. Rules that
// an edit has given other files must have `lent_lists`, which go before the pinned ones.
int kept_file_entries(const struct store *store, struct rules *rules, struct error *error);
// The same from other pins.
int kept_entries_at(const struct store *store, const struct list_pins *pins, struct rules *rules,
		    struct error *error);
