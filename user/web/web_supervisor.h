// The process between the agent and the server. It holds the sockets, gives up the agent's
// privileges, and starts the server again when it dies.
#pragma once

#include <signal.h>

#include "web/http_endpoint.h"

// On this it ends the server, and then itself. Block it before the fork, so that it is never
// missed.
#define WEB_SUPERVISOR_STOP_SIGNAL SIGUSR1

// For a child of `agent`, with which it dies.
_Noreturn void web_supervisor_run(const struct http_endpoint *endpoint, pid_t agent);
