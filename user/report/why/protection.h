// Findings about a service's switch, and what the agent has decided of it.
#pragma once

#include "report/why/search.h"

// All that holds for a service's work, or for a route's with what it has from its service.
void protection_add_all(const struct search *search, const struct service *taker);
// Only what sets a route apart from its service.
void protection_add_own(const struct search *search, const struct service *route);
