// Reads a feed that has an entry on each line, alone or among other columns. The first such line
// sets the layout, and the rest must keep to it.
#include <ctype.h>
#include <strings.h>

#include "rules/feed.h"
#include "rules/feed_reader.h"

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

// Cuts a line into columns, at commas, semicolons, tabs and bars, and after an address at spaces
// too.
static void feed_row_split(const char *line, struct feed_row *row)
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

// Empty if there is none.
static struct bytes feed_row_column(const struct feed_row *row, size_t column)
{
	return column < row->column_count && column < MAX_KEPT_COLUMNS ? row->columns[column]
								       : bytes_of_text("");
}

// Whether the column is a decimal number and nothing else.
static bool feed_row_number(const struct feed_row *row, size_t column, uint128 *number)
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

// Whether it has one of the words, which end with a null, in any case.
static bool feed_row_mentions(const struct feed_row *row, size_t column, const char *const *words)
{
	struct bytes text = feed_row_column(row, column);

	for (; *words; words++)
		for (size_t i = 0; i + strlen(*words) <= text.count; i++)
			if (strncasecmp(text.data + i, *words, strlen(*words)) == 0)
				return true;
	return false;
}

enum {
	MAX_HEADING_LINES = 8,
	MAX_GARBLED_LINES = 1000,
	MAX_COLUMN_NAME_BYTES = 24,
	// Most ranges start and end on a multiple of this, and few pairs of hosts do.
	BLOCK_ADDRESSES = 8,
	LEAST_NUMBERED_ADDRESS = (1 << 24) - 1,
	LEAST_ADMITTING_LEVEL = 128, // in eMule's ipfilter.dat
	MULTICAST_OCTET = 224,
};

enum layout {
	LAYOUT_UNKNOWN,
	LAYOUT_ONE_COLUMN,
	LAYOUT_TWO_COLUMNS, // the first address and the last
	LAYOUT_TWO_NUMBERS, // the same in decimal
	LAYOUT_P2P,	    // NAME:FIRST-LAST
};

struct table {
	struct feed_reader *reader;
	enum layout layout;
	size_t column;
	struct place first_place; // of the first entry
	const char *first_heading;
	struct place heading_place; // of the first
	const char *heading;	    // the last, which may name the columns
	size_t heading_count;
	bool heading_names_ends;
	// Of the rows that span two columns, those that are aligned as ranges tend to be.
	size_t pair_count, block_count;
};

static int as_garbled(int failure)
{
	return failure ? FEED_GARBLED : 0;
}

static bool scan_p2p(const char *line, struct span *span)
{
	const char *colon = strrchr(line, ':');
	const char *end = colon ? span_scan(colon + 1 + strspn(colon + 1, " "), span) : NULL;

	return end && span->is_range && !end[strspn(end, " \t")];
}

static struct prefix address_of_number(uint128 number, enum family family)
{
	number <<= 128 - family_bits(family);
	return prefix_of_halves(family, (uint64_t)(number >> 64), (uint64_t)number);
}

static bool scan_numbers(const struct feed_row *row, struct span *span)
{
	uint128 first, last;

	if (!feed_row_number(row, 0, &first) || !feed_row_number(row, 1, &last) || first > last ||
	    last < LEAST_NUMBERED_ADDRESS)
		return false;

	enum family family = last > UINT32_MAX ? FAMILY_V6 : FAMILY_V4;

	*span = (struct span){ address_of_number(first, family), address_of_number(last, family),
			       .is_range = true };
	return true;
}

static bool scan_pair(const struct feed_row *row, struct span *span)
{
	const struct span *ends = row->spans;

	*span = (struct span){ ends[0].first, ends[1].first, .is_range = true };
	return row->span_count == 2 && row->span_columns[1] == row->span_columns[0] + 1 &&
	       ends[0].is_bare && ends[1].is_bare && span->first.family == span->last.family &&
	       prefix_compare(&span->first, &span->last) <= 0;
}

static enum layout layout_of(const char *line, const struct feed_row *row, struct span *span)
{
	if (!row->span_count && scan_p2p(line, span))
		return LAYOUT_P2P;
	if (!row->span_count)
		return scan_numbers(row, span) ? LAYOUT_TWO_NUMBERS : LAYOUT_UNKNOWN;
	if (row->span_count > 1)
		return scan_pair(row, span) ? LAYOUT_TWO_COLUMNS : LAYOUT_UNKNOWN;
	*span = row->spans[0];
	return LAYOUT_ONE_COLUMN;
}

