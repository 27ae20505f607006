// The part of `status` that is about calls, breakers and shedding.
#pragma once

#include <stdio.h>

#include "report/status/agent_status.h"

// The most that a table lists.
enum { PRINTED_ROUTES = 20 };

void protection_print(const struct agent_status *status, FILE *out);
