// Connects to a fleet's Redis: looks its name up, and tries each address, with TLS if the rule
// asks.
#pragma once

#include <event2/bufferevent.h>

#include "rules/rules.h"

// Takes over the stream. If that is null, `why` says what went wrong. Reading is for the handler to
// enable: a server may speak first, and libevent would call nobody for what it had read before.
typedef void dial_handler(void *context, struct bufferevent *stream, const char *why);

// The rule must outlive the dialer.
struct dialer *dialer_open(struct event_base *loop, const struct fleet_rule *fleet,
			   dial_handler *handler, void *context);
void dialer_close(struct dialer *dialer);

// The handler is called once, from the loop.
void dialer_dial(struct dialer *dialer);

// Call it first in the event callback of a stream that has failed. Returns true if TLS was the
// cause.
bool dialer_explain_loss(struct dialer *dialer, struct bufferevent *stream, short what,
			 struct error *error);

// Returns the server's addresses as text, as its name was last looked up.
struct texts dialer_addresses(const struct dialer *dialer, struct arena *arena);
