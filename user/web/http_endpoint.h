// Where a server listens, and the names that it answers to.
#pragma once

#include "base/error.h"
#include "base/memory.h"

enum { MAX_HOST_BYTES = 256 };

struct http_endpoint {
	char host[MAX_HOST_BYTES]; // an address without brackets, or a name
	unsigned port;
	VECTOR(const char *) names; // borrowed
	VECTOR(int) sockets;
	bool awaits_address; // one of them is bound to an address that this machine lacks
};

// For messages.
struct endpoint_option {
	const char *name;
	const char *forms; // that it takes, and how to write them
};

// Reads PORT, HOST:PORT or [IPV6]:PORT into a zeroed endpoint.
int http_endpoint_parse(const struct endpoint_option *option, const char *text,
			struct http_endpoint *endpoint, struct error *error);
int http_endpoint_add_name(struct http_endpoint *endpoint, const char *name, struct error *error);

// Listens on each of the host's addresses, even one that this machine has yet to be given.
int http_endpoint_listen(struct http_endpoint *endpoint, struct error *error);
void http_endpoint_close(struct http_endpoint *endpoint);

// HOST:PORT as in a URL, for the caller to free.
char *http_endpoint_format(const struct http_endpoint *endpoint);

// Whether a request's Host header, which may be null, is an address, localhost or one of the
// endpoint's names. Any other name may be a stranger's, pointed here so that their page can read
// ours.
bool http_endpoint_answers_to(const struct http_endpoint *endpoint, const char *host_header);
