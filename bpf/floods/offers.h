// Learns from what is offered to a budget: whether it is flooded, and the demand of each sender and
// cohort. It takes refusals at any time, and admissions during a contest.
#pragma once

#include "floods/reserve.h"
#include "limits/keys.h"
#include "limits/lease.h"

// Packets are sampled by chance, so it does not matter how many CPUs share them. Every one is up
// to about 60,000 a second, and then fewer and fewer.
#define WHOLLY_SAMPLED_LEVEL (29 * DOUBLING / 2)
// Also the share of refusals that go to the agent.
#define MOST_SAMPLE_BITS 7
// Of a budget that is not contested.
#define CALM_SAMPLE_BITS 3
// 128 refusals at once, or 180 a second.
#define FLOOD_LEVEL (7 * DOUBLING)
// An eighth of a second's packets, each with this much more weight, give a cohort the level at
// which it would settle.
#define ONSET_WEIGHT (5 * DOUBLING / 2)

ARRAY(flood_samples, struct flood_samples, 1);

// For packets that come at the rate which gives a cohort this level.
static __always_inline __u32 sample_bits_at(__u64 level)
{
	return (__u32)least_of(excess_of(level, WHOLLY_SAMPLED_LEVEL) / DOUBLING, MOST_SAMPLE_BITS);
}

static __always_inline bool is_sampled(const struct workspace *work, __u32 sample_bits)
{
	return !((__u64)rank_roll(work, DICE_SAMPLE) << sample_bits >> 32);
}

static __always_inline __u64 packet_contest_tag(const struct limit_plan *limit,
						const struct packet *packet)
{
	return limit->key_parts ? lasting_tag(packet_tag(limit, features_of(limit), packet)) : 0;
}

static __always_inline __u64 packet_amount(const struct limit_plan *limit,
					   const struct packet *packet)
{
	return limit->counts_bytes ? packet->bytes : packet->segments;
}

// In packets or bytes of the whole budget, of which a host in a fleet has only a share.
static __always_inline __u64 packet_share_of(const struct limit_plan *limit,
					     const struct workspace *work)
{
	__u64 amount = packet_amount(limit, &work->packet);

	return features_of(limit) & FEATURE_LEASE
		       ? lease_cost(limit, &work->clock, amount) / limit->unit_cost
		       : amount;
}

static __always_inline void senders_note_offer(struct workspace *work, const struct budget *budget,
					       const struct limit_plan *limit, __u32 sample_bits)
{
	if (work->packet.traits & TRAIT_FROM_PROXY)
		return;

	__u32 level = demand_level_of(packet_amount(limit, &work->packet));
	struct demand_step sample = { level, level + sample_bits * DOUBLING,
				      rank_roll(work, DICE_ROUNDING) };

	demands_add(work, sender_hash(work, budget, SENDER_SOURCE), &sample);
	if (!weighs_networks(&work->rank, limit))
		return;
	demands_add(work, sender_hash(work, budget, SENDER_NETWORK), &sample);
	demands_add(work, sender_hash(work, budget, SENDER_PROVIDER), &sample);
}

// demand_add(), for a demand that a contest keeps.
static __always_inline __u32 contest_add(const struct workspace *work, __u32 *demand, __u32 level,
					 __u32 dice)
{
	return demand ? demand_add(demand, work->clock.cohort_levels, level, dice) : 0;
}

// A contested window never fills, and so cannot show by that when demand fits it again.
static __always_inline void window_note_offer(const struct workspace *work, struct contest *contest,
					      const struct limit_plan *limit, __u32 sample_bits)
{
	__u32 now = work->clock.sender_levels;
	__u32 level = demand_add(
		&contest->window_demand, now,
		demand_level_of(packet_amount(limit, &work->packet) << (sample_bits & 63)),
		rank_roll(work, DICE_ROUNDING));

	if (level > most_window_level(limit) + DOUBLING / 4)
		contest->window_demand = now + most_window_level(limit);
	if (contest->demand_fits != (level < limit->full_level + SENDER_MEMORY_LEVELS))
		contest->demand_fits = !contest->demand_fits;
}

