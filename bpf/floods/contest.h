// Spends a shared budget in order of trust while it is contested: a packet may draw on the bucket
// only if that leaves a reserve for each higher tier. No tier gets more than the limit, and in calm
// times nothing is reserved.
#pragma once

#include "floods/retries.h"

// One refusal in 2^7 is a mark. Two marks within a second are a flood.
#define MARK_BITS 7
// Long enough that the lulls between pulses are not calm.
#define FLOOD_AFTERMATH_S 5
// In an eighth of a second: a million refusals a second, at which the retry table forgets in about
// one.
#define SWAMPING_MARKS 1024
#define KNOWN_SEEN_MEMORY_S 60

ARRAY(contests, struct contest, 0);
ARRAY(flood_samples, struct flood_samples, 1);

static __always_inline bool contest_suspects(const struct contest *contest, struct source source)
{
	for (__u64 i = 0; i < MAX_PATTERNS && i < contest->pattern_count; i++)
		if (pattern_fits(&contest->patterns[i], source))
			return true;
	return false;
}

static __always_inline struct contest *contest_at(__u32 number)
{
	return array_at(&contests, number - 1);
}

// Returns null for a limit that is spent in no order.
static __always_inline struct contest *contest_of(const struct limit_plan *limit)
{
	return features_of(limit) & FEATURE_CONTEST ? contest_at(limit->contest) : NULL;
}

// Writes once a second, however many packets call it.
static __always_inline void contest_note_known(struct contest *contest, __u64 now)
{
	__u64 until = now + KNOWN_SEEN_MEMORY_S * settings.ticks_per_second;

	if (likely(contest->known_seen_until + settings.ticks_per_second >= until))
		return;
	if (contest->known_seen_until <= now)
		contest->reserving_from = now;
	contest->known_seen_until = until;
}

static __always_inline void contest_renew(struct contest *contest, const struct clock *clock)
{
	__u64 until = clock->ticks + settings.ticks_per_second;

	if (clock->ticks >= contest->contested_until)
		contest->reserving_from = clock->ticks;
	contest->contested_until = until;
	contest->has_filled = false;
	contest->contested_until_ns = clock->coarse_ns + NS_PER_SECOND;
	if (contest->calm_from < until)
		contest->calm_from = until;
}

static __always_inline bool is_due_for_renewal(__u64 until, __u64 now)
{
	__u64 second = settings.ticks_per_second;

	return until + second / 8 < now + second;
}

static __always_inline __u64 contest_known_reserve(const struct contest *contest,
						   const struct limit_plan *limit, __u64 now)
{
	if (contest->known_seen_until <= now)
		return 0;
	if (likely(now >= contest->reserving_from + limit->reserve_growth_ticks))
		return limit->known_reserve;

	__u64 ticks = now > contest->reserving_from ? now - contest->reserving_from : 0;
	__u64 grown = (limit->tier_reserve + ticks * settings.tick_ns * limit->units_per_ns) /
		      RESERVE_GROWTH_DIVISOR;

	return grown < limit->known_reserve ? grown : limit->known_reserve;
}

// Gives a stranger in a flood its tier. Returns what it must leave for the tiers between its own
// and the known. Retries are ranked among themselves too, within their tier's reserve.
static __always_inline __u64 contest_rank_stranger(const struct contest *contest,
						   const struct limit_plan *limit,
						   struct workspace *work)
{
	struct rank *rank = &work->rank;
	const __u64 *retried = retry_word(contest, rank, &work->clock);
	__u64 score = SCORE_OF_NO_RETRY, tier = TIER_STRANGER;

	if (retried) {
		rank->retry_entry = retry_entry(rank->hash, work->packet.field[FIELD_SOURCE_PORT],
						&work->clock);
		score = retry_score(READ_ONCE(*retried), rank->retry_entry);
		rank->retry_score = (__u8)score;
	}
	if (unlikely(contest->pattern_count) && contest_suspects(contest, source_of(&work->packet)))
		tier = TIER_SUSPECT;
	if (score < SCORE_OF_NO_RETRY)
		tier++;
	rank->tier = (__u8)tier;
	return limit->tier_reserve / SCORE_OF_NO_RETRY *
	       ((TIER_RETRY - tier) * SCORE_OF_NO_RETRY + score % SCORE_OF_NO_RETRY);
}

