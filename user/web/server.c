#include "web/server.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "report/status/metrics.h"
#include "web/clients.h"
#include "web/documents.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"
#define STYLE "text/css; charset=utf-8"

// The dashboard's files, which are part of the binary.
#define ASSETS(X) \
	X(index, "/", "index.html", "text/html; charset=utf-8") \
	X(icon, "/icon.svg", "icon.svg", "image/svg+xml") \
	X(style, "/dashboard.css", "dashboard.css", STYLE) \
	X(bans, "/bans.js", "bans.js", SCRIPT) \
	X(dashboard, "/dashboard.js", "dashboard.js", SCRIPT) \
	X(dom, "/dom.js", "dom.js", SCRIPT) \
	X(history, "/history.js", "history.js", SCRIPT) \
	X(panels, "/panels.js", "panels.js", SCRIPT) \
	X(server, "/server.js", "server.js", SCRIPT) \
	X(services, "/services.js", "services.js", SCRIPT) \
	X(widgets, "/widgets.js", "widgets.js", SCRIPT) \
	X(uplot_script, "/uplot.js", "uplot/uPlot.iife.min.js", SCRIPT) \
	X(uplot_style, "/uplot.css", "uplot/uPlot.min.css", STYLE)

#define EMBED(name, path, file, content_type) \
	__asm__(".pushsection .rodata\n" \
		"asset_" #name ": .incbin \"user/web/page/" file "\"\n" \
		"asset_" #name "_end:\n" \
		".popsection"); \
	extern const char asset_##name[], asset_##name##_end[];
