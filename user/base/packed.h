// A packed table is rows of one size and the texts that they refer to, in one run of bytes. It is
// for what has too many parts to be parsed, printed and freed one by one. The bytes are kept in a
// JSON string, so that a table is shared, copied and compared like the values around it. It cannot
// be printed with them.
#pragma once

#include "base/json.h"
#include "base/memory.h"

enum { PACKER_RECENT_TEXTS = 256 };

struct packer_bytes {
	char *items;
	size_t count;
	size_t capacity;
};

// Makes a table. It starts zeroed.
struct packer {
	struct packer_bytes rows;
	struct packer_bytes texts;
	uint32_t recent_texts[PACKER_RECENT_TEXTS];
};

// Starts with the contents of another table.
void packer_resume(struct packer *packer, const json_t *table);
// Returns the zeroed row, whose address holds until the next is added.
void *packer_add_row(struct packer *packer, size_t row_bytes);
// Returns what packed_text() takes, which is 0 for null. A text that comes often is kept once.
uint32_t packer_add_text(struct packer *packer, const char *text);
// Returns the table, and leaves the packer empty.
json_t *packer_finish(struct packer *packer);
void packer_free(struct packer *packer);

// A view of a table, whose rows only its sole holder may change.
struct packed {
	void *rows;
	size_t count;
	const char *texts;
	size_t text_bytes;
};

// Whether bytes from elsewhere frame some rows and their texts. What the rows say is not checked.
bool packed_is_whole(const char *data, size_t bytes);
// A null table has no rows.
struct packed packed_open(const json_t *table, size_t row_bytes);
// What has been added so far. The view holds until more is.
struct packed packer_view(const struct packer *packer, size_t row_bytes);

static inline const char *packed_text(const struct packed *packed, uint32_t reference)
{
	return reference ? packed->texts + reference - 1 : NULL;
}
