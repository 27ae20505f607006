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
		{ 504, "Gateway Timeout" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (names[i].status == status)
			return names[i].name;
	return "";
}

const char *http_media_type(const char *path)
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

void http_answer_render(const struct answer_plan *plan, struct http_answer *answer)
{
	struct error ignored;
	size_t bytes = 0;
	AUTO_FREE char *body =
		plan->path ? file_read(plan->path, MAX_FALLBACK_BYTES, &bytes, &ignored) : NULL;
	unsigned status = plan->path && !body ? STATUS_UNAVAILABLE : plan->status;
	const char *type = http_media_type(body ? plan->path : "");

	if (!body) {
		body = format_text("%u %s\n", status, http_status_name(status));
		bytes = strlen(body);
	}
	*answer = (struct http_answer){
		.body_bytes = (uint16_t)bytes,
		.has_retry_after = status == STATUS_TOO_MANY || status == STATUS_UNAVAILABLE,
	};
	memcpy(answer->body, body, bytes);
	answer->head_bytes =
		(uint16_t)snprintf(answer->head, sizeof(answer->head),
				   "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
				   "Cache-Control: no-store\r\nConnection: close%s",
				   status, http_status_name(status), type, bytes,
				   answer->has_retry_after ? "\r\nRetry-After: " : "");
}
