// A flooded budget refuses nearly all that it is offered, and gains nothing until the next tick. So
// once it has refused a packet, each CPU refuses all that rank no better, of any size, for the rest
// of the tick, without asking any of the group's limits.
#pragma once

#include "floods/offers.h"

// With these, a refusal says nothing of the next packet.
#define FEATURES_WITHOUT_CUTOFF (FEATURE_PRECISE_CLOCK | FEATURE_EXCEPTIONS)

static __always_inline __u16 *cutoff_level(struct cutoff *cutoff, const struct rank *rank)
{
	__u64 index = cohort_index(rank->cohort, rank->is_suspect);

	barrier_var(index);
	if (unlikely(index >= COHORT_DEMANDS))
		return NULL;
	barrier_var(index);
	return &cutoff->level[index];
}

VERIFIED_ONCE int cutoff_lower(struct workspace *work, const struct limit_plan *limit)
{
	if (!settings.trust_sets || !work || !limit)
		return 0;

	const struct rank *rank = &work->rank;
	struct cutoff *cutoff = rank->is_dry_run ? &work->cutoffs[1] : &work->cutoffs[0];
	__u32 index = work->first_limit_index + limit->place;
	__u64 tag = rank->contest_tag;

	if (cutoff->ticks != work->clock.ticks || cutoff->limit_index != index ||
	    cutoff->tag != tag) {
		cutoff->ticks = work->clock.ticks;
		cutoff->limit_index = index;
		cutoff->tag = tag;
		cutoff->sample_bits = rank->sample_bits;
		__builtin_memset(cutoff->level, 0xff, sizeof(cutoff->level));
	}

	__u16 *level = cutoff_level(cutoff, rank);

	if (level && *level > rank->sure_level)
		*level = rank->sure_level;
	cutoff->is_flooded = rank->is_flooded;
	return 0;
}

// An open connection's segment may yet turn out to be known, a fragment goes with its first, a
// proxy is not weighed, and a query may be ranked by its name.
static __always_inline bool cutoff_applies_to(const struct workspace *work)
{
	const struct packet *packet = &work->packet;

	return !rank_seeks_favour(&work->rank) && packet_is_new_work(packet) &&
	       !packet_is_fragment(packet) && !(packet->traits & TRAIT_FROM_PROXY);
}

// For a packet that the limit has refused.
static __always_inline void cutoff_note_refusal(struct workspace *work,
						const struct limit_plan *limit)
{
	if (unlikely(limit->contest) && work->rank.is_contested &&
	    !(limit->features & FEATURES_WITHOUT_CUTOFF) && cutoff_applies_to(work))
		cutoff_lower(work, limit);
}

// Returns the budget of the group that is sure to refuse the packet, which it ranks, or null.
static __always_inline const struct limit_plan *
cutoff_check(struct workspace *work, const struct limit_group *group, bool is_dry_run)
{
	struct cutoff *cutoff = &work->cutoffs[is_dry_run];
	struct rank *rank = &work->rank;

	if (cutoff->ticks != work->clock.ticks ||
	    cutoff->limit_index - work->first_limit_index >= group->count ||
	    unlikely(!cutoff_applies_to(work)))
		return NULL;

	const struct limit_plan *limit = limit_at(cutoff->limit_index);
	const struct budget *budget = likely(limit) ? budget_at(limit->contest) : NULL;

	if (unlikely(!budget || (work->packet.traits & limit->exempt_traits)) ||
	    packet_contest_tag(limit, &work->packet) != cutoff->tag)
		return NULL;

	__u64 level = rank_in_cohort(work, budget, limit, cutoff->sample_bits);
	const __u16 *refused_level = cutoff_level(cutoff, rank);

	// Whether a light known source is in a cohort depends on its network.
	if (unlikely(!refused_level || level < *refused_level || rank->cohort == COHORT_KNOWN))
		return NULL;
	rank->budget_findings = 0;
	rank->is_contested = true;
	rank->is_flooded = cutoff->is_flooded;
	rank->sample_bits = cutoff->sample_bits;
	return limit;
}
