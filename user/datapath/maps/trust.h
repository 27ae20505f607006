// Carries known sources between the table of enforced budgets and that of those in a dry run.
#pragma once

#include "datapath/maps/map_table.h"

// Adds the known sources of the table `source`, as pinned in `dir`, to `map`. Does nothing if there
// is no such table, or it is of another size.
int trust_merge(const char *dir, enum weir_map source, int map, struct error *error);
