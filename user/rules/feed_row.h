// Cuts a line of a feed into columns, at commas, semicolons, tabs and bars, and after an address
// at spaces too.
#pragma once

#include "rules/feed_layouts.h"

// Later columns are only searched for addresses.
enum { MAX_KEPT_COLUMNS = 64 };

struct feed_row {
	struct bytes columns[MAX_KEPT_COLUMNS]; // without their quotes
	size_t column_count;
	struct span spans[2];
	size_t span_columns[2];
	size_t span_count; // may be more than are kept
	bool has_text;
	bool has_open_quote;
};

void feed_row_split(const char *line, struct feed_row *row);

// Empty if there is none.
struct bytes feed_row_column(const struct feed_row *row, size_t column);
// Whether the column is a decimal number and nothing else.
bool feed_row_number(const struct feed_row *row, size_t column, uint128 *number);
// Whether it has one of the words, which end with a null, in any case.
bool feed_row_mentions(const struct feed_row *row, size_t column, const char *const *words);
