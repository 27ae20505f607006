// The controller: one event loop that follows whatever `weir up` has loaded. The programs rely on
// it only while its heartbeat lasts, so it can be killed at any moment.
#pragma once

#include "base/error.h"

// Returns when it is told to stop. `report_group` may also report outcomes, unless it is null.
int agent_run(const char *report_group, struct error *error);
