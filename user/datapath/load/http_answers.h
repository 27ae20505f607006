// Renders the HTTP answers that refusals get.
#pragma once

#include "plan/plan.h"

// "Too Many Requests". It is empty for a status that has no common name.
const char *http_status_name(unsigned status);
// By a file's extension.
const char *http_media_type(const char *path);

// A fallback whose file can no longer be read, or has grown too long, becomes a plain 503.
void http_answer_render(const struct answer_plan *plan, struct http_answer *answer);
