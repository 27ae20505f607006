// Spends a contested budget on the lightest senders first. Each packet gets a penalty, which rises
// with what its source and its network have lately offered, and may draw on the budget only if it
// leaves a reserve in proportion. What the bucket holds thus settles at the penalty of the heaviest
// sender that it can still serve, and the budget never admits more than its limit.
//
// Forged sources each look light. So senders that look alike are also weighed together, as a
// cohort, and a cohort that would fill the budget by itself goes behind all others.
#pragma once

#include "floods/favours.h"
#include "floods/retries.h"

// A stranger weighs as much as a known source that sends eight times as much.
#define STRANGER_PENALTY (3 * DOUBLING)
// Eight packets in the last few seconds.
#define HEAVY_LEVEL (3 * DOUBLING)
// A network weighs as much as one source that sends this much less.
#define NETWORK_ALLOWANCE (4 * DOUBLING)
#define PROVIDER_ALLOWANCE (6 * DOUBLING)
// From a quarter of its room to all of it, more and more of a cohort's packets go behind.
#define COHORT_RAMP (2 * DOUBLING)
// A suspect's cohort goes behind another that is too large.
#define SUSPECT_PENALTY (5 * DOUBLING)
// At a million refusals a second, the retry table forgets in about one, and is not used.
#define SWAMPED_SAMPLE_BITS 5

enum sender { SENDER_SOURCE, SENDER_NETWORK, SENDER_PROVIDER };

// Each budget weighs a sender by itself. A network is a /24 or a /48, and a provider a /16 or a
// /32.
static __always_inline __u64 sender_hash(const struct workspace *work, const struct budget *budget,
					 enum sender sender)
{
	const __u64 *field = work->packet.field;
	bool is_translated = rank_is_translated(&work->rank);
	__u64 address = is_translated ? field[FIELD_SOURCE_LOW] << 32 : field[FIELD_SOURCE_HIGH];
	__u64 bits = (sender == SENDER_NETWORK ? 24ULL : 16ULL)
		     << (is_translated ? FAMILY_V4 : field[FIELD_FAMILY] & 1);
	__u64 key = sender == SENDER_SOURCE
			    ? work->rank.hash
			    : hash_mix((address >> (64 - bits) << 8 | bits) ^ settings.trust_salt);
	// What is forged in a source's name over UDP does not weigh on its requests over TCP.
	bool is_apart = settings.ranks_names && work->packet.transport == TRANSPORT_REQUEST;
	__u64 hash = (key ^ budget->name_hash ^ is_apart) * GOLDEN_RATIO;

	return hash ^ hash >> 32;
}

static __always_inline __u64 excess_of(__u64 level, __u64 allowance)
{
	return (level - allowance) & negative_mask(allowance - level);
}

static __always_inline __u64 sender_level(const struct workspace *work, const struct budget *budget,
					  const struct limit_plan *limit, enum sender sender)
{
	return excess_of(demands_find(work, sender_hash(work, budget, sender)),
			 limit->packet_level);
}

// A stranger's address may be forged, and so acts in no network's name. Within one network's
// bucket, all senders have the same.
static __always_inline bool weighs_networks(const struct rank *rank, const struct limit_plan *limit)
{
	return rank->is_known && !(limit->key_parts & KEY_SOURCE);
}

// It counts half, so that the light still go first within a heavy network.
static __always_inline __u64 network_penalty(const struct workspace *work,
					     const struct budget *budget,
					     const struct limit_plan *limit, __u64 source_level)
{
	__u64 network = excess_of(sender_level(work, budget, limit, SENDER_NETWORK),
				  source_level + NETWORK_ALLOWANCE);
	__u64 provider = excess_of(sender_level(work, budget, limit, SENDER_PROVIDER),
				   source_level + PROVIDER_ALLOWANCE);

	return (network + excess_of(provider, network)) / 2;
}

static __always_inline bool budget_suspects(const struct budget *budget, struct source source)
{
	for (__u64 i = 0; i < MAX_PATTERNS && i < budget->pattern_count; i++)
		if (pattern_fits(&budget->patterns[i], source))
			return true;
	return false;
}