static int fail_for_several_addresses(struct feed_reader *reader, const struct place *place)
{
	return fail_at(reader->error, place,
		       "several columns hold addresses, and they do not look like the ends of a "
		       "range; keep one column, or write ranges like 192.0.2.0-192.0.2.99");
}

static bool is_host_name(const struct feed_row *row)
{
	struct bytes text = feed_row_column(row, 0);

	return row->column_count == 1 && memchr(text.data, '.', text.count) &&
	       !memchr(text.data, ' ', text.count);
}

// A host's name, or a line that has lost part of its address, must not pass for one.
static bool may_be_heading(const char *line, const struct feed_row *row)
{
	if (is_host_name(row))
		return false;
	for (const char *c = line; *c; c++)
		if (isdigit((unsigned char)c[0]) && c[1] == '.' && isdigit((unsigned char)c[2]))
			return false;
	return !isdigit((unsigned char)*line) && !strstr(line, "::") &&
	       line[strspn(line, "0123456789abcdefABCDEF")] != ':';
}

static bool names_addresses(const struct feed_row *heading)
{
	static const char *const words[] = { "ip",     "addr",	 "net",	      "cidr",
					     "prefix", "range",	 "start",     "first",
					     "host",   "source", "indicator", NULL };

	for (size_t i = 0; i < heading->column_count; i++)
		if (feed_row_column(heading, i).count <= MAX_COLUMN_NAME_BYTES &&
		    feed_row_mentions(heading, i, words))
			return true;
	return false;
}

// `first_row` is null if there is nothing below them.
static int check_headings(struct table *table, const struct feed_row *first_row)
{
	static const char *const firsts[] = { "start", "first", "begin", NULL };
	static const char *const lasts[] = { "end", "last", NULL };
	struct feed_row heading;

	if (!table->heading)
		return 0;
	feed_row_split(table->heading, &heading);
	table->heading_names_ends = feed_row_mentions(&heading, table->column, firsts) &&
				    feed_row_mentions(&heading, table->column + 1, lasts);
	if (first_row
		    ? names_addresses(&heading) || (heading.column_count > 1 &&
						    heading.column_count == first_row->column_count)
		    : names_addresses(&heading) && !strchr(table->heading, ' '))
		return 0;
	table->reader->place = table->heading_place;
	return feed_fail_span(table->reader, table->first_heading, strlen(table->first_heading));
}

static int read_other_line(struct table *table, const char *line, const struct feed_row *row)
{
	struct feed_reader *reader = table->reader;
	struct bytes text =
		table->layout == LAYOUT_ONE_COLUMN && feed_row_column(row, table->column).count
			? feed_row_column(row, table->column)
			: bytes_of_text(line);

	if (!row->has_text || (table->heading && strcmp(line, table->heading) == 0))
		return 0;
	if (row->span_count > 1 && table->layout == LAYOUT_UNKNOWN)
		return fail_for_several_addresses(reader, &reader->place);
	if (row->span_count > 1)
		return as_garbled(fail_for_several_addresses(reader, &reader->place));
	if (row->span_count)
		text = feed_row_column(row, row->span_columns[0]);
	if (table->layout != LAYOUT_UNKNOWN || !may_be_heading(line, row) ||
	    table->heading_count == MAX_HEADING_LINES)
		return as_garbled(feed_fail_span(reader, text.data, text.count));
	if (!table->heading_count++) {
		table->first_heading = line;
		table->heading_place = reader->place;
	}
	table->heading = line;
	return 0;
}

static void weigh_pair(struct table *table, const struct span *range)
{
	size_t last_byte = family_bits(range->first.family) / 8 - 1;
	bool may_be_netmask = range->last.family == FAMILY_V4 &&
			      range->last.address[0] == UINT8_MAX &&
			      range->first.address[0] < MULTICAST_OCTET;

	if (!prefix_compare(&range->first, &range->last))
		return;
	table->pair_count++;
	table->block_count += range->first.address[last_byte] % BLOCK_ADDRESSES == 0 &&
			      (range->last.address[last_byte] + 1) % BLOCK_ADDRESSES == 0 &&
			      !may_be_netmask;
}

static unsigned length_beside(const struct feed_row *row, const struct prefix *address)
{
	unsigned length = 0;
	uint128 number;

	for (size_t column = 0; !length && column < row->column_count; column++)
		if (feed_row_number(row, column, &number))
			length = length_if_fitting(*address, number);
	return length;
}

static bool is_length_with_slash(struct bytes text)
{
	return text.count > 1 && text.data[0] == '/' &&
	       strspn(text.data + 1, "0123456789") == text.count - 1;
}

