// Lets the DNS queries for names in use go first in a contested budget. A flood can ask for those
// too, so each favour holds only while all that it covers would fit. Past that, names tell nothing,
// and reserve.h ranks by sender alone.
#pragma once

#include "floods/contest.h"
#include "floods/names.h"

// Three quarters of the budget, so that the favours which forgers can earn leave some for TCP.
#define DOUBTFUL_FAVOUR_LEVELS 13
// For names in use that happen to be asked for together.
#define FAVOUR_SPARE_QUERIES 8

// Each budget, or key of one, has the place of its hash. Those that share one lose their favours
// sooner.
ARRAY(favour_demands, struct favour_demands, 0);

// In ticks, by is_dry_run. Names are looked up only while some budget of queries is running low.
__u64 queries_strained_until[2];

static __always_inline bool queries_are_strained(const struct clock *clock, bool is_dry_run)
{
	return clock->ticks < READ_ONCE(queries_strained_until[is_dry_run]);
}

// For a budget that has been checked. It writes once a second.
static __always_inline void favours_note_check(const struct workspace *work,
					       const struct limit_plan *limit,
					       const struct charge *charge)
{
	if (!settings.ranks_names || !work->rank.name_standing ||
	    (!work->rank.is_contested && charge->used < limit->depth / 2))
		return;

	__u64 index = limit->is_dry_run;

	barrier_var(index);

	__u64 *place = &queries_strained_until[index & 1];
	__u64 until = work->clock.ticks + FLOOD_AFTERMATH_S * settings.ticks_per_second;

	if (*place < until)
		*place = until + settings.ticks_per_second;
}

// What a bucket keeps for the favours even in calm. Or a flood would empty it, and they would be
// refused until the contest had set something aside.
static __always_inline __u64 favours_least_reserve(const struct workspace *work,
						   const struct limit_plan *limit)
{
	if ((features_of(limit) & FEATURES_OF_WINDOWS) || !names_are_in_use(&work->clock))
		return 0;
	return least_of(FAVOUR_SPARE_QUERIES * limit->unit_cost + limit->units_per_clock_step,
			limit->known_reserve / 4);
}

static __always_inline bool rank_has_name(const struct rank *rank)
{
	return settings.ranks_names && rank->name_standing > NAME_UNRANKED;
}

static __always_inline bool rank_seeks_favour(const struct rank *rank)
{
	return settings.ranks_names && rank->name_standing > NAME_NEW;
}

static __always_inline enum favour favour_sought(const struct rank *rank)
{
	if (rank->name_standing != NAME_IN_USE)
		return FAVOUR_ASKED_AGAIN;
	return rank->is_known ? FAVOUR_KNOWN_IN_USE : FAVOUR_IN_USE;
}

static __always_inline struct favour_demands *favour_demands_of(const struct budget *budget,
								const struct contest *contest)
{
	return array_at(&favour_demands,
			set_of_hash(hash_mix(budget->name_hash ^ contest->tag), KEY_CONTESTS));
}

// Returns FAVOUR_COUNT for none.
static __always_inline enum favour favour_of(const struct workspace *work,
					     const struct budget *budget,
					     const struct contest *contest,
					     const struct limit_plan *limit)
{
	const struct favour_demands *offered =
		rank_seeks_favour(&work->rank) ? favour_demands_of(budget, contest) : NULL;
	__u64 favour = favour_sought(&work->rank);

	barrier_var(favour);
	if (!offered || favour >= FAVOUR_COUNT)
		return FAVOUR_COUNT;

	__u64 level = demand_level(offered->demand[favour], work->clock.cohort_levels);

	if (favour != FAVOUR_KNOWN_IN_USE)
		level += DOUBTFUL_FAVOUR_LEVELS;
	return level <= limit->full_level ? (enum favour)favour : FAVOUR_COUNT;
}