// Gives the packet its cohort and its tier, and returns the level of its source's demand.
static __always_inline __u64 rank_in_cohort(struct workspace *work, const struct budget *budget,
					    const struct limit_plan *limit, __u32 sample_bits)
{
	struct rank *rank = &work->rank;
	__u64 level = sender_level(work, budget, limit, SENDER_SOURCE), tier = TIER_STRANGER;
	enum cohort cohort = level >= HEAVY_LEVEL ? COHORT_HEAVY : COHORT_FIRST_TIME;

	if (rank->is_known) {
		cohort = level >= HEAVY_LEVEL ? COHORT_STEADY : COHORT_KNOWN;
		tier = TIER_KNOWN;
	} else if (!packet_is_new_work(&work->packet)) {
		// A real client's segments are of open connections, and none is a first try or a
		// retry.
		cohort = COHORT_HEAVY;
	} else if (level < HEAVY_LEVEL && sample_bits < SWAMPED_SAMPLE_BITS) {
		cohort = retries_rank(work);
		tier += cohort_is_of_retries(cohort);
	}
	rank->cohort = (__u8)cohort;
	rank->is_suspect = false;
	if (budget->pattern_count && cohort != COHORT_STEADY &&
	    budget_suspects(budget, source_of(&work->packet))) {
		rank->is_suspect = true;
		tier -= rank->is_known ? 0 : TIER_STRANGER - TIER_SUSPECT;
	}
	rank->tier_counter = limit->first_tier_counter + 2 * (__u32)tier;
	return level;
}

static __always_inline __u32 *cohort_demand(struct contest *contest, bool is_suspect, __u64 cohort)
{
	__u64 index = cohort_index(cohort, is_suspect);

	barrier_var(index);
	if (index >= COHORT_DEMANDS)
		return NULL;
	barrier_var(index);
	return &contest->cohort_demand[index];
}

static __always_inline __u64 cohort_level(const struct workspace *work, struct contest *contest,
					  bool is_suspect, __u64 cohort)
{
	const __u32 *demand = cohort_demand(contest, is_suspect, cohort);

	return demand ? demand_level(*demand, work->clock.cohort_levels) : 0;
}

// The level at which the packet's cohort fills its room. For strangers that is what steady clients
// leave of the budget, and at least a quarter. For the known it is twice the budget, and so it is
// for all once steady clients want more than the budget themselves.
static __always_inline __u64 cohort_room(const struct workspace *work, struct contest *contest,
					 const struct limit_plan *limit)
{
	__u64 steady = cohort_level(work, contest, false, COHORT_STEADY);
	__u64 spare = excess_of(limit->full_level + DOUBLING / 4, steady);

	if (work->rank.is_known || !spare)
		return limit->full_level + DOUBLING;
	// Near enough the logarithm of one less their share.
	return limit->full_level - least_of(DOUBLING * DOUBLING / spare, 2 * DOUBLING);
}

// By how much the packet's cohort is too large, or 0. Cohorts that
// would each fill the budget are all alike, and so share it as they would a plain one.
static __always_inline __u64 cohort_penalty(struct workspace *work, struct contest *contest,
					    const struct limit_plan *limit)
{
	struct rank *rank = &work->rank;

	if (rank->cohort == COHORT_STEADY)
		return 0;

	__u64 level = cohort_level(work, contest, rank->is_suspect, rank->cohort) + COHORT_RAMP;
	__u64 excess = excess_of(level, cohort_room(work, contest, limit));

	// An eighth of the budget is never too large, and for the known all of it is not.
	if (level + DOUBLING <= limit->full_level + (rank->is_known ? 3 * DOUBLING : 0))
		return 0;
	if (excess >= COHORT_RAMP)
		return COHORT_RAMP;
	return excess > rank_roll(work, DICE_COHORT) % COHORT_RAMP ? excess : 0;
}

