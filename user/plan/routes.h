// Compiles a service's routes to the sets of patterns that bpf/requests/routes.h intersects.
#pragma once

#include "plan/plan.h"

// `number` is that of the protocol's plan, which this gives its patterns.
void plan_routes(struct plan *plan, const struct service *service, uint32_t number,
		 struct protocol_plan *protocol);
