// Answers HTTP requests for the metrics and the dashboard.
#pragma once

#include "web/http_endpoint.h"

// Serves on the endpoint's sockets until the process is killed.
_Noreturn void server_run(const struct http_endpoint *endpoint);
