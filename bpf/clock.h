// The two clocks. They do not share an origin, so a stored time belongs to one of them.
#pragma once

#include "maps.h"

#define NS_PER_SECOND 1000000000ULL

// The kernel inlines this to one load.
static __always_inline __u64 clock_ticks(void)
{
	return settings.simulated ? simulation.now_ns / settings.tick_ns : bpf_jiffies64();
}

static __always_inline __u64 clock_coarse_ns(void)
{
	return clock_ticks() * settings.tick_ns;
}

// Costs more than the rest of a packet's decision, so it is read at most once for each.
static __always_inline __u64 clock_precise_ns(struct packet *packet)
{
	if (!packet->precise_ns)
		packet->precise_ns = settings.simulated ? simulation.now_ns : bpf_ktime_get_ns();
	return packet->precise_ns;
}

static __always_inline __u64 clock_of_limit(const struct limit_plan *limit, struct packet *packet)
{
	__u64 steps = unlikely(limit->precise_clock) ? clock_precise_ns(packet) : clock_ticks();

	return steps * limit->units_per_clock_step;
}
