// Lays out each service with its limits, its counters and what its refusals get.
#pragma once

#include "plan/plan.h"

void plan_services(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan);
