// Looks for patterns in the samples of each contested budget, and writes them back. The programs
// drop them when the agent's heartbeat ends.
#pragma once

#include "datapath/maps/state.h"

#include "supervisor/supervisor.h"
#include "weir/floods.h"

struct pattern_finder {
	struct mapping budgets;
	struct mapping samples;
	size_t contest_count;

	uint64_t samples_read;
	VECTOR(struct flood *) floods; // those under way
};

// Takes a watch that is zeroed, or one that follows an earlier generation.
int pattern_finder_follow(struct pattern_finder *finder, struct state state, size_t contest_count,
			  struct error *error);
void pattern_finder_close(struct pattern_finder *finder);

void pattern_finder_tick(struct pattern_finder *finder, uint64_t now_ns);
