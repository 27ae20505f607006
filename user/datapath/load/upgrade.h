// What only generations of earlier layouts need.
#pragma once

#include "base/json.h"
#include "datapath/load/program.h"
#include "datapath/store/store.h"
#include "plan/ops.h"

// Whether the current generation is of layout 3, and its writer was killed while it retuned. Its
// rows are not this weir's to write, so only a new generation puts those numbers in force.
bool upgrade_is_half_retuned(const struct store *store, uint64_t layout);

// Layouts 3 and 4 kept their bans by hand and their switches in the manifest's "overrides". Of two
// ops on the same prefix or service, the one that is listed later stands.
void upgrade_list_ops(const json_t *overrides, struct ops *ops);

// For new programs, once those of a layout without summaries have stopped. The two ran side by side
// for a moment, in which the old added records to sets that the new had summarised.
int upgrade_forget_summaries(const struct program *program, struct error *error);