static __always_inline void cohorts_note_offer(struct workspace *work, const struct budget *budget,
					       struct contest *contest,
					       const struct limit_plan *limit, __u32 sample_bits)
{
	// At first every source looks light, which must not count against the known that are.
	if (work->rank.cohort == COHORT_KNOWN &&
	    work->clock.ticks < contest->reserving_from + settings.ticks_per_second)
		return;

	__u32 level = demand_level_of(packet_share_of(limit, work) << (sample_bits & 63));
	__u32 dice = rank_roll(work, DICE_ROUNDING);
	__u64 cohorts = cohorts_counting(work->rank.cohort);

	// Until its cohort is seen to be too large, a flood goes ahead of the known that are busy.
	if (!work->rank.is_known && contest_is_at_onset(contest, work->clock.ticks))
		level += ONSET_WEIGHT;
#pragma nounroll
	for (__u32 cohort = 0; cohort < COHORT_COUNT; cohort++) {
		if (!(opaque(cohorts) >> cohort & 1))
			continue;
		contest_add(work, cohort_demand(contest, work->rank.is_suspect, cohort), level,
			    dice);
		// Or a flood would look small at the moment that its pattern is found.
		if (!READ_ONCE(budget->pattern_count) && !READ_ONCE(work->rank.is_known))
			contest_add(work, cohort_demand(contest, true, cohort), level, dice);
	}
}

VERIFIED_ONCE int favours_note_offer(const struct workspace *work, const struct budget *budget,
				     const struct contest *contest, const struct limit_plan *limit,
				     __u32 sample_bits)
{
	struct favour_demands *offered =
		budget && contest ? favour_demands_of(budget, contest) : NULL;

	if (!work || !limit || !offered)
		return 0;

	__u32 level = demand_level_of(packet_share_of(limit, work) << (sample_bits & 63));

#pragma unroll
	for (enum favour favour = 0; favour < FAVOUR_COUNT; favour++)
		if (favour >= favour_sought(&work->rank))
			contest_add(work, &offered->demand[favour], level,
				    rank_roll(work, DICE_ROUNDING));
	return 0;
}

// The packet stands for 2^`sample_bits`.
VERIFIED_ONCE int contest_note_offer(struct workspace *work, const struct budget *budget,
				     struct contest *contest, const struct limit_plan *limit,
				     __u32 sample_bits)
{
	if (!work || !budget || !contest || !limit)
		return 0;
	if (features_of(limit) & FEATURES_OF_WINDOWS)
		window_note_offer(work, contest, limit, sample_bits);
	if (rank_seeks_favour(&work->rank))
		favours_note_offer(work, budget, contest, limit, sample_bits);
	if (work->rank.tier_counter)
		cohorts_note_offer(work, budget, contest, limit, sample_bits);
	senders_note_offer(work, budget, limit, sample_bits);
	return 0;
}

static __always_inline void flood_samples_add(const struct packet *packet, __u32 budget_number)
{
	struct flood_samples *samples = only_value(&flood_samples);

	if (!samples)
		return;

	__u64 index = __sync_fetch_and_add(&samples->next, 1) % FLOOD_SAMPLES;

	barrier_var(index);
	if (index < FLOOD_SAMPLES)
		samples->sample[index] = (struct flood_sample){ source_of(packet), budget_number };
}

// Returns null while another key has the place, and still needs it.
static __always_inline struct contest *
contest_take(struct budget *budget, const struct limit_plan *limit, const struct workspace *work)
{
	__u64 tag = packet_contest_tag(limit, &work->packet);
	struct contest *contest = contest_place(budget, limit, tag);

	if (!contest || contest->tag == tag)
		return contest;
	if (work->clock.ticks < contest->contested_until ||
	    demand_level(contest->refusal_demand, work->clock.cohort_levels) >
		    (CALM_SAMPLE_BITS + 1) * DOUBLING)
		return NULL;
	*contest = (struct contest){ .tag = tag };
	return contest;
}

// Starts a contest, or keeps it going.
VERIFIED_ONCE int contest_note_want(const struct workspace *work, const struct limit_plan *limit)
{
	struct budget *budget = settings.trust_sets && limit ? budget_at(limit->contest) : NULL;
	struct contest *contest = budget && work ? contest_take(budget, limit, work) : NULL;

	if (contest)
		contest_renew(contest, budget, limit, &work->clock, false);
	return 0;
}

