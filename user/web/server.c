#include "web/server.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <string.h>
#include <unistd.h>

#include "report/status/metrics.h"
#include "web/assets.h"
#include "web/clients.h"
#include "web/documents.h"
#include "web/queries.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

enum { STATUS_FORBIDDEN = 403, STATUS_TOO_MANY_REQUESTS = 429 };

struct server {
	const struct http_endpoint *endpoint;
	struct clients clients;
	struct reading reading;
	struct queries queries;
};

static const struct route {
	const char *path;
	const char *content_type;
} routes[DOCUMENT_COUNT] = {
	[DOCUMENT_METRICS] = { "/metrics", METRICS_CONTENT_TYPE },
	[DOCUMENT_STATE] = { "/state.json", "application/json" },
	[DOCUMENT_RULES] = { "/rules.yaml", PLAIN_TEXT },
};

static const char *const query_paths[QUERY_COUNT] = {
	[QUERY_BANS] = "/bans.json",
	[QUERY_HISTORY] = "/history.json",
};

static const char *const common_headers[][2] = {
	{ "Content-Security-Policy",
	  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
	  "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" },
	{ "Cross-Origin-Resource-Policy", "same-origin" },
	{ "X-Content-Type-Options", "nosniff" },
	{ "Cache-Control", "no-store" },
	{ "Allow", "GET, HEAD" },
};

static void release(const void *body, size_t bytes, void *owner)
{
	(void)body, (void)bytes;
	json_decref(owner);
}

// The body is not copied. It is static, or else belongs to `owner`, which is kept until it is sent.
static void answer(struct server *server, struct evhttp_request *request, int status,
		   const char *content_type, const char *body, size_t bytes, json_t *owner)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	for (size_t i = 0; i < ARRAY_LENGTH(common_headers); i++)
		evhttp_add_header(headers, common_headers[i][0], common_headers[i][1]);
	evhttp_add_header(headers, "Content-Type", content_type);
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add_reference(evhttp_request_get_output_buffer(request), body, bytes,
				       release, json_incref(owner));
	clients_answer(&server->clients, request, status, body, bytes);
}

static void answer_text(struct server *server, struct evhttp_request *request, int status,
			const char *content_type, json_t *text)
{
	answer(server, request, status, content_type, json_string_value(text),
	       json_string_length(text), text);
}

static void decline(struct server *server, struct evhttp_request *request, int status,
		    const char *why)
{
	AUTO_FREE char *line = format_text("weir: %s\n", why);
	json_auto_t *text = must_exist(json_string_nocheck(line));

	answer_text(server, request, status, PLAIN_TEXT, text);
}

static void answer_query(struct server *server, struct evhttp_request *request, enum query query)
{
	const char *parameters = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	struct error error;

	if (queries_must_wait(&server->queries, query)) {
		evhttp_add_header(evhttp_request_get_output_headers(request), "Retry-After", "1");
		decline(server, request, STATUS_TOO_MANY_REQUESTS,
			"this has been asked for too often; try again in a second");
		return;
	}

	json_auto_t *text = queries_answer(&server->queries, query, parameters, &error);

	if (text)
		answer_text(server, request, HTTP_OK, "application/json", text);
	else
		decline(server, request, error.invalid_input ? HTTP_BADREQUEST : HTTP_SERVUNAVAIL,
			error.text);
}

static void answer_path(struct server *server, struct evhttp_request *request, const char *path)
{
	const struct asset *asset = asset_at(path);
	struct error error;

	if (asset) {
		answer(server, request, HTTP_OK, asset->content_type, asset->start,
		       (size_t)(asset->end - asset->start), NULL);
		return;
	}
	for (enum document document = 0; document < DOCUMENT_COUNT; document++) {
		if (strcmp(routes[document].path, path) != 0)
			continue;

		json_t *text = reading_document(&server->reading, document, &error);

		if (text)
			answer_text(server, request, HTTP_OK, routes[document].content_type, text);
		else
			decline(server, request, HTTP_SERVUNAVAIL, error.text);
		return;
	}
	for (enum query query = 0; query < QUERY_COUNT; query++) {
		if (strcmp(query_paths[query], path) == 0) {
			answer_query(server, request, query);
			return;
		}
	}
	decline(server, request, HTTP_NOTFOUND, "there is no such page; try / or /metrics");
}

static void on_request(struct evhttp_request *request, void *context)
{
	struct server *server = context;
	const char *host = evhttp_find_header(evhttp_request_get_input_headers(request), "Host");
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

	if (!http_endpoint_answers_to(server->endpoint, host))
		decline(server, request, STATUS_FORBIDDEN,
			"the Host header is not a name of this agent; use its address, or start it "
			"with --listen-name NAME");
	else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)))
		decline(server, request, HTTP_BADMETHOD, "nothing can be changed here; use GET");
	else
		answer_path(server, request, path ? path : "");
}

void server_run(const struct http_endpoint *endpoint)
{
	struct server server = { .endpoint = endpoint };
	struct event_base *loop = must_exist(event_base_new());
	struct evhttp *http = must_exist(evhttp_new(loop));

	reading_open(&server.reading);
	evhttp_set_gencb(http, on_request, &server);
	clients_accept(&server.clients, loop, http, endpoint->sockets.items,
		       endpoint->sockets.count);
	event_base_dispatch(loop);
	_exit(EXIT_FAILURE);
}
