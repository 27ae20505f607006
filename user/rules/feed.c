// Unpacks a feed, and finds out which layout it has.
#include "rules/feed.h"

#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/text.h"
#include "rules/feed_reader.h"

#define GZIP_MAGIC "\x1f\x8b"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, FIRST_UNPACKED_BYTES = 65536 };

// Returns the text and a NUL, for the caller to free, or null. Files that were joined with cat
// unpack as one.
static char *gunzip(struct feed_reader *reader, char *packed, size_t *bytes)
{
	z_stream stream = { .next_in = (Bytef *)packed, .avail_in = (uInt)*bytes };
	int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
	size_t capacity = 0;
	char *text = NULL;

	for (*bytes = 0; status == Z_OK && *bytes <= MAX_LIST_FILE_BYTES;) {
		if (*bytes == capacity) {
			capacity = MIN(MAX(2 * capacity, FIRST_UNPACKED_BYTES),
				       MAX_LIST_FILE_BYTES + 1);
			text = must_exist(realloc(text, capacity + 1));
		}
		stream.next_out = (Bytef *)text + *bytes;
		stream.avail_out = (uInt)(capacity - *bytes);
		status = inflate(&stream, Z_NO_FLUSH);
		*bytes = capacity - stream.avail_out;
		if (status == Z_STREAM_END && stream.avail_in)
			status = inflateReset(&stream);
	}
	inflateEnd(&stream);
	if (text && status == Z_STREAM_END && *bytes <= MAX_LIST_FILE_BYTES) {
		text[*bytes] = '\0';
		return text;
	}
	free(text);
	if (*bytes > MAX_LIST_FILE_BYTES)
		fail_at(reader->error, &reader->place,
			"it unpacks to more than the %d MiB that weir reads; shorten it",
			MAX_LIST_FILE_BYTES >> 20);
	else
		fail_at(reader->error, &reader->place, "this gzip file is %s; fetch it again",
			status == Z_BUF_ERROR ? "cut off" : "damaged");
	return NULL;
}

// A bracket may also open an IPv6 address.
static bool is_json(const char *text)
{
	struct span span;

	return *text == '{' || (*text == '[' && !span_scan(text, &span));
}

int feed_parse(struct feed *feed, char *text, size_t bytes, struct error *error)
{
	struct feed_reader reader = { &feed->entries, feed->max_entries, feed->listing,
				      .place = { feed->path, 1, 1 }, .error = error };
	AUTO_FREE char *unpacked = NULL;

	if (text_starts_with(text, GZIP_MAGIC)) {
		unpacked = gunzip(&reader, text, &bytes);
		if (!unpacked)
			return -1;
		text = unpacked;
	}
	feed->unpacked_bytes = bytes;
	if (strlen(text) != bytes)
		return fail_at(
			error, &reader.place,
			"this is not UTF-8 text; unpack it if it is compressed with anything "
			"but gzip, or save it as UTF-8 if it is UTF-16");
	reader.rest = text;
	reader.end = text + bytes;
	feed_skip_to_content(&reader);
	if (*reader.rest == '<')
		return fail_at(error, &reader.place,
			       "this is HTML or XML, perhaps a server's error page; fetch the list "
			       "again");
	if (is_json(reader.rest))
		return feed_read_json(&reader);

	char *line = feed_take_line(&reader);
	bool is_ipset =
		line && (text_starts_with(line, "create ") || text_starts_with(line, "add "));
	int result = (is_ipset ? feed_read_ipset : feed_read_table)(&reader, line);

	feed->ends_in_entry = reader.ends_in_entry && !unpacked;
	return result;
}
