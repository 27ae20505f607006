#include "suggest/payload.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum { MAX_METHOD_BYTES = 16, MIN_TELLING_BYTES = sizeof("OPTIONS /") - 1 };

struct span {
	const char *start;
	const char *end;
};

// The first that fits wins.
static const struct {
	const char *text;
	enum payload_kind kind;
} openings[] = {
	{ "SSH-", PAYLOAD_SSH_GREETING },	 { "PROXY ", PAYLOAD_PROXY_HEADER },
	{ "\r\n\r\n", PAYLOAD_PROXY_HEADER },	 { "HTTP/1.1 101", PAYLOAD_UPGRADE },
	{ "HTTP/1.1 400", PAYLOAD_BAD_REQUEST }, { "HTTP/1.0 400", PAYLOAD_BAD_REQUEST },
	{ "HTTP/1.", PAYLOAD_ANSWER },
};

static bool starts_with(struct span span, const char *text)
{
	return (size_t)(span.end - span.start) >= strlen(text) &&
	       strncasecmp(span.start, text, strlen(text)) == 0;
}

// Moves the span's start past the text, if it has it.
static bool skip_past(struct span *span, const char *text)
{
	const char *found =
		memmem(span->start, (size_t)(span->end - span->start), text, strlen(text));

	if (found)
		span->start = found + strlen(text);
	return found;
}

static bool contains(struct span span, const char *text)
{
	return skip_past(&span, text);
}

static uint16_t count_request_lines(struct span span)
{
	uint16_t count = 0;

	while (count < UINT16_MAX && skip_past(&span, " HTTP/1."))
		if (span.end - span.start > 1 && isspace((unsigned char)span.start[1]))
			count++;
	return count;
}

static bool starts_with_method_and_target(struct span span)
{
	const char *method = span.start;

	while (span.start < span.end && span.start - method < MAX_METHOD_BYTES &&
	       isupper((unsigned char)*span.start))
		span.start++;
	return span.start > method &&
	       (starts_with(span, " /") || starts_with(span, " *") || starts_with(span, " http"));
}

static bool has_client_header(struct span span)
{
	while (skip_past(&span, "\n") && !starts_with(span, "\r\n"))
		if (starts_with(span, "X-Forwarded-For:") || starts_with(span, "X-Real-IP:") ||
		    starts_with(span, "Forwarded:"))
			return true;
	return false;
}

static enum payload_kind kind_of(struct span span, bool has_request_line, bool is_cut)
{
	for (size_t i = 0; i < ARRAY_LENGTH(openings); i++)
		if (starts_with(span, openings[i].text))
			return openings[i].kind;
	// A first line that does not end here may yet end as a request's does.
	if (starts_with_method_and_target(span) && (has_request_line || !contains(span, "\n")))
		return PAYLOAD_REQUEST;
	return is_cut && span.end - span.start < MIN_TELLING_BYTES ? PAYLOAD_NONE : PAYLOAD_OTHER;
}

struct payload payload_of(const uint8_t *data, size_t captured_bytes, size_t full_bytes)
{
	struct span span = { (const char *)data, (const char *)data + captured_bytes };
	bool is_cut = captured_bytes < full_bytes;
	struct payload payload = { .requests = count_request_lines(span) };

	payload.kind = (uint8_t)kind_of(span, payload.requests, is_cut);
	if (payload.kind == PAYLOAD_REQUEST) {
		payload.requests = MAX(payload.requests, 1);
		payload.names_client = has_client_header(span);
		payload.is_head_cut = is_cut && !contains(span, "\r\n\r\n");
	}
	return payload;
}
