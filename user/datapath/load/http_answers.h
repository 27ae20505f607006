// Renders the HTTP answers that refusals get.
#pragma once

#include "plan/plan.h"

// "Too Many Requests". It is empty for a status that has no common name.
const char *http_status_name(unsigned status);

// The caller frees its text.
struct http_body {
	char *text;
	size_t bytes;
	const char *type;
};

// Its text is null on failure.
struct http_body http_body_read(const char *path, size_t most_bytes, struct error *error);
struct http_body http_body_of_status(unsigned status);
// For a fallback whose file can no longer be read, or is too long. It is never a success.
unsigned http_status_without_fallback(unsigned status);

// Leaves the answer's own body as it is.
void http_answer_render_head(unsigned status, const struct http_body *body,
			     struct http_answer *answer);
void http_answer_render(const struct answer_plan *plan, struct http_answer *answer);
