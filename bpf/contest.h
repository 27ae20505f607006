// Spends a shared budget in order of trust while it is contested: a packet may draw on the bucket
// only if that leaves a reserve for each higher tier. No tier gets more than the limit, and in calm
// times nothing is reserved.
#pragma once

#include "trust.h"

// One refusal in 2^7 is a mark. Two marks within a second are a flood.
#define MARK_BITS 7
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL
// Long enough that the lulls between pulses are not calm.
#define FLOOD_AFTERMATH_S 5
// In an eighth of a second: a million refusals a second, at which the retry table forgets in half
// of one.
#define SWAMPING_MARKS 1024
#define SEEN_MEMORY_S 4
#define KNOWN_SEEN_MEMORY_S 60
// A word of the retry table is a queue of five fingerprints.
#define FINGERPRINT_BITS 12
#define FINGERPRINT_LANES 0x001001001001001ULL

ARRAY(contests, struct contest, 0);
ARRAY(retries, __u64, 0);
ARRAY(flood_samples, struct flood_samples, 1);

static __always_inline __u64 retry_hash(__u64 trust_hash, struct visitor visitor)
{
	return (trust_hash + (visitor.looks & LOOKS_SOURCE_PORT)) * GOLDEN_RATIO;
}

// Returns null while the budget is swamped.
static __always_inline __u64 *retry_word(const struct contest *contest, __u64 hash, __u64 now)
{
	return array_at(&retries, now < contest->swamped_until ? RETRY_WORDS
							       : set_of_hash(hash, RETRY_WORDS));
}

static __always_inline __u64 retry_fingerprint(__u64 hash)
{
	__u64 fingerprint = hash >> 32 & ((1 << FINGERPRINT_BITS) - 1);

	return fingerprint ? fingerprint : 1;
}

// Whether any lane of the word equals the fingerprint, by the borrow that a zero lane makes.
static __always_inline bool retry_is_in(__u64 word, __u64 hash)
{
	__u64 differences = word ^ retry_fingerprint(hash) * FINGERPRINT_LANES;

	return (differences - FINGERPRINT_LANES) & ~differences &
	       FINGERPRINT_LANES << (FINGERPRINT_BITS - 1);
}

static __always_inline void retry_remember(__u64 *word, __u64 hash)
{
	*word = *word << FINGERPRINT_BITS | retry_fingerprint(hash);
}

static __always_inline bool contest_suspects(const struct contest *contest, struct visitor visitor)
{
	for (__u64 i = 0; i < MAX_PATTERNS && i < contest->pattern_count; i++)
		if (pattern_fits(&contest->patterns[i], visitor))
			return true;
	return false;
}

static __always_inline enum tier stranger_tier(bool is_suspect, bool is_retry)
{
	return (is_suspect ? TIER_SUSPECT : TIER_STRANGER) + is_retry;
}

// Each of these writes at most a few times a second, however many packets call it.
static __always_inline void contest_note_seen(struct contest *contest, enum tier tier, __u64 now)
{
	__u64 until = now + settings.ticks_per_second *
				    (tier == TIER_KNOWN ? KNOWN_SEEN_MEMORY_S : SEEN_MEMORY_S);
	__u64 index = tier;

	barrier_var(index);
	if (index < TIER_COUNT &&
	    unlikely(contest->seen_until[index] + settings.ticks_per_second < until))
		contest->seen_until[index] = until;
}

static __always_inline void contest_prolong(struct contest *contest, __u64 now)
{
	__u64 until = now + settings.ticks_per_second;

	if (likely(contest->contested_until + settings.ticks_per_second / 8 >= until))
		return;
	contest->contested_until = until;
	contest->contested_until_ns = clock_coarse_ns() + NS_PER_SECOND;
	if (contest->calm_from < until)
		contest->calm_from = until;
}

// What a packet of the tier must leave in the bucket.
static __always_inline __u64 contest_reserve_over(const struct contest *contest,
						  const struct limit_plan *limit, enum tier tier,
						  __u64 now)
{
	__u64 reserve = tier < TIER_KNOWN && contest->seen_until[TIER_KNOWN] > now
				? limit->known_reserve
				: 0;

#pragma unroll
	for (enum tier higher = TIER_SUSPECT_RETRY; higher < TIER_KNOWN; higher++)
		if (tier < higher && contest->seen_until[higher] > now)
			reserve += limit->tier_reserve;
	return reserve;
}

// Also gives the packet its tier.
VERIFIED_ONCE __u64 contest_reserve(const struct limit_plan *limit, struct packet *packet)
{
	struct contest *contest = limit ? array_at(&contests, limit->contest - 1) : NULL;
	__u64 now = clock_ticks();

	if (!limit || !packet || !contest || (packet->traits & TRAIT_FOLLOWS_FIRST))
		return 0;

	enum tier tier = packet->traits & TRAIT_KNOWN ? TIER_KNOWN : TIER_STRANGER;

	if (now < contest->calm_from)
		packet->traits |= TRAIT_IN_TURMOIL;
	if (tier != TIER_KNOWN && now < contest->flooded_until) {
		struct visitor visitor = visitor_of(packet);
		__u64 hash = retry_hash(trust_hash(visitor), visitor);
		const __u64 *word = retry_word(contest, hash, now);

		tier = stranger_tier(contest_suspects(contest, visitor),
				     word && retry_is_in(*word, hash));
	}
	packet->tier = (__u8)tier;
	contest_note_seen(contest, tier, now);
	if (now >= contest->contested_until)
		return 0;
	packet->tier_counter = limit->first_tier_counter + 2 * tier;
	return contest_reserve_over(contest, limit, tier, now);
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
	    contest->flooded_until + second / 8 < now + second) {
		contest->swamped_until = contest->marks >= SWAMPING_MARKS ? now + second : 0;
		contest->marks = 0;
		contest->flooded_until = now + second;
		contest->flooded_until_ns = clock_coarse_ns() + NS_PER_SECOND;
		contest->calm_from = now + FLOOD_AFTERMATH_S * second;
		contest_prolong(contest, now);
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

	if (packet->tier == TIER_KNOWN || now < contest->contested_until)
		contest_prolong(contest, now);
	if (packet->tier == TIER_KNOWN)
		return false;
	if (is_mark(refused->packets))
		contest_mark(contest_number, visitor.source, visitor.looks);
	if (now >= contest->flooded_until)
		return false;

	__u64 hash = retry_hash(trust_hash(visitor), visitor);
	__u64 *word = retry_word(contest, hash, now);

	if (word && !retry_is_in(*word, hash))
		retry_remember(word, hash);
	return true;
}
