// Reads a list of addresses as its publisher lays it out.
#pragma once

#include "rules/prefix_set.h"

enum {
	MAX_LIST_FILE_BYTES = 256 * 1024 * 1024, // packed or unpacked
	MAX_JSON_VALUES = 1000000,		 // in one document
};

struct feed {
	const char *path; // for messages
	uint8_t listing;
	size_t max_entries;
	struct list_entries entries; // for the caller to free, even after a failure
	size_t unpacked_bytes;
	bool ends_in_entry; // nothing follows the last, not even a line end
};

enum { FEED_GARBLED = 1 };

// `text` is followed by a NUL, and is overwritten. FEED_GARBLED means that the layout is clear but
// some lines do not fit it: `error` names the first, and the entries are those of the others.
int feed_parse(struct feed *feed, char *text, size_t bytes, struct error *error);
