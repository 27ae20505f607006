// Looks for patterns in the samples of each contested budget, and writes them back. The programs
// drop them when the agent's lease ends.
#pragma once

#include "datapath/state.h"

#include "supervisor/supervisor.h"
#include "weir/floods.h"

struct flood_watch {
	struct mapping budgets;
	struct mapping samples;
	json_t *paths; // the plan's contest_paths

	uint64_t samples_read;
	VECTOR(struct flood *) floods; // those under way
};

// Takes a watch that is zeroed, or one that follows an earlier generation.
int flood_watch_follow(struct flood_watch *watch, struct state state, json_t *paths,
		       struct error *error);
void flood_watch_close(struct flood_watch *watch);

void flood_watch_tick(struct flood_watch *watch, uint64_t now_ns);
