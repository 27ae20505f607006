#include "rules/feed_reader.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

enum { PADDED_LENGTH = sizeof("192.000.002.007") - 1, PADDED_OCTET_LENGTH = sizeof("192.") - 1 };

static void skip_line(struct feed_reader *reader)
{
	reader->rest += strcspn(reader->rest, "\r\n");
}

void feed_skip_to_content(struct feed_reader *reader)
{
	for (char c; (c = *reader->rest);) {
		if (c == '#' || c == ';') {
			skip_line(reader);
		} else if (text_starts_with(reader->rest, BYTE_ORDER_MARK)) {
			// Feeds that were joined with cat have one at each seam.
			reader->rest += strlen(BYTE_ORDER_MARK);
		} else if (isspace((unsigned char)c)) {
			bool ends_line = c == '\n' || (c == '\r' && reader->rest[1] != '\n');

			reader->place.line += ends_line;
			reader->place.column = ends_line ? 1 : reader->place.column + 1;
			reader->rest++;
		} else {
			return;
		}
	}
}

char *feed_take_line(struct feed_reader *reader)
{
	// The last line's end gave way to a NUL.
	if (reader->rest < reader->end && !*reader->rest) {
		reader->rest++;
		reader->place.line++;
		reader->place.column = 1;
	}
	feed_skip_to_content(reader);

	char *line = reader->rest;

	skip_line(reader);
	reader->is_line_unfinished = !*reader->rest;
	if (text_starts_with(reader->rest, "\r\n"))
		*reader->rest++ = '\0';
	*reader->rest = '\0';
	return *line ? line : NULL;
}

static bool parse_padded(const char *text, uint8_t *octets)
{
	for (size_t i = 0; i < sizeof(struct in_addr); i++, text += PADDED_OCTET_LENGTH) {
		char *end;
		unsigned long octet = strtoul(text, &end, 10);

		if (end != text + PADDED_OCTET_LENGTH - 1 || octet > UINT8_MAX)
			return false;
		octets[i] = (uint8_t)octet;
	}
	return true;
}

// Leaves an IPv4-mapped address as it is, since a length may follow.
static const char *scan_address(const char *text, struct prefix *address, bool *is_padded)
{
	char copy[INET6_ADDRSTRLEN];
	size_t length = 0;
	bool has_dot = false, has_colon = false;

	// After a dot, a colon starts a port.
	for (char c; (c = text[length]),
		     isxdigit((unsigned char)c) || c == '.' || (c == ':' && !has_dot);) {
		if (length == sizeof(copy) - 1)
			return NULL;
		has_dot |= c == '.';
		has_colon |= c == ':';
		copy[length++] = c;
	}
	copy[length] = '\0';
	*address = (struct prefix){ .family = has_colon ? FAMILY_V6 : FAMILY_V4 };
	address->length = (uint8_t)family_bits(address->family);
	if (inet_pton(has_colon ? AF_INET6 : AF_INET, copy, address->address) == 1)
		return text + length;
	if (has_colon || length != PADDED_LENGTH || !parse_padded(copy, address->address))
		return NULL;
	*is_padded = true;
	return text + length;
}

static const char *scan_number(const char *text, unsigned long max, unsigned long *number)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return NULL;
	*number = strtoul(text, &end, 10);
	return *number <= max ? end : NULL;
}

static const char *skip_spaces(const char *text)
{
	while (*text == ' ')
		text++;
	return text;
}

static const char *scan_length(const char *text, struct span *span)
{
	unsigned long length;
	const char *end = scan_number(skip_spaces(text), span->first.length, &length);

	if (end)
		prefix_shorten(&span->first, (unsigned)length);
	span->is_bare = false;
	return end;
}

// A dash that no number follows starts a remark.
static const char *scan_last(const char *dash, const char *end_of_first, struct span *span)
{
	const char *text = skip_spaces(dash + 1);
	const char *end = scan_address(text, &span->last, &span->is_padded);

	if (!end)
		return isdigit((unsigned char)*text) ? NULL : end_of_first;
	prefix_unmap(&span->last);
	span->is_range = true;
	span->is_bare = false;
	return end;
}

const char *span_scan(const char *text, struct span *span)
{
	bool is_bracketed = *text == '[';
	unsigned long port;

	*span = (struct span){ .is_bare = true };

	const char *end = scan_address(text + is_bracketed, &span->first, &span->is_padded);

	if (!end || (is_bracketed && *end != ']'))
		return NULL;
	end += is_bracketed;

	const char *next = skip_spaces(end);

	if (*end == ':')
		end = scan_number(end + 1, UINT16_MAX, &port);
	else if (*next == '/' && next[1] != '/')
		end = scan_length(next + 1, span);
	else if (*next == '-')
		end = scan_last(next, end, span);
	prefix_unmap(&span->first);
	return end;
}

