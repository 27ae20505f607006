// Compiles what refuses a service's work besides its limits.
#pragma once

#include "plan/draft.h"
#include "plan/limits.h"

// A ban by hand or a switch may come at any time, and finds its counter ready.
void add_manual_reasons(struct layout *layout, struct draft *draft);
// Its breaker and its shedding, for a service whose calls are observed.
void add_protection(struct layout *layout, struct draft *draft);
