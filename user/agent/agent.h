// The controller: one event loop that follows whatever `weir up` has loaded. The programs rely on
// it only under a lease, so it can be killed at any moment.
#pragma once

#include "base/error.h"

#define DEFAULT_RUN_FOLDER "/run/weir"

// Returns when it is told to stop.
int agent_run(struct error *error);
