#include "datapath/load/http_answers.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"

const char *http_status_name(unsigned status)
{
	static const struct {
		unsigned status;
		const char *name;
	} names[] = {
		{ 200, "OK" },
		{ STATUS_MALFORMED, "Bad Request" },
		{ STATUS_DENIED, "Forbidden" },
		{ 404, "Not Found" },
		{ STATUS_TOO_MANY, "Too Many Requests" },
		{ STATUS_OVERSIZED, "Request Header Fields Too Large" },
		{ STATUS_UNAVAILABLE, "Service Unavailable" },
		{ STATUS_TIMED_OUT, "Gateway Timeout" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (names[i].status == status)
			return names[i].name;
	return "";
}

static const char *http_media_type(const char *path)
{
	static const char *const types[][2] = {
		{ ".html", "text/html; charset=utf-8" },
		{ ".htm", "text/html; charset=utf-8" },
		{ ".json", "application/json" },
		{ ".xml", "application/xml" },
	};
	const char *extension = strrchr(path, '.');

	for (size_t i = 0; extension && i < ARRAY_LENGTH(types); i++)
		if (strcasecmp(extension, types[i][0]) == 0)
			return types[i][1];
	return "text/plain; charset=utf-8";
}

struct http_body http_body_read(const char *path, size_t most_bytes, struct error *error)
{
	struct http_body body = { .type = http_media_type(path) };

	body.text = file_read(path, most_bytes, &body.bytes, error);
	return body;
}

struct http_body http_body_of_status(unsigned status)
{
	char *text = format_text("%u %s\n", status, http_status_name(status));

	return (struct http_body){ text, strlen(text), http_media_type("") };
}

unsigned http_status_without_fallback(unsigned status)
{
	return status < STATUS_MALFORMED ? STATUS_UNAVAILABLE : status;
}

void http_answer_render_head(unsigned status, const struct http_body *body,
			     struct http_answer *answer)
{
	int start_bytes = snprintf(answer->head, sizeof(answer->head),
				   "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
				   "Cache-Control: no-store\r\n",
				   status, http_status_name(status), body->type, body->bytes);

	answer->status = (uint16_t)status;
	answer->has_retry_after = status == STATUS_TOO_MANY || status == STATUS_UNAVAILABLE;
	answer->head_start_bytes = (uint16_t)start_bytes;

	int end_bytes =
		snprintf(answer->head + start_bytes, sizeof(answer->head) - (size_t)start_bytes,
			 "Connection: close%s", answer->has_retry_after ? "\r\nRetry-After: " : "");

	answer->head_bytes = (uint16_t)(start_bytes + end_bytes);
}

void http_answer_render(const struct answer_plan *plan, struct http_answer *answer)
{
	struct http_body body = { 0 };
	unsigned status = plan->status;

	if (plan->path)
		body = http_body_read(plan->path, MAX_FALLBACK_BYTES, &(struct error){ 0 });
	if (plan->path && !body.text)
		status = http_status_without_fallback(status);
	*answer = (struct http_answer){ .is_fallback = body.text != NULL };
	if (!body.text)
		body = http_body_of_status(status);
	answer->body_bytes = (uint16_t)body.bytes;
	memcpy(answer->body, body.text, body.bytes);
	http_answer_render_head(status, &body, answer);
	free(body.text);
}