int feed_fail_span(struct feed_reader *reader, const char *text, size_t length)
{
	AUTO_FREE char *copy = format_text("%.*s", (int)MIN(length, 2 * PREFIX_TEXT_BYTES), text);
	struct prefix prefix;

	if (strchr(copy, '-') && isdigit((unsigned char)copy[0]))
		return fail_at(reader->error, &reader->place,
			       "'%.60s' is not an address or a range; write a range in full, like "
			       "192.0.2.0-192.0.2.99",
			       copy);
	if (prefix_parse(copy, &prefix, reader->error))
		return fail_at(reader->error, &reader->place, "%s", reader->error->text);
	return fail_at(reader->error, &reader->place,
		       "this line is not laid out like those above it; give each layout a file of "
		       "its own");
}

static bool could_lack_a_digit(const struct prefix *prefix)
{
	return prefix->length && prefix->length * 10U <= family_bits(prefix->family);
}

// Cut from such as 192.0.0.0/24, it has no stray bits to give it away. 224.0.0.0/3 ends many lists.
static bool is_out_of_keeping(const struct list_entries *above, const struct prefix *prefix)
{
	if (prefix->family != FAMILY_V4 || prefix->length > 2)
		return false;
	vector_for_each(entry, above)
		if (entry->prefix.family == FAMILY_V4 && could_lack_a_digit(&entry->prefix))
			return false;
	return above->count;
}

// A download that stops one digit short turns 203.0.113.0/24 into a quarter of all addresses. If it
// has been through grep or sort since, that line has an end, and may be anywhere.
int feed_check_whole(struct feed_reader *reader, struct bytes text, const struct span *span)
{
	const struct prefix *prefix = &span->first;
	char meant[PREFIX_TEXT_BYTES];
	struct prefix address;

	if (text.data[text.count])
		return 0;
	reader->ends_in_entry = reader->is_line_unfinished && !span->is_range;
	if (!could_lack_a_digit(prefix) || !scan_address(text.data, &address, &(bool){ false }) ||
	    (prefix_first(&address) == prefix_first(prefix) &&
	     !(reader->is_line_unfinished && is_out_of_keeping(reader->entries, prefix))))
		return 0;
	reader->ends_in_entry = false;
	return fail_at(reader->error, &reader->place,
		       "the file seems cut off in '%.60s'; fetch it again, or if so wide a prefix "
		       "is meant, write %s and end the line",
		       text.data, prefix_format(prefix, meant));
}

unsigned length_if_fitting(struct prefix address, uint128 number)
{
	uint128 whole = prefix_first(&address);

	if (number > address.length)
		return 0;
	prefix_shorten(&address, (unsigned)number);
	return prefix_first(&address) == whole ? (unsigned)number : 0;
}

void feed_weigh_bare(struct feed_reader *reader, const struct prefix *address, unsigned length)
{
	reader->bare_count++;
	reader->length_count += length > 0;
	reader->has_short_length |= length && length < address->length;
}

int feed_check_lengths(struct feed_reader *reader, const struct place *place)
{
	if (!reader->has_short_length || 2 * reader->length_count <= reader->bare_count)
		return 0;
	return fail_at(reader->error, place,
		       "a number beside the addresses could be their prefixes' length; if it is, "
		       "write them like 192.0.2.0/24, and if not, remove it");
}

static int add_prefix(struct feed_reader *reader, const struct prefix *prefix)
{
	if (reader->entries->count >= reader->max_entries)
		return fail_at(reader->error, &reader->place,
			       "one entry too many; the most in all lists is %d", MAX_LIST_ENTRIES);
	*vector_append(reader->entries) = (struct list_entry){ *prefix, reader->listing };
	return 0;
}

// As the fewest prefixes.
static int add_range(struct feed_reader *reader, const struct span *range)
{
	uint128 first = prefix_first(&range->first), last = prefix_last(&range->last);

	if (range->first.family != range->last.family || first > last)
		return fail_at(reader->error, &reader->place,
			       "this range runs backwards, or from one family to the other; write "
			       "its first address and then its last");
	for (;;) {
		struct prefix prefix = { .family = range->first.family };

		for (size_t i = 0; i < sizeof(prefix.address); i++)
			prefix.address[i] = (uint8_t)(first >> (120 - 8 * i));
		while (prefix.length < 128 &&
		       (first << prefix.length || prefix_last(&prefix) > last))
			prefix.length++;
		if (add_prefix(reader, &prefix))
			return -1;
		if (prefix_last(&prefix) == last)
			return 0;
		first = prefix_last(&prefix) + 1;
	}
}

int feed_add(struct feed_reader *reader, const struct span *span)
{
	if (span->is_range)
		return add_range(reader, span);
	if (span->is_padded)
		return fail_at(reader->error, &reader->place,
			       "leading zeros could mean octal; leave them out");
	return add_prefix(reader, &span->first);
}
