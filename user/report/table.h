// Prints rows of text in aligned columns.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/memory.h"

struct table {
	const char *alignments; // a letter for each column: l or r
	VECTOR(char *) cells;
};

PRINTF_LIKE(2) void table_add(struct table *table, const char *format, ...);
// With thousands separators.
void table_add_count(struct table *table, uint64_t count);
// In its two largest units, like 9m 59s.
void table_add_seconds(struct table *table, uint64_t seconds);
// Fills the rest of the row with empty cells.
void table_end_row(struct table *table);
// Leaves out a last column that is empty below its heading, and frees the cells.
void table_print(struct table *table, FILE *out);
