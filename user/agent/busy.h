// Answers the connections that `refuse: busy` diverts, with HTTP 429, 503 or the rule's status.
#pragma once

#include <event2/event.h>

#include "datapath/maps/agent_link.h"

// Listens on loopback, in each family that the host has. `link` must outlive the server. Returns
// null on failure.
struct busy_server *busy_start(struct event_base *loop, const struct agent_link *link,
			       struct error *error);
// Takes null.
void busy_stop(struct busy_server *server);

// 0 for a family that it does not listen in, or for a null server.
uint16_t busy_port(const struct busy_server *server, enum family family);

// `paths` is the plan's busy_bodies. A file that cannot be read is logged, and has the default
// body.
void busy_load_bodies(struct busy_server *server, const struct texts *paths);
