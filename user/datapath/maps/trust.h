// Carries known sources between the table of enforced budgets and that of those in a dry run.
#pragma once

#include "base/error.h"

// Adds the known sources of the table that is pinned as `name` to `map`. Does nothing if there is
// no such table, or it is of another size.
int trust_merge(const char *dir, const char *name, int map, struct error *error);