// As much of a reserve as there has been time to set aside.
static __always_inline __u64 reserve_so_far(const struct budget *budget,
					    const struct contest *contest,
					    const struct limit_plan *limit, __u64 now)
{
	__u64 ticks = branchless_least(excess_of(now, contest->reserving_from),
				       excess_of(now, budget->contest.reserving_from));

	if (likely(ticks >= limit->reserve_growth_ticks))
		return limit->known_reserve;
	return ticks * settings.tick_ns * limit->units_per_ns / RESERVE_GROWTH_DIVISOR;
}

static __always_inline __u64 reserve_of_penalty(const struct limit_plan *limit, __u64 penalty)
{
	return least_of(penalty * limit->penalty_reserve >> PENALTY_RESERVE_BITS,
			limit->known_reserve);
}

// Of the strangers that keep sending, all together, or 0 if they would fill the budget.
static __always_inline __u64 heavy_strangers_level(const struct workspace *work,
						   struct contest *contest,
						   const struct limit_plan *limit, bool is_suspect)
{
	__u64 level = cohort_level(work, contest, is_suspect, COHORT_HEAVY);

	return excess_of(level, limit->packet_level) & negative_mask(level - limit->full_level);
}

// What a cohort that is too large must leave besides its penalty's reserve, to be behind all the
// rest.
static __always_inline __u64 reserve_for_the_rest(const struct workspace *work,
						  const struct budget *budget,
						  struct contest *contest,
						  const struct limit_plan *limit)
{
	__u64 now = work->clock.ticks;

	// The known may come in bursts, and so get much more than any penalty.
	if (now < budget->known_seen_until)
		return least_of(reserve_of_penalty(limit, PENALTY_RANGE) +
					reserve_so_far(budget, contest, limit, now),
				limit->known_reserve);
	if (work->rank.cohort == COHORT_HEAVY)
		return 0;

	__u64 level = heavy_strangers_level(work, contest, limit, false);

	level += excess_of(heavy_strangers_level(work, contest, limit, true), level);
	return reserve_of_penalty(limit, level);
}

// One packet is of no use to a datagram in fragments, or to a connection that cannot be shown to be
// open.
static __always_inline bool may_go_unranked(const struct workspace *work)
{
	return !(work->packet.traits & TRAIT_LATER_FRAGMENT) &&
	       (work->rank.is_known || packet_is_new_work(&work->packet));
}

static __always_inline bool goes_unranked(const struct workspace *work,
					  const struct contest *contest)
{
	return contest->unranked_from <= work->clock.ticks << UNRANKED_TICK_BITS &&
	       may_go_unranked(work);
}

// For a packet whose cohort is not too large.
static __always_inline __u64 reserve_by_weight(const struct workspace *work,
					       const struct budget *budget,
					       const struct contest *contest,
					       const struct limit_plan *limit, __u64 penalty)
{
	__u64 now = work->clock.ticks;

	// A contest starts with an empty bucket, and with no demands. The known wait for neither.
	if (work->rank.is_known)
		return least_of(reserve_of_penalty(limit, penalty),
				reserve_so_far(budget, contest, limit,
					       now - settings.ticks_per_second / 2));
	// A new flood has not yet gone behind, and would shut out any stranger that is heavier.
	return reserve_of_penalty(limit, STRANGER_PENALTY +
						 (contest_is_at_onset(contest, now) ? 0 : penalty));
}

// For a packet whose cohort is too large by `excess`. There one packet is no better a sign than a
// few.
static __always_inline __u64 penalty_in_crowd(const struct rank *rank, __u64 penalty, __u64 excess)
{
	return excess_of(penalty, HEAVY_LEVEL) + 2 * excess +
	       (rank->is_known ? 0 : STRANGER_PENALTY) + (rank->is_suspect ? SUSPECT_PENALTY : 0);
}

// For a packet of a contested budget, with the key's contest.
static __always_inline __u64 contest_rank(struct workspace *work, const struct budget *budget,
					  struct contest *contest, const struct limit_plan *limit)
{
	struct rank *rank = &work->rank;
	__u64 now = work->clock.ticks;
	__u64 penalty = rank_in_cohort(work, budget, limit, contest->sample_bits);

