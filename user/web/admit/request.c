// Only a carriage return with a line feed ends a line here. Either alone is a client's text, and
// never reaches the programs as it is.
#include "web/admit/request.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"

#define CRLF "\r\n"
#define FORWARDED_FOR "x-forwarded-for"
#define SPAN(text) { text, sizeof(text) - 1 }

enum field_role {
	FIELD_IS_PASSED_ON,
	FIELD_IS_OWN, // of the asker's own request
	FIELD_IS_CONNECTION,
	FIELD_IS_LENGTH,
	FIELD_IS_CODING,
	FIELD_IS_METHOD,
	FIELD_IS_HOST,
	FIELD_IS_URI,
	FIELD_IS_CLIENT,
};

static const struct {
	struct span name;
	enum field_role role;
} known_fields[] = {
	{ SPAN("host"), FIELD_IS_OWN },
	{ SPAN("connection"), FIELD_IS_CONNECTION },
	{ SPAN("content-length"), FIELD_IS_LENGTH },
	{ SPAN("transfer-encoding"), FIELD_IS_CODING },
	{ SPAN("x-forwarded-method"), FIELD_IS_METHOD },
	{ SPAN("x-forwarded-host"), FIELD_IS_HOST },
	{ SPAN("x-forwarded-uri"), FIELD_IS_URI },
	{ SPAN(FORWARDED_FOR), FIELD_IS_CLIENT },
};

struct header_field {
	struct span name; // empty if the line is malformed
	struct span value;
	enum field_role role;
};

static bool span_is(struct span span, struct span text)
{
	return span.bytes == text.bytes && strncasecmp(span.start, text.start, text.bytes) == 0;
}

static bool span_is_text(struct span span, const char *text)
{
	return span_is(span, (struct span){ text, strlen(text) });
}

static bool span_starts_with(struct span span, const char *text)
{
	return span.bytes >= strlen(text) && strncasecmp(span.start, text, strlen(text)) == 0;
}

static void span_skip(struct span *span, size_t bytes)
{
	span->start += bytes;
	span->bytes -= bytes;
}

// Takes off what comes before the separator, and that too. Without one, it takes all.
static struct span span_take(struct span *rest, char separator)
{
	const char *end = memchr(rest->start, separator, rest->bytes);
	struct span taken = { rest->start, end ? (size_t)(end - rest->start) : rest->bytes };

	span_skip(rest, taken.bytes + (end != NULL));
	return taken;
}

static struct span span_take_line(struct span *rest)
{
	struct span line = { rest->start, 0 };

	while (rest->bytes) {
		span_take(rest, '\r');
		if (rest->bytes && rest->start[0] == '\n') {
			line.bytes = (size_t)(rest->start - 1 - line.start);
			span_skip(rest, 1);
			break;
		}
	}
	return line;
}

static struct span span_trim(struct span span)
{
	while (span.bytes && isblank((unsigned char)span.start[0]))
		span_skip(&span, 1);
	while (span.bytes && isblank((unsigned char)span.start[span.bytes - 1]))
		span.bytes--;
	return span;
}

static struct span span_last_entry(struct span list)
{
	const char *comma = memrchr(list.start, ',', list.bytes);

	if (comma)
		span_skip(&list, (size_t)(comma + 1 - list.start));
	return span_trim(list);
}

// Returns false if it does not fit, or has a null byte.
static bool span_copy(struct span span, char *text, size_t text_bytes)
{
	if (span.bytes >= text_bytes || memchr(span.start, '\0', span.bytes))
		return false;
	memcpy(text, span.start, span.bytes);
	text[span.bytes] = '\0';
	return true;
}

static bool is_blank_or_control(unsigned char byte)
{
	return byte <= ' ' || byte == 0x7f;
}

// Returns false at the head's end.
static bool take_field(struct span *fields, struct header_field *field)
{
	struct span line = span_take_line(fields);
	size_t name_bytes = 0;

	while (name_bytes < line.bytes && line.start[name_bytes] != ':' &&
	       !is_blank_or_control((unsigned char)line.start[name_bytes]))
		name_bytes++;
	*field = (struct header_field){ 0 };
	if (name_bytes == line.bytes || line.start[name_bytes] != ':')
		return line.bytes > 0;
	field->name = (struct span){ line.start, name_bytes };
	span_skip(&line, name_bytes + 1);
	field->value = span_trim(line);
	for (size_t i = 0; i < ARRAY_LENGTH(known_fields); i++)
		if (span_is(field->name, known_fields[i].name))
			field->role = known_fields[i].role;
	return true;
}

size_t asking_head_bytes(const char *data, size_t bytes, size_t seen_bytes)
{
	const char *end = data + bytes;

	for (const char *feed = data + seen_bytes;
	     (feed = memchr(feed, '\n', (size_t)(end - feed))); feed++) {
		size_t before = (size_t)(feed - data);

		if (before && feed[-1] == '\r' ? before >= 3 && memcmp(feed - 3, CRLF, 2) == 0
					       : !memrchr(data, '\n', before))
			return before + 1;
	}
	return 0;
}

static bool read_query(struct span query, struct asking *asking)
{
	char number[sizeof("65535")];

	if (span_starts_with(query, "fallback=")) {
		span_take(&query, '=');
		return span_copy(query, number, sizeof(number)) &&
		       text_to_number(number, UINT16_MAX, &asking->fallback) && asking->fallback;
	}
	asking->denies_with_403 = span_is_text(query, "deny=403");
	return asking->denies_with_403 || !query.bytes;
}

