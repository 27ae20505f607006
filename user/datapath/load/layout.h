// The versions of the pinned state, and whether a table that another weir pinned can be used.
#pragma once

#include "datapath/maps/map_io.h"

// Raise the first whenever the meaning of anything pinned changes.
enum { LAYOUT_VERSION = 8, OLDEST_LAYOUT = 3 };

// A table whose values one generation takes from another.
struct carried_table {
	const char *name;
	uint32_t layout; // in which it first came, or its value last changed
};

// `pinned` is the form that a generation of `running_layout` has it in, or null if that has no such
// table.
int layout_check_table(const struct carried_table *table, const struct map_form *wanted,
		       const struct map_form *pinned, uint64_t running_layout, struct error *error);