// For a refusal that stands for 2^`sample_bits`.
VERIFIED_ONCE int contest_note_sample(struct workspace *work, const struct limit_plan *limit,
				      __u32 sample_bits)
{
	struct budget *budget = settings.trust_sets && limit ? budget_at(limit->contest) : NULL;
	struct contest *contest = budget && work ? contest_take(budget, limit, work) : NULL;

	if (!contest)
		return 0;

	const struct clock *clock = &work->clock;
	__u32 added = sample_bits * DOUBLING, dice = rank_roll(work, DICE_ROUNDING);
	__u64 level = contest_add(work, &contest->refusal_demand, added, dice);
	__u32 bits = sample_bits_at(level);

	if (contest->sample_bits != bits)
		contest->sample_bits = (__u8)bits;
	// Known sources that are heavy are no flood of forgeries, however much is refused them.
	if ((!work->rank.is_known || work->rank.cohort == COHORT_KNOWN) &&
	    contest_add(work, &contest->flood_demand, added, dice) >= FLOOD_LEVEL &&
	    is_due_for_renewal(contest->flooded_until, clock->ticks) &&
	    !(contest->demand_fits && clock->ticks < contest->contested_until))
		contest_renew(contest, budget, limit, clock, true);
	if (rank_roll(work, DICE_PATTERN) >> (32 - MOST_SAMPLE_BITS) < 1U << (sample_bits & 31))
		flood_samples_add(&work->packet, limit->contest);
	return contest_note_offer(work, budget, contest, limit, sample_bits);
}

// For a packet that the budget has refused.
static __always_inline void budget_note_refusal(struct workspace *work,
						const struct limit_plan *limit)
{
	const struct rank *rank = &work->rank;
	__u32 sample_bits = CALM_SAMPLE_BITS;

	if (likely(rank->is_contested)) {
		sample_bits = rank->sample_bits;
		count_packet(rank->tier_counter + 1, &work->packet);
	}
	if (unlikely(rank->is_contested ? rank->renews : rank->is_known))
		contest_note_want(work, limit);
	if (unlikely(is_sampled(work, sample_bits)))
		contest_note_sample(work, limit, sample_bits);
	retries_remember(work);
}

// An admission that falls due for the unranked share uses it up, whatever its penalty was.
VERIFIED_ONCE int contest_note_admission(struct workspace *work, const struct limit_plan *limit)
{
	struct budget *budget = settings.trust_sets && limit ? budget_of(limit) : NULL;

	if (!budget || !work || (work->packet.traits & limit->exempt_traits))
		return 0;

	__u64 tag = packet_contest_tag(limit, &work->packet);
	__u64 now = work->clock.ticks << UNRANKED_TICK_BITS;
	struct contest *contest = contest_place(budget, limit, tag);

	if (!contest || contest->tag != tag || work->clock.ticks >= contest->contested_until)
		return 0;
	if (contest->unranked_from <= now)
		contest->unranked_from =
			now - least_of(now - contest->unranked_from, 1 << UNRANKED_TICK_BITS) +
			packet_share_of(limit, work) * limit->unranked_gap;

	__u32 sample_bits = sample_bits_at(excess_of(limit->full_level, limit->packet_level));

	if (!is_sampled(work, sample_bits))
		return 0;
	return contest_note_offer(work, budget, contest, limit, sample_bits);
}

// For a packet that has met a contested budget, and that its group has admitted.
VERIFIED_ONCE int budgets_note_admission(struct workspace *work)
{
	const struct service_plan *service = work ? service_at(work->verdict.service) : NULL;

	if (!service)
		return 0;

	__u64 limit_count = work->rank.is_dry_run ? service->dry.count : service->enforced.count;

	count_packet(work->rank.tier_counter, &work->packet);
	for (__u32 i = 0; i < MAX_PACKET_LIMITS && i < opaque(limit_count); i++) {
		const struct limit_plan *limit = limit_at(work->first_limit_index + i);
		const struct budget *budget = limit ? budget_of(limit) : NULL;

		if (budget && work->clock.ticks < budget->contest.contested_until)
			contest_note_admission(work, limit);
	}
	return 0;
}
