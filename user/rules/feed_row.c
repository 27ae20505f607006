#include "rules/feed_row.h"

#include <ctype.h>
#include <strings.h>

#define SEPARATORS ",;\t|"

static bool ends_span(char c)
{
	return !c || strchr(SEPARATORS " #\v\f", c);
}

static void add_column(struct feed_row *row, const char *text, const char *end,
		       const struct span *span)
{
	while (end > text && end[-1] == ' ')
		end--;
	if (span && row->span_count < ARRAY_LENGTH(row->spans)) {
		row->spans[row->span_count] = *span;
		row->span_columns[row->span_count] = row->column_count;
	}
	row->span_count += span != NULL;
	row->has_text |= end > text;
	if (row->column_count < MAX_KEPT_COLUMNS)
		row->columns[row->column_count] = (struct bytes){ text, (size_t)(end - text) };
	row->column_count++;
}

// Returns what follows the closing quote.
static const char *take_quoted(struct feed_row *row, const char *quote)
{
	const char *text = quote + 1 + strspn(quote + 1, " "), *end = strchrnul(text, '"');
	struct span span;
	const char *span_end = span_scan(text, &span);

	while (end[0] && end[1] == '"')
		end = strchrnul(end + 2, '"');
	row->has_open_quote |= !*end;
	add_column(row, text, end,
		   span_end && span_end + strspn(span_end, " ") == end ? &span : NULL);
	return end + (*end != '\0');
}

// After an address it starts a comment, unless it joins that to another, as in a spreadsheet's
// range.
static bool is_comment(const struct feed_row *row, const char *semicolon, bool starts_quoted)
{
	struct span span;
	const char *next = semicolon + 1 + strspn(semicolon + 1, " ");

	if (!row->span_count || row->span_columns[0] || (*next == '"' && starts_quoted))
		return false;
	return semicolon[-1] == ' ' || semicolon[-1] == '\t' ||
	       !(isdigit((unsigned char)*next) || span_scan(next, &span));
}

void feed_row_split(const char *line, struct feed_row *row)
{
	bool splits_at_spaces = false;

	row->column_count = row->span_count = 0;
	row->has_text = row->has_open_quote = false;
	for (const char *c = line; *c && *c != '#';) {
		struct span span;
		const char *end = span_scan(c, &span);
		bool is_span = end && ends_span(*end);

		if (*c == '"') {
			end = take_quoted(row, c);
		} else {
			if (!is_span)
				end = c + strcspn(c, splits_at_spaces ? SEPARATORS "# "
								      : SEPARATORS "#");
			add_column(row, c, end, is_span ? &span : NULL);
		}
		if (!*end)
			return;
		c = end + strspn(end, " ");
		if (*c == ';' && is_comment(row, c, *line == '"'))
			return;
		if (*c && strchr(SEPARATORS, *c))
			c += 1 + strspn(c + 1, " ");
		else
			splits_at_spaces = true;
	}
}

struct bytes feed_row_column(const struct feed_row *row, size_t column)
{
	return column < row->column_count && column < MAX_KEPT_COLUMNS ? row->columns[column]
								       : bytes_of_text("");
}

bool feed_row_number(const struct feed_row *row, size_t column, uint128 *number)
{
	struct bytes text = feed_row_column(row, column);

	*number = 0;
	for (size_t i = 0; i < text.count; i++) {
		unsigned digit = (unsigned)(text.data[i] - '0');

		if (digit > 9 || *number > ~(uint128)0 / 10 || *number * 10 > ~(uint128)0 - digit)
			return false;
		*number = *number * 10 + digit;
	}
	return text.count > 0;
}

bool feed_row_mentions(const struct feed_row *row, size_t column, const char *const *words)
{
	struct bytes text = feed_row_column(row, column);

	for (; *words; words++)
		for (size_t i = 0; i + strlen(*words) <= text.count; i++)
			if (strncasecmp(text.data + i, *words, strlen(*words)) == 0)
				return true;
	return false;
}
