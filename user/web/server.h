// Answers HTTP requests for the metrics and the dashboard.
#pragma once

#include "web/http_endpoint.h"

// Serves on the endpoint's sockets until the process is killed. `reader` is the socket on which it
// asks for documents.
_Noreturn void server_run(const struct http_endpoint *endpoint, int reader);
