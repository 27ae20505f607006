// Reads the table of the heaviest sources.
#pragma once

#include "datapath/maps/state.h"
#include "plan/counters.h"
#include "weir/sources.h"

struct heavy_source {
	struct prefix prefix;
	uint32_t counter;
	uint64_t packets;
	double per_second;
	uint64_t seconds_ago;
};

NAMED_VECTOR(heavy_sources, struct heavy_source);

// Its prefix means nothing unless the tally is of a source.
struct heavy_source tally_read(const struct source_tally *tally, uint64_t now_ns);
// Returns false, and leaves `heir` alone, unless the tally is in use and `indexes` has its label.
bool tally_carry(struct source_tally tally, const struct packed *labels,
		 const struct hash_index *indexes, struct source_tally *heir);

// In no order. Lists none for a generation that was loaded without the table.
void sources_list(struct state state, uint64_t now_ns, struct heavy_sources *sources);

// Copies the tallies whose counters' labels are in both generations.
void sources_carry(struct state from, const struct packed *from_labels, struct state to,
		   const struct packed *to_labels);
