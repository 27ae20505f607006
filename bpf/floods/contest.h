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

static __always_inline bool contest_suspects(const struct contest *contest, struct visitor visitor)
{
	for (__u64 i = 0; i < MAX_PATTERNS && i < contest->pattern_count; i++)
		if (pattern_fits(&contest->patterns[i], visitor))
			return true;
	return false;
}

// Returns null for a limit that is spent in no order.
static __always_inline struct contest *contest_of(const struct limit_plan *limit)
{
	return settings.trust_sets && limit->contest ? array_at(&contests, limit->contest - 1)
						     : NULL;
}

// Where a packet that is not known stands in a flood.
struct rank {
	enum tier tier;
	__u64 doubt;
	__u64 retry_entry;
};

// `retries_seen` is the source's word of the retry table, read already, or null if there is none.
static __always_inline struct rank rank_stranger(const struct contest *contest,
						 struct visitor visitor, __u64 hash,
						 const __u64 *retries_seen, __u64 now)
{
	struct rank rank = { .doubt = FULL_DOUBT };

	if (retries_seen) {
		rank.retry_entry = retry_entry(hash, visitor, now);
		rank.doubt = retry_doubt(*retries_seen, rank.retry_entry);
	}
	rank.tier = (contest_suspects(contest, visitor) ? TIER_SUSPECT : TIER_STRANGER) +
		    (rank.doubt < FULL_DOUBT);
	return rank;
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

static __always_inline void contest_renew(struct contest *contest, __u64 now)
{
	__u64 until = now + settings.ticks_per_second;

	if (now >= contest->contested_until)
		contest->reserving_from = now;
	contest->contested_until = until;
	contest->has_filled = false;
	contest->contested_until_ns = clock_coarse_ns() + NS_PER_SECOND;
	if (contest->calm_from < until)
		contest->calm_from = until;
}

static __always_inline bool is_due_for_renewal(__u64 until, __u64 now)
{
	return until + settings.ticks_per_second / 8 < now + settings.ticks_per_second;
}

static __always_inline __u64 contest_known_reserve(const struct contest *contest,
						   const struct limit_plan *limit, __u64 now)
{
	__u64 ticks = now > contest->reserving_from ? now - contest->reserving_from : 0;

	if (contest->known_seen_until <= now)
		return 0;
	if (likely(ticks >= limit->reserve_growth_s * settings.ticks_per_second))
		return limit->known_reserve;

	__u64 grown = (limit->tier_reserve + ticks * settings.tick_ns * limit->units_per_ns) /
		      RESERVE_GROWTH_DIVISOR;

	return grown < limit->known_reserve ? grown : limit->known_reserve;
}

// What a packet of a flood must leave for the tiers between its own and the known. Retries are
// ranked among themselves too, within their tier's reserve.
static __always_inline __u64 flood_reserve(const struct limit_plan *limit, struct rank rank)
{
	return limit->tier_reserve / FULL_DOUBT *
	       ((TIER_RETRY - rank.tier) * FULL_DOUBT + rank.doubt % FULL_DOUBT);
}

// Also gives the packet its tier.
VERIFIED_ONCE __u64 contest_reserve(const struct limit_plan *limit, struct packet *packet)
{
	struct contest *contest = limit ? array_at(&contests, limit->contest - 1) : NULL;
	__u64 now = clock_ticks(), reserve = 0;

	if (!limit || !packet || !contest)
		return 0;

	enum tier tier = packet->traits & TRAIT_KNOWN ? TIER_KNOWN : TIER_STRANGER;

	// The rest of a stranger's datagram may dip into the reserve, but not empty it.
	if (packet->traits & TRAIT_FOLLOWS_FIRST)
		return tier != TIER_KNOWN && now < contest->contested_until
			       ? contest_known_reserve(contest, limit, now) / 2
			       : 0;
	if (now < contest->calm_from)
		packet->traits |= TRAIT_IN_TURMOIL;
	if (tier != TIER_KNOWN && now < contest->flooded_until) {
		struct visitor visitor = visitor_of(packet);
		__u64 hash = trust_hash(visitor);
		struct rank rank =
			rank_stranger(contest, visitor, hash, retry_word(contest, hash, now), now);

		tier = rank.tier;
		reserve = flood_reserve(limit, rank);
	}
	packet->tier = (__u8)tier;
	if (tier == TIER_KNOWN)
		contest_note_known(contest, now);
	if (now >= contest->contested_until)
		return 0;
	packet->tier_counter = limit->first_tier_counter + 2 * tier;
	return tier == TIER_KNOWN ? 0 : reserve + contest_known_reserve(contest, limit, now);
}

// Demand is within the budget, so refusals for the reserve's sake must not keep the contest going.
VERIFIED_ONCE int contest_note_full(__u32 contest_number)
{
	struct contest *contest = array_at(&contests, contest_number - 1);

	if (contest)
		contest->has_filled = true;
	return 0;
}

// Counts that are evenly spaced could keep step with a flood that alternates.
static __always_inline bool is_mark(__u64 refusals_on_this_cpu)
{
	return (refusals_on_this_cpu + 1) * GOLDEN_RATIO >> (64 - MARK_BITS) == 0;
}

VERIFIED_ONCE int contest_mark(__u32 contest_number, __u64 source, __u64 looks)
{
	struct contest *contest = array_at(&contests, contest_number - 1);
	struct flood_samples *samples = array_at(&flood_samples, 0);
	__u64 now = clock_ticks(), second = settings.ticks_per_second;

	if (!contest || !samples)
		return 0;
	if (contest->marked_at && now - contest->marked_at < second &&
	    is_due_for_renewal(contest->flooded_until, now)) {
		contest->swamped_until = contest->marks >= SWAMPING_MARKS ? now + second : 0;
		contest->marks = 0;
		contest->flooded_until = now + second;
		contest->flooded_until_ns = clock_coarse_ns() + NS_PER_SECOND;
		contest->calm_from = now + FLOOD_AFTERMATH_S * second;
		contest_renew(contest, now);
		if (!agent_if_alive())
			contest->pattern_count = 0;
	}
	contest->marked_at = now;
	contest->marks++;

	__u64 index = __sync_fetch_and_add(&samples->next, 1) % FLOOD_SAMPLES;

	barrier_var(index);
	if (index < FLOOD_SAMPLES)
		samples->sample[index] = (struct flood_sample){ { source, looks }, contest_number };
	return 0;
}

// For a packet that the budget has refused. Returns whether the budget is flooded.
VERIFIED_ONCE int contest_note_refusal(const struct packet *packet, __u32 counter,
				       __u32 contest_number)
{
	struct contest *contest = array_at(&contests, contest_number - 1);
	const struct counter *refused = array_at(&counters, counter);
	__u64 now = clock_ticks();

	if (!packet || !contest || !refused)
		return false;

	struct visitor visitor = visitor_of(packet);

	if ((packet->tier == TIER_KNOWN ||
	     (now < contest->contested_until && !contest->has_filled)) &&
	    is_due_for_renewal(contest->contested_until, now))
		contest_renew(contest, now);
	if (packet->tier == TIER_KNOWN)
		return false;
	if (is_mark(refused->packets))
		contest_mark(contest_number, visitor.source, visitor.looks);
	if (now >= contest->flooded_until)
		return false;

	__u64 hash = trust_hash(visitor), entry = retry_entry(hash, visitor, now);
	__u64 *word = retry_word(contest, hash, now);

	if (word)
		retry_remember(word, entry, retry_doubt(READ_ONCE(*word), entry));
	return true;
}
