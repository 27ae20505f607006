// The process that serves the metrics and the dashboard. It reads the state as `weir status` does,
// so no client can make the agent's loop wait, or use up its descriptors or memory.
#pragma once

#include "web/http_endpoint.h"

// Listens, and forks a supervisor of the server, which dies with this process. The caller then
// closes the endpoint, so that the port is theirs alone.
int web_start(struct http_endpoint *endpoint, struct error *error);
// Returns once the port is free. Does nothing if no server runs.
void web_stop(void);
