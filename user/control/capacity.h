// How many calls in flight a service has shown that it can carry: its best throughput times its
// least latency, as in BBR and Sentinel.
#pragma once

#include <stdint.h>

enum { CAPACITY_MEMORY_S = 60 };

// Ready for use when zeroed.
struct capacity {
	uint64_t newest_s;
	struct capacity_second {
		uint64_t answers;
		uint64_t least_latency_ns; // the least mean of any step; 0 without answers
	} seconds[CAPACITY_MEMORY_S];
};

void capacity_note(struct capacity *capacity, uint64_t answers, uint64_t latency_sum_ns,
		   uint64_t now_ns);
double capacity_in_flight(const struct capacity *capacity);
