// Gives the running programs other numbers for their limits, which spares an edit the verifier.
// The new generation has the same programs and maps as the old, and a record of those numbers.
#pragma once

#include "datapath/load/program.h"
#include "datapath/store/store.h"

// Waits until every packet that is inside a program has left it.
int await_packets_in_flight(struct error *error);

// Records the numbers in next/, for a plan of the running one's program_shape().
int retune_prepare(const struct store *store, const struct plan *plan, struct error *error);

// Puts the current generation's numbers in force, if it has a record of them, and carries the
// buckets over to them. It can be interrupted and done again.
int retune_apply(const struct store *store, struct error *error);
