// Whether a budget is contested, or flooded. While it is, reserve.h spends it on the lightest
// senders first; in calm times nothing is reserved.
#pragma once

#include "floods/demand.h"
#include "limits/table.h"

// Long enough that the lulls between pulses are not calm.
#define FLOOD_AFTERMATH_S 5
#define SOURCE_MEMORY_S 60
// By how much one rate's demand is higher where it falls as a sender's does, and not as a cohort's.
#define SENDER_MEMORY_LEVELS (2 * DOUBLING)
_Static_assert(SENDER_HALF_LIFE_MS == 4 * COHORT_HALF_LIFE_MS, "two doublings");

#define FEATURES_OF_WINDOWS (FEATURE_FIXED_WINDOW | FEATURE_SLIDING_WINDOW)

PLAN_TABLE(budgets, struct budget);
// For the keys of budgets that have `per`. A dry run has the second half.
ARRAY(key_contests, struct contest, 0);

static __always_inline struct budget *budget_at(__u32 number)
{
	return row_at(&budgets, number - 1);
}

// Returns null for a limit that is no budget.
static __always_inline struct budget *budget_of(const struct limit_plan *limit)
{
	return features_of(limit) & FEATURE_CONTEST ? budget_at(limit->contest) : NULL;
}

// Where the contest for a key would be. Its tag says whether it is.
static __always_inline struct contest *contest_place(struct budget *budget,
						     const struct limit_plan *limit, __u64 tag)
{
	if (likely(!limit->key_parts))
		return &budget->contest;
	return array_at(&key_contests,
			set_of_hash(tag, KEY_CONTESTS) + (limit->is_dry_run ? KEY_CONTESTS : 0));
}

static __always_inline __u64 contest_tag(const struct limit_plan *limit, __u64 tag)
{
	return limit->key_parts ? lasting_tag(tag) : 0;
}

static __always_inline bool is_due_for_renewal(__u64 until, __u64 now)
{
	__u64 second = settings.ticks_per_second;

	return until + second / 8 < now + second;
}

// The first eighth of a second of a flood.
static __always_inline bool contest_is_at_onset(const struct contest *contest, __u64 now)
{
	return contest->is_flood_new && !is_due_for_renewal(contest->flooded_until, now);
}

// These two note whether there is anyone to keep a reserve for. Each writes once a second, however
// many packets call it.
static __always_inline void contest_note_source(struct contest *contest, const struct rank *rank,
						__u64 now)
{
	__u64 until = now + SOURCE_MEMORY_S * settings.ticks_per_second;

	if (likely(contest->shared_until + settings.ticks_per_second >= until) ||
	    contest->last_source == rank->hash)
		return;
	contest->shared_until = contest->last_source ? until : 0;
	contest->last_source = rank->hash;
}

static __always_inline void budget_note_known(struct budget *budget, __u64 now)
{
	__u64 until = now + SOURCE_MEMORY_S * settings.ticks_per_second;

	if (likely(budget->known_seen_until + settings.ticks_per_second >= until))
		return;
	if (budget->known_seen_until <= now)
		budget->contest.reserving_from = now;
	budget->known_seen_until = until;
}

// A window's demand is not let far past its rate, so that a contest does not long outlast a flood.
static __always_inline __u32 most_window_level(const struct limit_plan *limit)
{
	return limit->full_level + SENDER_MEMORY_LEVELS + DOUBLING / 2;
}

// Makes it last for another second. A budget's own contest lasts as long as that of any of its
// keys.
static __always_inline void contest_renew(struct contest *contest, struct budget *budget,
					  const struct limit_plan *limit, const struct clock *clock,
					  bool is_flooded)
{
	__u64 now = clock->ticks, second = settings.ticks_per_second;
	__u64 calm_from = now + (is_flooded ? FLOOD_AFTERMATH_S : 1) * second;

	if (now >= contest->contested_until) {
		contest->reserving_from = now;
		contest->unranked_from = 0;
		contest->window_demand = clock->sender_levels + most_window_level(limit);
		if (!is_flooded)
			contest->sample_bits = 0;
	}
	contest->demand_fits = false;
	budget->contest.contested_until = contest->contested_until = now + second;
	budget->contested_until_ns = clock->coarse_ns + NS_PER_SECOND;
	if (contest->calm_from < calm_from)
		contest->calm_from = calm_from;
	if (budget->contest.calm_from < calm_from)
		budget->contest.calm_from = calm_from;
	if (!agent_if_alive(clock))
		budget->pattern_count = 0;
	if (!is_flooded)
		return;
	contest->is_flood_new = contest->flooded_until + FLOOD_AFTERMATH_S * second <= now;
	budget->contest.flooded_until = contest->flooded_until = now + second;
	budget->flooded_until_ns = clock->coarse_ns + NS_PER_SECOND;
}

// A bucket has filled, so refusals for the reserve's sake must not keep the contest going.
VERIFIED_ONCE int contest_note_full(const struct limit_plan *limit, __u64 tag)
{
	struct budget *budget = limit ? budget_of(limit) : NULL;
	struct contest *contest = budget ? contest_place(budget, limit, tag) : NULL;

	if (contest && !contest->demand_fits)
		contest->demand_fits = true;
	return 0;
}
