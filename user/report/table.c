#include "report/table.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

void table_add(struct table *table, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	*vector_append(&table->cells) = must_exist(length < 0 ? NULL : text);
}

void table_add_count(struct table *table, uint64_t count)
{
	char digits[24], grouped[32], *end = grouped;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*end++ = ',';
		*end++ = digits[i];
	}
	table_add(table, "%.*s", (int)(end - grouped), grouped);
}

void table_add_seconds(struct table *table, uint64_t seconds)
{
	static const struct {
		char letter;
		uint64_t seconds;
	} units[] = { { 'd', 86400 }, { 'h', 3600 }, { 'm', 60 }, { 's', 1 } };

	for (size_t i = 0; i + 1 < ARRAY_LENGTH(units); i++) {
		if (seconds >= units[i].seconds) {
			table_add(table, "%" PRIu64 "%c %" PRIu64 "%c", seconds / units[i].seconds,
				  units[i].letter,
				  seconds % units[i].seconds / units[i + 1].seconds,
				  units[i + 1].letter);
			return;
		}
	}
	table_add(table, "%" PRIu64 "s", seconds);
}

void table_end_row(struct table *table)
{
	while (table->cells.count % strlen(table->alignments))
		table_add(table, "%s", "");
}

static void print_row(const struct table *table, char *const *cells, const int *widths,
		      size_t columns, FILE *out)
{
	while (columns && !cells[columns - 1][0])
		columns--;
	for (size_t i = 0; i < columns; i++) {
		int left_width = i + 1 < columns ? -widths[i] : 0;

		fprintf(out, "%s%*s", i ? "  " : "",
			table->alignments[i] == 'r' ? widths[i] : left_width, cells[i]);
	}
	fputc('\n', out);
}

void table_print(struct table *table, FILE *out)
{
	size_t columns = strlen(table->alignments);
	AUTO_FREE int *widths = allocate_zeroed(columns, sizeof(int));
	bool last_is_used = false;

	for (size_t i = 0; i < table->cells.count; i++) {
		widths[i % columns] = MAX(widths[i % columns], (int)strlen(table->cells.items[i]));
		last_is_used |=
			i >= columns && i % columns == columns - 1 && table->cells.items[i][0];
	}
	for (size_t i = 0; i + columns <= table->cells.count; i += columns)
		print_row(table, table->cells.items + i, widths, columns - !last_is_used, out);
	vector_for_each(cell, &table->cells)
		free(*cell);
	free((void *)table->cells.items);
}
