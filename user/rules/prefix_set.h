// Many prefixes: the entries of lists, and sets in which it is quick to find an overlap.
#pragma once

#include "rules/address.h"

enum { MAX_LIST_ENTRIES = 4000000 };

struct list_entry {
	struct prefix prefix;
	uint8_t listing;
};

// Without capacity, the items are somebody else's.
NAMED_VECTOR(list_entries, struct list_entry);

// It is a vector, which is filled and then sealed.
NAMED_VECTOR(prefix_set, struct prefix);

void prefix_set_sort(struct prefix_set *set);
// For one that is sorted. The longer members within the prefix start at this index.
size_t prefix_set_first_after(const struct prefix_set *set, const struct prefix *prefix);

// Sorts it, and leaves only the outermost.
void prefix_set_seal(struct prefix_set *set);

// Returns the member around the prefix, or else one within it, or else null.
const struct prefix *prefix_set_overlap(const struct prefix_set *set, const struct prefix *prefix);
// Whether a member is around the prefix, or equal to it.
bool prefix_set_covers(const struct prefix_set *set, const struct prefix *prefix);
