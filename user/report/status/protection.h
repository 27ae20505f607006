// The part of `status` that is about calls, breakers and shedding.
#pragma once

#include <stdio.h>

#include "report/status/agent_status.h"

void protection_print(const struct agent_status *status, FILE *out);