static bool is_of_hosts_file(const struct feed_row *row, const struct prefix *address)
{
	static const uint8_t localhost[] = { IN_LOOPBACKNET, 0, 0, 1 };
	struct bytes name = feed_row_column(row, 1);

	return name.count && address->family == FAMILY_V4 &&
	       (!prefix_first(address) ||
		memcmp(address->address, localhost, sizeof(localhost)) == 0) &&
	       name.data[-1] != ',' && isalnum((unsigned char)name.data[0]) &&
	       isalpha((unsigned char)name.data[name.count - 1]);
}

// Returns what to say of a row whose other columns change what its address means, or null.
static const char *problem_of_row(const struct table *table, const struct feed_row *row,
				  const struct span *span)
{
	static const char *const families[] = { "ipv4", "ipv6", NULL };
	uint128 number;
	bool has_number = feed_row_number(row, table->column + 1, &number);

	if (span->is_bare && !table->column && is_of_hosts_file(row, &span->first))
		return "this is a hosts file, which lists names; weir needs a list of addresses";
	if (span->is_bare && has_number && strchr(row->columns[0].data, '|') &&
	    feed_row_mentions(row, table->column - 1, families))
		return "this is a registry's table, with the size of each network in a column of "
		       "its own; write them as prefixes or ranges";
	if (span->is_bare && is_length_with_slash(feed_row_column(row, table->column + 1)))
		return "the prefix's length is in a column of its own; join them, like "
		       "192.0.2.0/24";
	if (span->is_range && has_number && number >= LEAST_ADMITTING_LEVEL && number <= UINT8_MAX)
		return "in ipfilter.dat, a level above 127 lets the range in, which a list cannot "
		       "do; remove the line";
	return NULL;
}

static int read_one_column(struct table *table, const struct feed_row *row, const struct span *span)
{
	struct feed_reader *reader = table->reader;
	struct bytes text = feed_row_column(row, table->column);
	const char *problem = row->column_count > 1 ? problem_of_row(table, row, span) : NULL;

	if (problem)
		return fail_at(reader->error, &reader->place, "%s", problem);
	if (feed_check_whole(reader, text, span))
		return FEED_GARBLED;
	if (span->is_bare)
		feed_weigh_bare(reader, &span->first, length_beside(row, &span->first));
	return feed_add(reader, span);
}

static int read_line(struct table *table, const char *line)
{
	struct feed_row row;
	struct span span;

	// Its names may hold anything.
	if (table->layout == LAYOUT_P2P && scan_p2p(line, &span))
		return feed_add(table->reader, &span);
	feed_row_split(line, &row);

	enum layout layout = layout_of(line, &row, &span);
	size_t column = row.span_count ? row.span_columns[0] : 0;

	if (row.has_open_quote && layout != LAYOUT_P2P)
		return as_garbled(
			fail_at(table->reader->error, &table->reader->place,
				"a quote is not closed on this line; fetch the list again"));
	if (table->layout == LAYOUT_UNKNOWN && layout != LAYOUT_UNKNOWN) {
		table->layout = layout;
		table->column = column;
		table->first_place = table->reader->place;
		if (check_headings(table, &row))
			return -1;
	}
	if (layout == LAYOUT_UNKNOWN || layout != table->layout || column != table->column)
		return read_other_line(table, line, &row);
	if (layout == LAYOUT_ONE_COLUMN)
		return read_one_column(table, &row, &span);
	if (layout != LAYOUT_P2P)
		weigh_pair(table, &span);
	return feed_add(table->reader, &span);
}

// What no one line shows.
static int check_reading(struct table *table)
{
	if (table->layout == LAYOUT_UNKNOWN)
		return check_headings(table, NULL);
	if (!table->heading_names_ends && 2 * table->block_count < table->pair_count)
		return fail_for_several_addresses(table->reader, &table->first_place);
	return feed_check_lengths(table->reader, &table->first_place);
}

int feed_read_table(struct feed_reader *reader, char *line)
{
	struct table table = { .reader = reader };
	struct error first_error;
	size_t garbled_count = 0;

	for (; line && garbled_count < MAX_GARBLED_LINES; line = feed_take_line(reader)) {
		int result = read_line(&table, line);

		if (result < 0)
			return -1;
		if (result == FEED_GARBLED && !garbled_count++)
			first_error = *reader->error;
	}
	if (!garbled_count)
		return check_reading(&table);

	bool is_usable = !line && reader->entries->count > garbled_count && !check_reading(&table);

	*reader->error = first_error;
	return is_usable ? FEED_GARBLED : -1;
}
