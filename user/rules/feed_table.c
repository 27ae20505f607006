// Reads a feed that has an entry on each line, alone or among other columns. The first such line
// sets the layout, and the rest must keep to it.
#include <ctype.h>

#include "rules/feed_row.h"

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

	bool is_usable =
		!line && reader->feed->entries.count > garbled_count && !check_reading(&table);

	*reader->error = first_error;
	return is_usable ? FEED_GARBLED : -1;
}
