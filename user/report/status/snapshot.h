// One snapshot of the state. It is a JSON object, from which the text report is made too.
#pragma once

#include "datapath/maps/state.h"
#include "datapath/store/manifest.h"

// `counters` is the plan's labels (plan/counters.h), with their counts.
json_t *snapshot_of(const struct rules *rules, const struct packed *counters);

// Adds what lies in the programs' tables. A program's `manifest` has only "identities".
int snapshot_add_state(json_t *snapshot, struct state state, const struct manifest *manifest,
		       uint64_t now_ns, struct error *error);

// `paths` is the plan's contest_paths.
int snapshot_add_contests(json_t *snapshot, struct state state, const struct texts *paths,
			  uint64_t now_ns, struct error *error);

// `labels` are the counters'.
void snapshot_add_sources(json_t *snapshot, struct state state, const struct packed *labels,
			  uint64_t now_ns);

// Merges in what a supervisor says of calls, breakers and shedding. Takes null.
void snapshot_add_supervised(json_t *snapshot, const json_t *supervised);
