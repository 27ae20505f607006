// A packed table is rows of one size and the texts that they refer to, in one run of bytes. It is
// for what has too many parts to be parsed, printed and freed one by one, and is pinned as it is.
#pragma once

#include <stdint.h>

#include "base/memory.h"

// It is shared (base/memory.h).
struct packed {
	size_t bytes;
	char data[];
};

// Returns null unless the bytes frame some rows and their texts. What the rows say is not checked.
struct packed *packed_from_bytes(const char *data, size_t bytes);
struct packed *packed_copy(const struct packed *table);
// A null table equals none.
bool packed_equal(const struct packed *a, const struct packed *b);

enum { PACKER_RECENT_TEXTS = 256 };

NAMED_VECTOR(packer_bytes, char);

// Makes a table. It starts zeroed.
struct packer {
	struct packer_bytes rows;
	struct packer_bytes texts;
	uint32_t recent_texts[PACKER_RECENT_TEXTS];
};

// Starts with the contents of another table.
void packer_resume(struct packer *packer, const struct packed *table);
// Returns the zeroed row, whose address holds until the next is added.
void *packer_add_row(struct packer *packer, size_t row_bytes);
// Returns what packed_text() takes, which is 0 for null. A text that comes often is kept once.
uint32_t packer_add_text(struct packer *packer, const char *text);
// Returns the table, and leaves the packer empty.
struct packed *packer_finish(struct packer *packer);
void packer_free(struct packer *packer);

// A view of a table, whose rows only its sole holder may change.
struct packed_view {
	void *rows;
	size_t count;
	const char *texts;
	size_t text_bytes;
};

// A null table has no rows.
struct packed_view packed_open(const struct packed *table, size_t row_bytes);
// What has been added so far. The view holds until more is.
struct packed_view packer_view(const struct packer *packer, size_t row_bytes);

static inline const char *packed_text(const struct packed_view *packed, uint32_t reference)
{
	return reference ? packed->texts + reference - 1 : NULL;
}