#define DESCRIBE(name, path, file, content_type) \
	{ path, content_type, asset_##name, asset_##name##_end },

ASSETS(EMBED)

static const struct asset {
	const char *path;
	const char *content_type;
	const char *start;
	const char *end;
} assets[] = { ASSETS(DESCRIBE) };

struct server {
	const struct http_endpoint *endpoint;
	FILE *reader;
	// The last of each document, which clients share until it is stale.
	struct MHD_Response *responses[DOCUMENT_COUNT];
	struct document_header headers[DOCUMENT_COUNT];
};

static struct MHD_Response *new_response(const char *content_type, const char *body, size_t bytes,
					 enum MHD_ResponseMemoryMode mode)
{
	const char *const headers[][2] = {
		{ "Content-Type", content_type },
		{ "Content-Security-Policy",
		  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
		  "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors "
		  "'none'" },
		{ "Cross-Origin-Resource-Policy", "same-origin" },
		{ "X-Content-Type-Options", "nosniff" },
		{ "Cache-Control", "no-store" },
		{ "Allow", "GET, HEAD" },
	};
	struct MHD_Response *response =
		must_exist(MHD(create_response_from_buffer)(bytes, (void *)body, mode));

	for (size_t i = 0; i < ARRAY_LENGTH(headers); i++)
		MHD(add_response_header)(response, headers[i][0], headers[i][1]);
	return response;
}

// The library frees a response once it has been sent too.
static void release(struct MHD_Response **response)
{
	if (*response)
		MHD(destroy_response)(*response);
}

static enum MHD_Result decline(struct MHD_Connection *connection, unsigned status, const char *why)
{
	char *line = format_text("weir: %s\n", why);
	size_t bytes = strlen(line);
	CLEANUP(release)
	struct MHD_Response *response =
		new_response(PLAIN_TEXT, line, bytes, MHD_RESPMEM_MUST_FREE);

	if (status == MHD_HTTP_TOO_MANY_REQUESTS)
		MHD(add_response_header)(response, "Retry-After", "1");
	return clients_respond(connection, status, response, bytes);
}

static int parse_search(const char *text, struct document_request *request, struct error *error)
{
	if (!text_copy_trimmed(request->substring, sizeof(request->substring), text))
		return fail_invalid(error, "the search is longer than %d bytes; shorten it",
				    MAX_SEARCH_BYTES - 1);
	request->has_prefix = prefix_parse(request->substring, &request->prefix, error) == 0;
	return 0;
}

// `text` has the names of services, with commas between.
static int parse_services(const char *text, struct document_request *request, struct error *error)
{
	for (size_t i = 0, length; *text; text += length + (text[length] == ','), i++) {
		length = strcspn(text, ",");
		if (i == MAX_CHARTED_SERVICES)
			return fail_invalid(
				error, "that is more than %d services; ask for fewer at a time",
				MAX_CHARTED_SERVICES);
		if (length < SERIES_NAME_BYTES)
			memcpy(request->services[i], text, length);
	}
	return 0;
}

static const struct route {
	const char *path;
	const char *content_type;
	const char *parameter; // or null
	int (*parse)(const char *value, struct document_request *request, struct error *error);
} routes[DOCUMENT_COUNT] = {
	[DOCUMENT_METRICS] = { "/metrics", .content_type = METRICS_CONTENT_TYPE },
	[DOCUMENT_STATE] = { "/state.json", .content_type = "application/json" },
	[DOCUMENT_RULES] = { "/rules.yaml", .content_type = PLAIN_TEXT },
	[DOCUMENT_BANS] = { "/bans.json", "application/json", "search", parse_search },
	[DOCUMENT_HISTORY] = { "/history.json", "application/json", "services", parse_services },
};

static int parse_query(struct MHD_Connection *connection, struct document_request *request,
		       struct error *error)
{
	const char *name = routes[request->document].parameter, *value;

	if (!name || !MHD(lookup_connection_value_n)(connection, MHD_GET_ARGUMENT_KIND, name,
						     strlen(name), &value, NULL))
		return 0;
	return value ? routes[request->document].parse(value, request, error)
		     : fail_invalid(error, "the query cannot be read; write ?%s=TEXT", name);
}

// Returns the text, for the caller to free. Without its reader, the server ends.
static char *ask_reader(FILE *reader, const struct document_request *request,
			struct document_header *header)
{
	if (send(fileno(reader), request, sizeof(*request), 0) != sizeof(*request) ||
	    fread(header, sizeof(*header), 1, reader) != 1)
		_exit(EXIT_FAILURE);

	char *text = allocate_zeroed(1, header->bytes + 1);

	if (fread(text, 1, header->bytes, reader) != header->bytes)
		_exit(EXIT_FAILURE);
	return text;
}

static enum MHD_Result send_document(struct server *server, struct MHD_Connection *connection,
				     enum document document)
{
	struct document_request request = { .document = document };
	struct document_header *header = &server->headers[document];
	struct MHD_Response **response = &server->responses[document];
	struct error error;

	if (parse_query(connection, &request, &error))
		return decline(connection, MHD_HTTP_BAD_REQUEST, error.text);
	if (monotonic_ns() >= header->stale_ns) {
		AUTO_FREE char *text = ask_reader(server->reader, &request, header);

		if (header->outcome == DOCUMENT_RATIONED)
			return decline(connection, MHD_HTTP_TOO_MANY_REQUESTS, text);
		if (header->outcome == DOCUMENT_FAILED)
			return decline(connection, MHD_HTTP_SERVICE_UNAVAILABLE, text);
		release(response);
		*response = new_response(routes[document].content_type, text, header->bytes,
					 MHD_RESPMEM_MUST_COPY);
	}
	return clients_respond(connection, MHD_HTTP_OK, *response, header->bytes);
}

static enum MHD_Result send_asset(struct MHD_Connection *connection, const struct asset *asset)
{
	CLEANUP(release)
	struct MHD_Response *response =
		new_response(asset->content_type, asset->start, (size_t)(asset->end - asset->start),
			     MHD_RESPMEM_PERSISTENT);

	return clients_respond(connection, MHD_HTTP_OK, response, 0);
}

static const char *header_of(struct MHD_Connection *connection, const char *name)
{
	return MHD(lookup_connection_value)(connection, MHD_HEADER_KIND, name);
}

// It is called once the headers have come, and again once the whole request has. An answer to the
// first call would close the connection.
static enum MHD_Result
on_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
	   const char *version,
	   // NOLINTNEXTLINE(readability-non-const-parameter): the library's type
	   const char *body, size_t *body_bytes, void **was_called)
{
	struct server *server = context;
	const char *length = header_of(connection, "Content-Length");

	(void)version, (void)body, (void)body_bytes;
	if ((length && length[strspn(length, "0")]) || header_of(connection, "Transfer-Encoding"))
		return decline(connection, MHD_HTTP_CONTENT_TOO_LARGE,
			       "a request may have no body");
	if (!*was_called) {
		*was_called = server;
		return MHD_YES;
	}
	if (!http_endpoint_answers_to(server->endpoint, header_of(connection, "Host")))
		return decline(connection, MHD_HTTP_FORBIDDEN,
			       "the Host header is not a name of this agent; use its address, or "
			       "start it with --listen-name NAME");
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return decline(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
			       "nothing can be changed here; use GET");
	// A proxy may send the whole URL.
	if (text_starts_with(path, "http://"))
		path = strchrnul(path + strlen("http://"), '/');
	for (size_t i = 0; i < ARRAY_LENGTH(assets); i++)
		if (strcmp(assets[i].path, path) == 0)
			return send_asset(connection, &assets[i]);
	for (enum document document = 0; document < DOCUMENT_COUNT; document++)
		if (strcmp(routes[document].path, path) == 0)
			return send_document(server, connection, document);
	return decline(connection, MHD_HTTP_NOT_FOUND, "there is no such page; try / or /metrics");
}

void server_run(const struct http_endpoint *endpoint, int reader)
{
	struct server server = { endpoint, .reader = must_exist(fdopen(reader, "r")) };

	clients_serve(endpoint, on_request, &server);
}
