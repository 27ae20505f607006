// Outcomes of calls over a sliding window, which moves on a twentieth at a time.
#pragma once

#include <stdint.h>

#include "weir/calls.h"

enum { WINDOW_SLICES = 20, LATENCY_BUCKETS = 16 };

// The upper bound of each bucket of the histogram but the last.
extern const uint64_t latency_bounds_ns[LATENCY_BUCKETS - 1];

struct tally {
	uint64_t calls;
	uint64_t errors;
	uint64_t slow;
};

struct latencies {
	uint64_t answers;
	uint64_t sum_ns;
	uint64_t buckets[LATENCY_BUCKETS];
};

// Which slice is the newest. A zeroed one is ready for use.
struct window_clock {
	uint64_t newest;
};

struct tally_window {
	struct window_clock clock;
	struct tally slices[WINDOW_SLICES];
	struct tally total;
};

struct latency_window {
	struct window_clock clock;
	struct latencies slices[WINDOW_SLICES];
};

void tally_add(struct tally *tally, const struct call_event *event);

// Each forgets what is older than `span_ns` first. `event` may be null.
void tally_window_add(struct tally_window *window, uint64_t span_ns, const struct call_event *event,
		      uint64_t now_ns);
void latency_window_add(struct latency_window *window, uint64_t span_ns,
			const struct call_event *event, uint64_t now_ns);

struct latencies latency_window_total(const struct latency_window *window);
