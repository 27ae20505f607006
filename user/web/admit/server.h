// Answers each asker with the programs' verdict. It decides nothing itself.
#pragma once

#include "web/http_endpoint.h"

// Serves on the endpoint's sockets until the process is killed. `reader` is the channel to
// generations_serve().
void admit_server_run(const struct http_endpoint *endpoint, int reader);
