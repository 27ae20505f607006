// Runs the web server in processes of its own, so that no client can make the agent's loop wait, or
// use up its descriptors or memory:
//
//   weir-web-keeper     the supervisor, which starts the other two again when either dies
//     weir-web          speaks HTTP, as a user who can open neither the pins nor the agent's files
//     weir-web-reader   makes documents for it, as the agent's user but with no capabilities
#pragma once

#include "web/http_endpoint.h"

// Listens, and forks the supervisor, which dies with this process. The caller then closes the
// endpoint, so that the port is theirs alone.
int web_start(struct http_endpoint *endpoint, struct error *error);
// Gives up those that only web_start() needs, whether or not it was called.
void web_drop_capabilities(void);
// Returns once the port is free. Does nothing if no server runs.
void web_stop(void);
