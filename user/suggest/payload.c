#include "suggest/payload.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/memory.h"
#include "replay/http_text.h"

enum { MIN_TELLING_BYTES = sizeof("OPTIONS /") - 1 };

// The first that fits wins.
static const struct {
	const char *text;
	enum payload_kind kind;
} openings[] = {
	{ "SSH-", PAYLOAD_SSH_GREETING },	 { "PROXY ", PAYLOAD_PROXY_HEADER },
	{ "\r\n\r\n", PAYLOAD_PROXY_HEADER },	 { "HTTP/1.1 101", PAYLOAD_UPGRADE },
	{ "HTTP/1.1 400", PAYLOAD_BAD_REQUEST }, { "HTTP/1.0 400", PAYLOAD_BAD_REQUEST },
	{ HTTP_VERSION_START, PAYLOAD_ANSWER },
};

static uint16_t count_request_lines(struct span span)
{
	uint16_t count = 0;

	while (count < UINT16_MAX && span_skip_past(&span, " " HTTP_VERSION_START))
		if (span.end - span.start > 1 && isspace((unsigned char)span.start[1]))
			count++;
	return count;
}

static bool has_client_header(struct span span)
{
	while (span_skip_past(&span, "\n") && !span_starts_with(span, "\r\n"))
		if (span_starts_with(span, "X-Forwarded-For:") ||
		    span_starts_with(span, "X-Real-IP:") || span_starts_with(span, "Forwarded:"))
			return true;
	return false;
}

static enum payload_kind kind_of(struct span span, bool has_request_line, bool is_cut)
{
	for (size_t i = 0; i < ARRAY_LENGTH(openings); i++)
		if (span_starts_with(span, openings[i].text))
			return openings[i].kind;
	// A first line that does not end here may yet end as a request's does.
	if (span_starts_request(span) && (has_request_line || !span_contains(span, "\n")))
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
		payload.is_head_cut = is_cut && !span_contains(span, HTTP_HEAD_END);
	}
	return payload;
}
