// The server's connections. libmicrohttpd bounds each one's memory, but when it is
// full it turns newcomers away. Here the client that has gone longest without a whole request is
// dropped instead, so that stalled clients cannot shut out a prompt one.
#pragma once

#include "web/http_endpoint.h"
#include "web/microhttpd.h"

// Accepts on the endpoint's sockets, and passes requests to `on_request`, for ever.
_Noreturn void clients_serve(const struct http_endpoint *endpoint,
			     MHD_AccessHandlerCallback on_request, void *context);

// Queues the response, whose body has that size. Drops the oldest of the clients that are not
// reading theirs, if those take too much memory.
enum MHD_Result clients_respond(struct MHD_Connection *connection, unsigned status,
				struct MHD_Response *response, size_t body_bytes);
