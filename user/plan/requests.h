// Compiles how a service's requests are read, and what those that are refused are answered.
#pragma once

#include "plan/limits.h"

// Returns the number of the service's struct protocol_plan, which still lacks its default service
// and its counters.
uint16_t plan_protocol(struct layout *layout, const struct service *service);

// Returns what struct refusal has for that answer. `body` may be null.
uint16_t plan_answer(struct plan *plan, unsigned status, const struct node *body);
