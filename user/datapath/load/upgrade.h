// The rows of a generation of layout 3 are not this weir's to write, so it cannot finish a retuning
// that the earlier weir began. Only a new generation puts those numbers in force.
#pragma once

#include "datapath/store/store.h"

// Whether the current generation, whose manifest this is, is left so by a writer that was killed.
bool upgrade_is_half_retuned(const struct store *store, const json_t *manifest);
