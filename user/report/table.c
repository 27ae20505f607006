#include "report/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum { GAP_WIDTH = 2, NARROWEST_CUT = 6 };

const char *count_format(uint64_t count, char text[COUNT_TEXT_BYTES])
{
	char digits[24], *end = text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*end++ = ',';
		*end++ = digits[i];
	}
	*end = '\0';
	return text;
}

const char *seconds_format(uint64_t seconds, char text[SECONDS_TEXT_BYTES])
{
	static const struct {
		char letter;
		uint64_t seconds;
	} units[] = { { 'd', 86400 }, { 'h', 3600 }, { 'm', 60 }, { 's', 1 } };

	for (size_t i = 0; i + 1 < ARRAY_LENGTH(units); i++) {
		if (seconds >= units[i].seconds) {
			snprintf(text, SECONDS_TEXT_BYTES, "%" PRIu64 "%c %" PRIu64 "%c",
				 seconds / units[i].seconds, units[i].letter,
				 seconds % units[i].seconds / units[i + 1].seconds,
				 units[i + 1].letter);
			return text;
		}
	}
	snprintf(text, SECONDS_TEXT_BYTES, "%" PRIu64 "s", seconds);
	return text;
}

void table_add(struct table *table, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	vector_append(&table->cells)->text = must_exist(length < 0 ? NULL : text);
}

void table_add_headings(struct table *table, const char *const *headings)
{
	for (size_t i = 0; table->alignments[i]; i++)
		table_add(table, "%s", headings[i]);
}

void table_add_count(struct table *table, uint64_t count)
{
	char text[COUNT_TEXT_BYTES];

	table_add(table, "%s", count_format(count, text));
}

void table_add_rate(struct table *table, double per_second, enum style style)
{
	if (per_second > 0 && per_second < 10)
		table_add(table, "%.1f", per_second);
	else
		table_add_count(table, (uint64_t)round(per_second));
	table_style(table, per_second > 0 ? style : STYLE_PLAIN);
}

void table_style(struct table *table, enum style style)
{
	table->cells.items[table->cells.count - 1].style = style;
}

void table_end_row(struct table *table)
{
	while (table->cells.count % strlen(table->alignments))
		table_add(table, "%s", "");
}

// Numbers are never cut.
static void narrow(const struct table *table, int *widths, size_t columns)
{
	int excess = -table->max_width - GAP_WIDTH;

	for (size_t i = 0; i < columns; i++)
		excess += widths[i] + GAP_WIDTH;
	for (; table->max_width && excess > 0; excess--) {
		int *widest = NULL;

		for (size_t i = 0; i < columns; i++)
			if (table->alignments[i] == 'l' &&
			    widths[i] > (widest ? *widest : NARROWEST_CUT))
				widest = &widths[i];
		if (widest)
			--*widest;
	}
}

// Folds at the last space that fits, if there is one after the indentation.
static int shown_length(const struct table *table, const char *text, int width)
{
	int length = (int)strlen(text);

	for (int end = width; table->folds && length > width && end > (int)strspn(text, " "); end--)
		if (text[end] == ' ')
			return end;
	return MIN(length, width);
}

// Leaves in the cells what did not fit in a line. Returns whether there is any.
static bool keep_unshown(const struct table *table, struct cell *cells, const int *widths,
			 size_t columns)
{
	bool has_more = false;

	for (size_t i = 0; i < columns; i++) {
		const char *rest = cells[i].text + shown_length(table, cells[i].text, widths[i]);

		rest += strspn(rest, " ");
		has_more |= rest[0] != '\0';
		memmove(cells[i].text, rest, strlen(rest) + 1);
	}
	return has_more;
}

static void write_line(const struct table *table, const struct cell *cells, const int *widths,
		       size_t columns, text_writer *write, void *context)
{
	bool is_headings = cells == table->cells.items;

	while (columns && !cells[columns - 1].text[0])
		columns--;
	for (size_t i = 0; i < columns; i++) {
		int left_width = i + 1 < columns ? -widths[i] : 0;
		AUTO_FREE char *text =
			format_text("%*s%*.*s", i ? GAP_WIDTH : 0, "",
				    table->alignments[i] == 'r' ? widths[i] : left_width,
				    shown_length(table, cells[i].text, widths[i]), cells[i].text);

		if (!table->folds && (int)strlen(cells[i].text) > widths[i])
			text[strlen(text) - 1] = '~';
		write(context, text, is_headings ? STYLE_HEADING : cells[i].style);
	}
	write(context, "\n", STYLE_PLAIN);
}

void table_write(struct table *table, text_writer *write, void *context)
{
	size_t columns = strlen(table->alignments);
	AUTO_FREE int *widths = allocate_zeroed(columns, sizeof(int));
	bool last_is_used = false;

	for (size_t i = 0; i < table->cells.count; i++) {
		const char *text = table->cells.items[i].text;

		widths[i % columns] = MAX(widths[i % columns], (int)strlen(text));
		last_is_used |= i >= columns && i % columns == columns - 1 && text[0];
	}

	size_t shown = columns - !last_is_used;

	narrow(table, widths, shown);
	for (size_t i = 0; i + columns <= table->cells.count; i += columns) {
		struct cell *row = table->cells.items + i;

		do
			write_line(table, row, widths, shown, write, context);
		while (table->folds && keep_unshown(table, row, widths, shown));
	}
	vector_for_each(cell, &table->cells)
		free(cell->text);
	free(table->cells.items);
}

void write_to_stream(void *context, const char *text, enum style style)
{
	if (style == STYLE_PLAIN)
		fputs(text, context);
	else
		fprintf(context, "%s%s%s", colour(context, style), text,
			colour(context, STYLE_PLAIN));
}

void table_print(struct table *table, FILE *out)
{
	struct winsize terminal;

	if (ioctl(fileno(out), TIOCGWINSZ, &terminal) == 0) {
		table->max_width = terminal.ws_col;
		table->folds = true;
	}
	table_write(table, write_to_stream, out);
}
