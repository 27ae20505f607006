// A trial: rules that are rolled back unless they are confirmed in time. It is a pin in the running
// generation, so it begins in the same step as the rules, and confirming needs no reload.
#pragma once

#include "base/json.h"
#include "datapath/store/store.h"

bool trial_is_under_way(const struct store *store);

// On CLOCK_MONOTONIC; 0 if there is no trial, or it cannot be read. It needs no lock.
uint64_t trial_ends_ns(void);
// Negative if there is no trial.
int64_t trial_seconds_left(const struct store *store);

// Each puts the generation in next/ on trial. The second does so only if the current one is.
int trial_begin(const struct store *store, uint64_t ends_ns, struct error *error);
int trial_carry(const struct store *store, struct error *error);

int trial_confirm(const struct store *store, struct error *error);
