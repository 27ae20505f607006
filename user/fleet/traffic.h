// How many packets a host passes and refuses each second, for its report to the fleet.
#pragma once

#include "datapath/maps/state.h"

struct traffic {
	int counters; // open if there are labels
	json_t *labels;
	uint64_t packets[KIND_COUNT]; // as last read
	uint64_t read_ns;
};

int traffic_follow(struct traffic *traffic, struct state state, json_t *labels,
		   struct error *error);
void traffic_close(struct traffic *traffic);

// Sets the report's "passed_per_second" and "refused_per_second", as they were since the last call.
void traffic_measure(struct traffic *traffic, uint64_t now_ns, json_t *report);
