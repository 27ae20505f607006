// Reads a JSON document, or one on each line. The list is the one member that holds addresses,
// however deep it lies, or one member for each family.
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"
#include "rules/feed.h"
#include "rules/feed_reader.h"

enum { MAX_PATH_BYTES = 80, POURED_BYTES = 128 };

// The keys that lead to a value. The items of an array are all the same member.
struct member {
	const struct member *parent;
	const char *key;
	uint64_t hash;
};

struct json_feed {
	struct feed_reader *reader;
	struct {
		uint64_t hash; // 0 until one is found
		char path[MAX_PATH_BYTES];
	} lists[FAMILY_COUNT];
	struct hash_index other_texts; // for each member with a text that is no address, its line
	bool has_empty_array;
	bool has_records; // items of an array, or members that are named by an address
	size_t document_count;
	size_t array_depth; // of the value at hand
	bool has_list;	    // an address in an array, or a prefix or range anywhere
};

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static void write_path(const struct member *member, char path[MAX_PATH_BYTES])
{
	path[0] = '\0';
	if (!member->parent)
		return;
	write_path(member->parent, path);
	snprintf(path + strlen(path), MAX_PATH_BYTES - strlen(path), ".%s", member->key);
}

static int fail_for_two_members(struct feed_reader *reader, const char *one, const char *other)
{
	return fail_at(reader->error, &reader->place,
		       "several members hold addresses, '%s' and '%s'; pick one out with jq", one,
		       other);
}

// Takes null.
static bool is_span(const char *text, struct span *span)
{
	const char *end = text ? span_scan(text + strspn(text, " "), span) : NULL;

	return end && !end[strspn(end, " ")];
}

static unsigned length_in(const json_t *value, const struct prefix *address)
{
	const char *text = json_string_value(value);
	double real = json_real_value(value);
	unsigned long number = real > 0 && real <= UINT8_MAX ? (unsigned long)real : 0;

	if (text && !text_to_number(text + (*text == '/'), UINT8_MAX, &number))
		return 0;
	return length_if_fitting(*address, number);
}

// `holder` is the object or array that the address is in.
static unsigned length_beside(json_t *holder, const struct prefix *address)
{
	unsigned length = length_in(json_array_get(holder, 1), address);
	const char *key;
	json_t *value;

	json_object_foreach(holder, key, value)
		length = length ? length : length_in(value, address);
	return length;
}

static bool starts_with_two_addresses(const json_t *array)
{
	struct span span;

	for (size_t i = 0; i < 2; i++)
		if (!is_span(json_string_value(json_array_get(array, i)), &span) || !span.is_bare)
			return false;
	return true;
}

