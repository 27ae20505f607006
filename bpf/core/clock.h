// The clocks. Ticks have an origin of their own; the others are CLOCK_MONOTONIC.
#pragma once

#include "core/maps.h"

#define NS_PER_SECOND 1000000000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_US 1000

// The kernel inlines this to one load.
static __always_inline __u64 clock_ticks(void)
{
	return settings.simulated ? simulation.now_ns / settings.tick_ns : bpf_jiffies64();
}

// As of the last tick, on the precise clock's origin.
static __always_inline __u64 clock_coarse_ns(void)
{
	return settings.simulated ? simulation.now_ns : bpf_ktime_get_coarse_ns();
}

static __always_inline __u32 clock_seconds(void)
{
	return (__u32)(clock_coarse_ns() / NS_PER_SECOND);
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

// Returns null unless an agent is running.
static __always_inline struct agent_state *agent_if_alive(void)
{
	struct agent_state *state = array_at(&agent, 0);

	return state && state->lease_ends_ns > clock_coarse_ns() ? state : NULL;
}
