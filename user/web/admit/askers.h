// The askers' connections. None is timed out, since a proxy keeps its own for as long as it likes.
// When descriptors or memory run short, those that have gone longest without a whole request are
// dropped, so that stalled askers cannot shut out a prompt one.
//
// libmicrohttpd does not serve here: it clears a connection's whole buffer for each request, which
// costs more than a decision even if heads are held to 64 KiB.
#pragma once

#include <event2/event.h>

#include "web/admit/request.h"
#include "web/http_endpoint.h"
#include "weir/requests.h"

struct reply {
	struct buffer text;
	uint64_t wait_ns; // before it is sent
	bool keeps_alive;
};

struct exchange {
	struct span head; // whole, unless it has more than MAX_HEAD_BYTES
	const struct client_address *asker;
	struct reply *reply; // with no text or wait yet
};

// Makes the reply of each.
typedef void round_handler(void *context, const struct exchange *exchanges, size_t count);

// Call it while the process may still raise its limits.
void askers_prepare(void);
// Accepts on the endpoint's sockets, and runs the loop for ever.
void askers_serve(struct event_base *loop, const struct http_endpoint *endpoint,
		  round_handler *on_round, void *context);
