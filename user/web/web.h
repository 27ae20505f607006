// Starts the server of the metrics and the dashboard, under a supervisor (web/supervisor.h).
#pragma once

#include "web/http_endpoint.h"

extern const struct endpoint_option listen_option;

// The caller then closes the endpoint.
int web_start(struct http_endpoint *endpoint, struct error *error);
