// The DNS servers that this host is set to ask.
#pragma once

#include "rules/prefix_set.h"

// Appends their addresses, in the order of their files.
void resolvers_list(struct prefix_set *addresses);
