// Whether a budget is contested, or flooded. While it is, reserve.h spends it on the lightest
// senders first; in calm times nothing is reserved.
#pragma once

#include "floods/demand.h"

// Long enough that the lulls between pulses are not calm.
#define FLOOD_AFTERMATH_S 5
#define VISITOR_MEMORY_S 60

ARRAY(budgets, struct budget, 0);
// For the keys of budgets that have `per`. A dry run has the second half.
ARRAY(key_contests, struct contest, 0);

static __always_inline struct budget *budget_at(__u32 number)
{
	return array_at(&budgets, number - 1);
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
	return limit->key_parts ? tag : 0;
}

static __always_inline bool is_due_for_renewal(__u64 until, __u64 now)
{
	__u64 second = settings.ticks_per_second;

	return until + second / 8 < now + second;
}

// Notes whether there is anyone to keep a reserve for. It writes once a second, however many
// packets call it.
static __always_inline void budget_note_visitor(struct budget *budget, const struct rank *rank,
						__u64 now)
{
	__u64 until = now + VISITOR_MEMORY_S * settings.ticks_per_second;
	__u64 renewed_by = until - settings.ticks_per_second;

	if (unlikely(budget->shared_until < renewed_by) && budget->last_source != rank->hash) {
		budget->shared_until = budget->last_source ? until : 0;
		budget->last_source = rank->hash;
	}
	if (rank->is_known && unlikely(budget->known_seen_until < renewed_by)) {
		if (budget->known_seen_until <= now)
			budget->contest.reserving_from = now;
		budget->known_seen_until = until;
	}
}

// Makes it last for another second. A budget's own contest lasts as long as that of any of its
// keys.
static __always_inline void contest_renew(struct contest *contest, struct budget *budget,
					  const struct clock *clock, bool is_flooded)
{
	__u64 now = clock->ticks, second = settings.ticks_per_second;
	__u64 calm_from = now + (is_flooded ? FLOOD_AFTERMATH_S : 1) * second;

	if (now >= contest->contested_until)
		contest->reserving_from = now;
	contest->has_filled = false;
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
	budget->contest.flooded_until = contest->flooded_until = now + second;
	budget->flooded_until_ns = clock->coarse_ns + NS_PER_SECOND;
}

// Demand is within the budget, so refusals for the reserve's sake must not keep the contest going.
VERIFIED_ONCE int contest_note_full(const struct limit_plan *limit, __u64 tag)
{
	struct budget *budget = limit ? budget_of(limit) : NULL;
	struct contest *contest = budget ? contest_place(budget, limit, tag) : NULL;

	if (contest && !contest->has_filled)
		contest->has_filled = true;
	return 0;
}
