// Reads the table of the heaviest sources.
#pragma once

#include "datapath/maps/state.h"
#include "plan/counters.h"

struct heavy_source {
	struct prefix prefix;
	uint32_t counter;
	uint64_t packets;
	double per_second;
	uint64_t seconds_ago;
};

NAMED_VECTOR(heavy_sources, struct heavy_source);

// In no order. Lists none for a generation that was loaded without the table.
void sources_list(struct state state, uint64_t now_ns, struct heavy_sources *sources);

// Copies the tallies whose counters' labels are in both generations.
void sources_carry(struct state from, const struct packed *from_labels, struct state to,
		   const struct packed *to_labels);
