// Prints rows of text in aligned columns. The first row is the headings.
#pragma once

#include <stdint.h>

#include "base/colour.h"
#include "base/memory.h"

struct cell {
	char *text;
	enum style style;
};

struct table {
	const char *alignments; // a letter for each column: l or r
	// If not 0, the widest columns of text are cut until a row fits.
	int max_width;
	bool folds; // what is cut goes on in further lines
	VECTOR(struct cell) cells;
};

enum { COUNT_TEXT_BYTES = 32, SECONDS_TEXT_BYTES = 48 };

// With thousands separators.
const char *count_format(uint64_t count, char text[COUNT_TEXT_BYTES]);
// In its two largest units, like 9m 59s.
const char *seconds_format(uint64_t seconds, char text[SECONDS_TEXT_BYTES]);

// Takes one for each column.
void table_add_headings(struct table *table, const char *const *headings);
PRINTF_LIKE(2) void table_add(struct table *table, const char *format, ...);
void table_add_count(struct table *table, uint64_t count);
// The style is for a rate above 0.
void table_add_rate(struct table *table, double per_second, enum style style);
// Styles the cell that was added last.
void table_style(struct table *table, enum style style);
// Fills the rest of the row with empty cells.
void table_end_row(struct table *table);

typedef void text_writer(void *context, const char *text, enum style style);

// Each leaves out a last column that is empty below its heading, and frees the cells.
void table_write(struct table *table, text_writer *write, void *context);
// On a terminal it folds, to fit the width.
void table_print(struct table *table, FILE *out);

// The context is a FILE.
text_writer write_to_stream;