static int read_string(struct json_feed *feed, const struct member *member, json_t *holder,
		       const char *text)
{
	struct span span;
	char path[MAX_PATH_BYTES];

	if (!is_span(text, &span)) {
		if (*text)
			hash_index_set(&feed->other_texts, member->hash, feed->reader->place.line);
		return 0;
	}

	typeof(&feed->lists[0]) list = &feed->lists[span.first.family];

	feed->has_list |= feed->array_depth || !span.is_bare;
	if (span.is_bare)
		feed_weigh_bare(feed->reader, &span.first, length_beside(holder, &span.first));
	if (!list->hash) {
		list->hash = member->hash;
		write_path(member, list->path);
	}
	if (list->hash == member->hash)
		return feed_add(feed->reader, &span);
	write_path(member, path);
	return fail_for_two_members(feed->reader, list->path, path);
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static int read_value(struct json_feed *feed, const struct member *member, json_t *holder,
		      json_t *value)
{
	const char *key;
	json_t *child;
	size_t i;

	if (json_is_string(value))
		return read_string(feed, member, holder, json_string_value(value));
	if (json_is_array(holder) && starts_with_two_addresses(value))
		return fail_at(
			feed->reader->error, &feed->reader->place,
			"this JSON has rows of several addresses, which could be the ends of "
			"ranges; flatten them with jq, or join them like "
			"192.0.2.0-192.0.2.99");
	feed->has_empty_array |= json_is_array(value) && !json_array_size(value);
	feed->has_records |= json_array_size(value) > 0;
	feed->array_depth++;
	json_array_foreach(value, i, child)
		if (read_value(feed, member, value, child))
			return -1;
	feed->array_depth--;
	json_object_foreach(value, key, child) {
		feed->has_records = feed->has_records || is_span(key, &(struct span){ 0 });
		if (read_value(feed,
			       &(struct member){ member, key, hash_text(member->hash, key) | 1 },
			       value, child))
			return -1;
	}
	return 0;
}

// Such an answer may well name the address that asked.
static bool reports_an_error(const json_t *document)
{
	const json_t *error = json_object_get(document, "error");

	return json_is_true(error) || json_string_length(error) || json_object_size(error) ||
	       json_array_size(json_object_get(document, "errors")) ||
	       json_is_false(json_object_get(document, "success"));
}

static void advance(struct feed_reader *reader, size_t bytes)
{
	for (; bytes; bytes--)
		reader->place.line += *reader->rest++ == '\n';
	reader->place.column = 1;
}

// Hands a document to jansson, which takes some 200 bytes for each value, until it has too many.
struct tap {
	const char *text;
	size_t value_count;
};

static size_t pour(void *buffer, size_t room, void *context)
{
	struct tap *tap = context;
	size_t bytes = tap->value_count > MAX_JSON_VALUES
			       ? 0
			       : strnlen(tap->text, MIN(room, POURED_BYTES));

	memcpy(buffer, tap->text, bytes);
	for (size_t i = 0; i < bytes; i++, tap->text++)
		tap->value_count += *tap->text == ',' || *tap->text == '[' || *tap->text == '{';
	return bytes;
}

static int read_document(struct json_feed *feed)
{
	struct feed_reader *reader = feed->reader;
	struct tap tap = { .text = reader->rest };
	json_error_t failure;
	json_auto_t *document = json_load_callback(pour, &tap,
						   JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES |
							   JSON_DECODE_INT_AS_REAL,
						   &failure);

	if (!document && tap.value_count > MAX_JSON_VALUES)
		return fail_at(reader->error, &reader->place,
			       "this JSON has more than the %d values that weir reads in one "
			       "document; make lines of it with jq",
			       MAX_JSON_VALUES);
	if (!document) {
		reader->place.line += (uint32_t)MAX(failure.line, 1) - 1;
		reader->place.column = (uint32_t)MAX(failure.column, 1);
		return fail_at(reader->error, &reader->place,
			       "this JSON is cut off or damaged (%s); fetch it again",
			       failure.text);
	}
	if (reports_an_error(document))
		return fail_at(reader->error, &reader->place,
			       "this JSON is a server's report of an error; fetch the list again");
	if (read_value(feed, &(struct member){ .hash = 1 }, NULL, document))
		return -1;
	feed->document_count++;
	advance(reader, (size_t)failure.position);
	feed_skip_to_content(reader);
	return 0;
}

static int check_lists(struct json_feed *feed)
{
	struct feed_reader *reader = feed->reader;
	typeof(&feed->lists[0]) v4 = &feed->lists[FAMILY_V4], v6 = &feed->lists[FAMILY_V6];

	reader->place.line = 1;
	if (!v4->hash && !v6->hash && (!feed->has_empty_array || feed->has_records))
		return fail_at(
			reader->error, &reader->place,
			"no member of this JSON holds addresses; see that it is the list, or "
			"pick them out with jq");
	if (v4->hash && v6->hash && v4->hash != v6->hash && !strchr(v6->path, '6'))
		return fail_for_two_members(reader, v4->path, v6->path);
	for (typeof(v4) list = feed->lists; list < feed->lists + FAMILY_COUNT; list++)
		if (list->hash &&
		    hash_index_get(&feed->other_texts, list->hash, &reader->place.line))
			return fail_at(
				reader->error, &reader->place,
				"'%s' holds addresses, but also something that is none; fetch "
				"the list again",
				list->path[0] ? list->path : ".");
	if (feed_check_lengths(reader, &reader->place))
		return -1;
	if ((v4->hash || v6->hash) && !feed->has_list && feed->document_count == 1)
		return fail_at(
			reader->error, &reader->place,
			"this JSON has a lone address and no list, like a server's report of "
			"an error; fetch the list again, or put the address in an array");
	return 0;
}

int feed_read_json(struct feed_reader *reader)
{
	struct json_feed feed = { .reader = reader };
	int result = 0;

	while (!result && *reader->rest)
		result = read_document(&feed);
	if (!result)
		result = check_lists(&feed);
	hash_index_free(&feed.other_texts);
	return result;
}
