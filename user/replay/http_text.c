#include "replay/http_text.h"

#include <ctype.h>
#include <string.h>

enum { MAX_METHOD_BYTES = 16 };

bool span_starts_with(struct span span, const char *text)
{
	return (size_t)(span.end - span.start) >= strlen(text) &&
	       strncasecmp(span.start, text, strlen(text)) == 0;
}

bool span_skip_past(struct span *span, const char *text)
{
	const char *found =
		memmem(span->start, (size_t)(span->end - span->start), text, strlen(text));

	if (found)
		span->start = found + strlen(text);
	return found;
}

bool span_starts_request(struct span span)
{
	const char *method = span.start;

	while (span.start < span.end && span.start - method < MAX_METHOD_BYTES &&
	       isupper((unsigned char)*span.start))
		span.start++;
	return span.start > method &&
	       (span_starts_with(span, " /") || span_starts_with(span, " *") ||
		span_starts_with(span, " http"));
}
