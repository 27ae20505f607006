// Starts the server that answers whether to admit a request, under a supervisor (web/supervisor.h).
#pragma once

#include "base/error.h"

// `place` is a socket's path, a port or ADDRESS:PORT. Unless `group` is null, it may use that
// socket.
int admit_start(const char *place, const char *group, struct error *error);
// Removes the socket's path, if admit_start() has made one.
void admit_tidy(void);
