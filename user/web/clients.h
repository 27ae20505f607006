// Bounds what HTTP clients can hold: descriptors, memory and time. libevent 2.1 bounds none of them
// for a client that keeps sending. When room runs out, whoever has gone longest without finishing
// a request is dropped, so that slow clients cannot shut out a prompt one.
#pragma once

#include <event2/http.h>

#include "base/memory.h"

enum { MAX_REQUEST_BYTES = 16 << 10, MAX_CLIENTS = 64 };

struct client {
	struct bufferevent *stream;
	uint64_t active_ns;
	const void *body; // of its last answer, which other clients may share
	size_t body_bytes;
};

struct clients {
	struct client all[MAX_CLIENTS]; // the longest inactive first
	size_t count;
	VECTOR(struct evconnlistener *) listeners;
	struct event *sweep;
};

// Has `http` accept clients from these listening sockets.
void clients_accept(struct clients *clients, struct event_base *loop, struct evhttp *http,
		    const int *sockets, size_t socket_count);

// Sends the request's output, which refers to `body`.
void clients_answer(struct clients *clients, struct evhttp_request *request, int status,
		    const void *body, size_t bytes);
