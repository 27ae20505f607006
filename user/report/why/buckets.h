// Findings about limits: how each bucket in question stands.
#pragma once

#include "report/why/search.h"

// The programs may be of a layout with other rows than the plan's, so limits are known by the
// labels of their counters.
int buckets_add(const struct search *search, const struct service *service, bool are_of_requests,
		struct error *error);
