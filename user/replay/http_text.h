// Spots the starts and ends of HTTP/1 heads in captured bytes. Only the programs parse them.
#pragma once

#include <stdbool.h>

struct span {
	const char *start;
	const char *end;
};

// In either case.
bool span_starts_with(struct span span, const char *text);
// Moves the span's start past the text, if it has it.
bool span_skip_past(struct span *span, const char *text);

static inline bool span_contains(struct span span, const char *text)
{
	return span_skip_past(&span, text);
}

#define HTTP_VERSION_START "HTTP/1."
#define HTTP_HEAD_END "\r\n\r\n"

// Whether it starts with a word in capitals, a space, and the start of a target.
bool span_starts_request(struct span span);