static enum asking_problem read_first_line(struct span line, struct asking *asking)
{
	struct span method = span_take(&line, ' '), target = span_take(&line, ' ');

	asking->keeps_alive = span_is_text(line, "HTTP/1.1");
	asking->wants_body = !span_is_text(method, "HEAD");
	if (!span_starts_with(target, "/") ||
	    (!asking->keeps_alive && !span_is_text(line, "HTTP/1.0")))
		return ASKING_IS_MALFORMED;
	span_skip(&target, 1);
	span_copy(span_take(&target, '?'), asking->service, sizeof(asking->service));
	if (!read_query(target, asking))
		return ASKING_QUERY;
	return asking->wants_body && !span_is_text(method, "GET") ? ASKING_METHOD : ASKING_IS_SOUND;
}

// A proxy puts its own fields before its client's.
static void keep_first(struct span *kept, struct span value)
{
	if (!kept->start)
		*kept = value;
}

// A body is never read, so nothing can follow it.
static void note_field(const struct header_field *field, struct asking *asking)
{
	if (field->role == FIELD_IS_METHOD)
		keep_first(&asking->method, field->value);
	if (field->role == FIELD_IS_HOST)
		keep_first(&asking->host, field->value);
	if (field->role == FIELD_IS_URI)
		keep_first(&asking->uri, field->value);
	if (field->role == FIELD_IS_CLIENT)
		asking->peer = span_last_entry(field->value);
	if (field->role == FIELD_IS_CODING ||
	    (field->role == FIELD_IS_LENGTH && !span_is_text(field->value, "0")) ||
	    (field->role == FIELD_IS_CONNECTION && span_is_text(field->value, "close")))
		asking->keeps_alive = false;
}

struct asking asking_read(struct span head)
{
	struct asking asking = { 0 };
	struct header_field field;
	bool is_sound = head.bytes >= 4 && memcmp(head.start + head.bytes - 4, CRLF CRLF, 4) == 0;

	asking.problem = read_first_line(span_take_line(&head), &asking);
	asking.fields = head;
	while (is_sound && take_field(&head, &field)) {
		is_sound = field.name.bytes > 0;
		note_field(&field, &asking);
	}
	if (!is_sound)
		asking.problem = ASKING_IS_MALFORMED;
	asking.keeps_alive &= asking.problem != ASKING_IS_MALFORMED;
	return asking;
}

// Servers take more in a method than the programs do, and no route names such a one.
static void add_method(struct buffer *head, struct span method)
{
	size_t start = head->bytes;

	if (!method.bytes)
		method = (struct span)SPAN("GET");
	buffer_add(head, method.start, method.bytes);
	for (char *byte = head->data + start; byte < head->data + head->bytes; byte++)
		if (!isalnum((unsigned char)*byte) && *byte != '-')
			*byte = '_';
}

// The server has accepted it, so what a first line cannot hold is escaped, which means the same.
static void add_uri(struct buffer *head, struct span uri)
{
	static const char digits[] = "0123456789ABCDEF";

	if (!span_starts_with(uri, "/") && !span_is_text(uri, "*") &&
	    !span_starts_with(uri, "http://") && !span_starts_with(uri, "https://"))
		buffer_add_text(head, "/");
	for (size_t at = 0; at < uri.bytes; at++) {
		size_t start = at;

		while (at < uri.bytes && !is_blank_or_control((unsigned char)uri.start[at]))
			at++;
		buffer_add(head, uri.start + start, at - start);
		if (at < uri.bytes)
			buffer_add(head,
				   (char[]){ '%', digits[uri.start[at] >> 4],
					     digits[uri.start[at] & 15] },
				   3);
	}
}

static void blank_out(char *text, const char *end, char byte)
{
	while ((text = memchr(text, byte, (size_t)(end - text))))
		*text = ' ';
}

static void add_field(struct buffer *head, struct span name, struct span value)
{
	size_t start = head->bytes;

	buffer_add(head, name.start, name.bytes);
	buffer_add_text(head, ":");
	buffer_add(head, value.start, value.bytes);
	blank_out(head->data + start, head->data + head->bytes, '\r');
	blank_out(head->data + start, head->data + head->bytes, '\n');
	buffer_add_text(head, CRLF);
}

void asking_rebuild(const struct asking *asking, const char *client_header, struct buffer *head)
{
	struct header_field field;

	add_method(head, asking->method);
	buffer_add_text(head, " ");
	add_uri(head, asking->uri);
	buffer_add_text(head, " HTTP/1.1" CRLF);
	if (asking->host.bytes)
		add_field(head, (struct span)SPAN("Host"), asking->host);
	for (struct span fields = asking->fields; take_field(&fields, &field);)
		if (field.role == FIELD_IS_PASSED_ON || field.role == FIELD_IS_CLIENT)
			add_field(head, field.name, field.value);
	// The programs believe the last address that is no proxy. So with the asker's peer last,
	// another header is believed only from one of `proxies`.
	if (asking->peer.start && client_header[0] && strcmp(client_header, FORWARDED_FOR) != 0)
		add_field(head, (struct span){ client_header, strlen(client_header) },
			  asking->peer);
	buffer_add_text(head, CRLF);
}
