// Unpacks a feed, and finds out which layout it has.
#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/text.h"
#include "rules/feed_layouts.h"

#define GZIP_MAGIC "\x1f\x8b"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, FIRST_UNPACKED_BYTES = 65536 };

static bool starts_with(const char *text, const char *start)
{
	return *text == *start && strncmp(text, start, strlen(start)) == 0;
}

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

static void skip_line(struct feed_reader *reader)
{
	reader->rest += strcspn(reader->rest, "\r\n");
}

void feed_skip_to_content(struct feed_reader *reader)
{
	for (char c; (c = *reader->rest);) {
		if (c == '#' || c == ';') {
			skip_line(reader);
		} else if (starts_with(reader->rest, BYTE_ORDER_MARK)) {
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
	if (starts_with(reader->rest, "\r\n"))
		*reader->rest++ = '\0';
	*reader->rest = '\0';
	return *line ? line : NULL;
}

// A bracket may also open an IPv6 address.
static bool is_json(const char *text)
{
	struct span span;

	return *text == '{' || (*text == '[' && !span_scan(text, &span));
}

int feed_parse(struct feed *feed, char *text, size_t bytes, struct error *error)
{
	struct feed_reader reader = { .feed = feed, .place = { feed->path, 1, 1 }, .error = error };
	AUTO_FREE char *unpacked = NULL;

	if (starts_with(text, GZIP_MAGIC)) {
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

	if (line && (starts_with(line, "create ") || starts_with(line, "add ")))
		return feed_read_ipset(&reader, line);
	return feed_read_table(&reader, line);
}
