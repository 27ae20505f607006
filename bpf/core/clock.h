// The time at which a packet is decided. Reading the ticks is one load, and reading any other clock
// costs more than the rest of a decision. So each hook of each CPU keeps a struct clock, which it
// brings up to date once in a tick.
#pragma once

#include "core/environment.h"

#define NS_PER_SECOND 1000000000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_US 1000

// Two CPUs' coarse readings differ by up to a tick.
struct clock {
	__u64 jiffies; // the kernel's, when this was set; a simulation leaves it 0
	__u64 ticks;   // from an origin of their own
	__u64 tick_half_seconds;
	// CLOCK_MONOTONIC, at some moment of this tick.
	__u64 coarse_ns;
	__u32 coarse_ms;
	__u32 coarse_s;
	// The time, as the levels by which a demand has fallen.
	__u32 sender_levels;
	__u32 cohort_levels;
	__u64 precise_ns; // 0 until something asks for it
};

// The kernel's own coarse clock moves only after the ticks do, so in a flood it would be read a
// tick late.
VERIFIED_ONCE int clock_set(struct clock *clock)
{
	if (!clock)
		return 0;
	clock->ticks = env_ticks();
	clock->jiffies = env_has_jiffies() ? clock->ticks : 0;
	clock->tick_half_seconds = 2 * clock->ticks / settings.ticks_per_second;
	clock->coarse_ns = clock->precise_ns = env_now_ns();
	clock->coarse_ms = (__u32)(clock->coarse_ns / NS_PER_MS);
	clock->coarse_s = (__u32)(clock->coarse_ns / NS_PER_SECOND);

	__u64 tick_ms = clock->ticks * 1000 / settings.ticks_per_second;

	clock->sender_levels = (__u32)(tick_ms * DOUBLING / SENDER_HALF_LIFE_MS);
	clock->cohort_levels = (__u32)(tick_ms * DOUBLING / COHORT_HALF_LIFE_MS);
	return 0;
}

// For each packet.
static __always_inline void clock_start(struct clock *clock)
{
	clock->precise_ns = 0;
	if (unlikely(bpf_jiffies64() != READ_ONCE(clock->jiffies)))
		clock_set(clock);
}

static __always_inline __u64 clock_precise_ns(struct clock *clock)
{
	if (!clock->precise_ns)
		clock->precise_ns = env_now_ns();
	return clock->precise_ns;
}

// In the steps of the limit's clock, which are ticks or nanoseconds.
static __always_inline __u64 clock_steps(struct clock *clock, __u32 features)
{
	if (!(features & (FEATURE_PRECISE_CLOCK | FEATURE_COARSE_CLOCK)))
		return clock->ticks;
	if (features & FEATURE_PRECISE_CLOCK)
		return clock_precise_ns(clock);
	return env_has_jiffies() ? clock->coarse_ns : clock->ticks * settings.tick_ns;
}

// In the limit's units.
static __always_inline __u64 clock_of_limit(struct clock *clock, const struct limit_plan *limit,
					    __u32 features)
{
	return clock_steps(clock, features) * limit->units_per_clock_step;
}

// Returns null unless an agent is running.
static __always_inline struct agent_state *agent_if_alive(const struct clock *clock)
{
	struct agent_state *state = only_value(&agent);

	return state && state->heartbeat_ends_ns > clock->coarse_ns ? state : NULL;
}