// What the packet must leave of one budget for higher tiers. Also gives its source a tier.
static __always_inline __u64 contest_reserve(struct contest *contest,
					     const struct limit_plan *limit, struct workspace *work,
					     bool may_be_fragment)
{
	const struct packet *packet = &work->packet;
	struct rank *rank = &work->rank;
	__u64 now = work->clock.ticks, reserve;

	// The rest of a stranger's datagram may dip into the reserve, but not empty it.
	if (may_be_fragment && (packet->traits & TRAIT_FOLLOWS_FIRST))
		return !rank->is_known && now < contest->contested_until
			       ? contest_known_reserve(contest, limit, now) / 2
			       : 0;
	if (now < contest->calm_from)
		rank->is_under_flood = true;
	if (rank->is_known) {
		rank->tier = TIER_KNOWN;
		contest_note_known(contest, now);
		if (now < contest->contested_until)
			rank->tier_counter = limit->first_tier_counter + 2 * TIER_KNOWN;
		return 0;
	}
	rank->tier = TIER_STRANGER;
	// A flooded budget is contested too.
	if (now >= contest->contested_until)
		return 0;
	reserve = contest_known_reserve(contest, limit, now);
	if (now < contest->flooded_until)
		reserve += contest_rank_stranger(contest, limit, work);
	rank->tier_counter = limit->first_tier_counter + 2U * rank->tier;
	return reserve;
}

// Demand is within the budget, so refusals for the reserve's sake must not keep the contest going.
static __always_inline void contest_note_full(const struct limit_plan *limit)
{
	struct contest *contest = contest_of(limit);

	if (contest && !contest->has_filled)
		contest->has_filled = true;
}

// Counts that are evenly spaced could keep step with a flood that alternates.
static __always_inline bool is_mark(__u64 refusals_on_this_cpu)
{
	return (refusals_on_this_cpu + 1) * GOLDEN_RATIO >> (64 - MARK_BITS) == 0;
}

VERIFIED_ONCE int contest_mark(__u32 contest_number, const struct packet *packet,
			       const struct clock *clock)
{
	struct contest *contest = contest_at(contest_number);
	struct flood_samples *samples = array_at(&flood_samples, 0);

	if (!settings.trust_sets || !contest || !samples || !packet || !clock)
		return 0;

	__u64 now = clock->ticks, second = settings.ticks_per_second;

	if (contest->marked_at && now - contest->marked_at < second &&
	    is_due_for_renewal(contest->flooded_until, now)) {
		contest->swamped_until = contest->marks >= SWAMPING_MARKS ? now + second : 0;
		contest->marks = 0;
		contest->flooded_until = now + second;
		contest->flooded_until_ns = clock->coarse_ns + NS_PER_SECOND;
		contest->calm_from = now + FLOOD_AFTERMATH_S * second;
		contest_renew(contest, clock);
		if (!agent_if_alive(clock))
			contest->pattern_count = 0;
	}
	contest->marked_at = now;
	contest->marks++;

	__u64 index = __sync_fetch_and_add(&samples->next, 1) % FLOOD_SAMPLES;

	barrier_var(index);
	if (index < FLOOD_SAMPLES)
		samples->sample[index] = (struct flood_sample){ source_of(packet), contest_number };
	return 0;
}

// For a packet that the budget has refused. Returns whether the budget is flooded.
static __always_inline bool contest_note_refusal(__u32 contest_number, __u32 counter,
						 const struct workspace *work)
{
	const struct clock *clock = &work->clock;
	const struct rank *rank = &work->rank;
	// Whichever it is, it counts this CPU's refusals.
	struct counter *refused =
		array_at(&counters, rank->tier_counter ? rank->tier_counter + 1 : counter);

	if (unlikely(!refused))
		return false;
	if (rank->tier_counter)
		counter_add(refused, work->packet.segments, work->packet.bytes);
	if (unlikely(is_mark(refused->packets)) && rank->tier != TIER_KNOWN)
		contest_mark(contest_number, &work->packet, clock);

	struct contest *contest = contest_at(contest_number);
	__u64 now = clock->ticks;

	if (unlikely(!contest))
		return false;
	if (unlikely(is_due_for_renewal(contest->contested_until, now)) &&
	    (rank->tier == TIER_KNOWN || (now < contest->contested_until && !contest->has_filled)))
		contest_renew(contest, clock);
	if (unlikely(rank->tier == TIER_KNOWN || now >= contest->flooded_until))
		return false;

	__u64 *word = retry_is_news(rank->retry_score) ? retry_word(contest, rank, clock) : NULL;

	if (word)
		retry_remember(word, rank->retry_entry, rank->retry_score);
	return true;
}