	if (weighs_networks(rank, limit)) {
		penalty += network_penalty(work, budget, limit, penalty);
		if (penalty >= HEAVY_LEVEL) {
			rank->cohort = COHORT_STEADY;
			rank->is_suspect = false;
		}
	}
	rank->sure_level = (__u16)penalty;
	rank->is_contested = true;
	rank->is_flooded = now < contest->flooded_until;
	rank->sample_bits = contest->sample_bits;
	rank->renews = is_due_for_renewal(contest->contested_until, now) && !contest->demand_fits;
	// A proxy speaks for everyone behind it, so its weight says nothing. One address may be two
	// senders of queries.
	if ((contest->shared_until <= now && !rank_has_name(rank)) ||
	    (work->packet.traits & TRAIT_FROM_PROXY) || goes_unranked(work, contest))
		return 0;

	__u64 excess = cohort_penalty(work, contest, limit);

	if (!excess)
		return reserve_by_weight(work, budget, contest, limit, penalty);
	if (excess < COHORT_RAMP)
		rank->sure_level = (__u16)~0U;
	return reserve_of_penalty(limit, penalty_in_crowd(rank, penalty, excess)) +
	       reserve_for_the_rest(work, budget, contest, limit);
}

// Puts a DNS query's name ahead of its sender, for whom it would leave `reserve`. The favours have
// the last quarter of the bucket to themselves.
static __always_inline __u64 reserve_by_name(const struct workspace *work,
					     const struct budget *budget,
					     const struct contest *contest,
					     const struct limit_plan *limit, __u64 reserve)
{
	__u64 for_favours = reserve_so_far(budget, contest, limit, work->clock.ticks) / 2;
	enum favour favour = favour_of(work, budget, contest, limit);

	if (goes_unranked(work, contest))
		return 0;
	for_favours += excess_of(favours_least_reserve(work, limit), for_favours);
	return favour < FAVOUR_COUNT ? for_favours * favour / FAVOUR_COUNT
				     : for_favours + reserve - reserve / 4;
}

// For a budget that is not calm.
VERIFIED_ONCE __u64 contest_reserve(struct workspace *work, struct budget *budget,
				    const struct limit_plan *limit, __u64 tag)
{
	struct contest *contest =
		settings.trust_sets && budget && limit ? contest_place(budget, limit, tag) : NULL;

	if (!work || !contest || contest->tag != contest_tag(limit, tag) ||
	    work->clock.ticks >= contest->calm_from)
		return 0;
	if (limit->key_parts)
		contest_note_source(contest, &work->rank, work->clock.ticks);
	work->rank.is_under_flood = true;
	if (work->clock.ticks >= contest->contested_until)
		return 0;
	work->rank.contest_tag = contest_tag(limit, tag);

	__u64 reserve = contest_rank(work, budget, contest, limit);

	return rank_has_name(&work->rank)
		       ? reserve_by_name(work, budget, contest, limit, opaque(reserve))
		       : reserve;
}

// What the packet must leave of a budget's key for lighter senders.
static __always_inline __u64 budget_reserve(struct workspace *work, const struct limit_plan *limit,
					    __u64 tag, bool may_be_fragment)
{
	struct budget *budget = budget_at(limit->contest);
	struct rank *rank = &work->rank;

	if (unlikely(!budget))
		return 0;
	if (!limit->key_parts)
		contest_note_source(&budget->contest, rank, work->clock.ticks);
	if (rank->is_known)
		budget_note_known(budget, work->clock.ticks);
	rank->budget_findings = 0;

	__u64 reserve = likely(work->clock.ticks >= budget->contest.calm_from)
				? 0
				: contest_reserve(work, budget, limit, tag);

	if (settings.ranks_names && rank->name_standing == NAME_NEW && !rank->is_contested)
		return favours_least_reserve(work, limit);
	if (!may_be_fragment || !(work->packet.traits & TRAIT_FOLLOWS_FIRST))
		return reserve;
	// The rest of a stranger's datagram may dip into the reserve, but not empty it.
	return rank->is_known
		       ? 0
		       : reserve - least_of(reserve / 2, MAX_DATAGRAM_BYTES * limit->unit_cost);
}
