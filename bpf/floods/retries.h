// Remembers whom a flooded budget has refused. A real client comes back, and a forged source does
// so only by chance, which is the less likely the sooner it comes, and if from the same port.
#pragma once

#include "floods/trust.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

// A word is a queue of entries, each a source's fingerprint, over a port's, over a step of time.
#define RETRY_ENTRIES 3
#define RETRY_SOURCE_BITS 10
#define RETRY_PORT_BITS 5
#define RETRY_STEP_BITS 6
#define RETRY_ENTRY_BITS (RETRY_SOURCE_BITS + RETRY_PORT_BITS + RETRY_STEP_BITS)
#define RETRY_MEMORY_STEPS 16 // of half a second
// A lower score is more surely a retry.
#define SCORE_OF_NO_RETRY (2ULL * RETRY_MEMORY_STEPS)

#define LOW_BITS(value, bits) ((value) & ((1ULL << (bits)) - 1))

ARRAY(retries, __u64, 0);
ARRAY(dry_retries, __u64, 0);

// Returns null while the budget is swamped.
static __always_inline __u64 *retry_word(const struct contest *contest, const struct rank *rank,
					 const struct clock *clock)
{
	if (clock->ticks < contest->swamped_until)
		return NULL;
	return array_at(rank_has_own_tables(rank) ? (void *)&dry_retries : &retries,
			set_of_hash(rank->hash, RETRY_WORDS));
}

static __always_inline __u64 retry_entry(__u64 trust_hash, __u64 source_port,
					 const struct clock *clock)
{
	__u64 port = source_port * GOLDEN_RATIO >> (64 - RETRY_PORT_BITS);
	__u64 step = clock->tick_half_seconds;

	return (LOW_BITS(trust_hash, RETRY_SOURCE_BITS) << RETRY_PORT_BITS | port)
		       << RETRY_STEP_BITS |
	       LOW_BITS(step, RETRY_STEP_BITS);
}

// The steps since the source was refused, and as many as are remembered more if its port is new.
static __always_inline __u64 retry_score(__u64 word, __u64 entry)
{
#pragma unroll
	for (int i = 0; i < RETRY_ENTRIES; i++, word >>= RETRY_ENTRY_BITS) {
		__u64 differences = LOW_BITS(word ^ entry, RETRY_ENTRY_BITS) >> RETRY_STEP_BITS;

		if (likely(differences >> RETRY_PORT_BITS))
			continue;

		__u64 age = LOW_BITS(entry - word, RETRY_STEP_BITS);

		if (age >= RETRY_MEMORY_STEPS)
			break;
		return differences ? age + RETRY_MEMORY_STEPS : age;
	}
	return SCORE_OF_NO_RETRY;
}

static __always_inline bool retry_is_news(__u64 score)
{
	return score >= RETRY_MEMORY_STEPS;
}

// A new port is remembered, since the source's entry may be of a packet that forged its address. It
// inherits a young entry's age, or a source that keeps sending would always have the best score.
static __always_inline void retry_remember(__u64 *word, __u64 entry, __u64 score)
{
	__u64 age = score - RETRY_MEMORY_STEPS;

	if (unlikely(age < RETRY_MEMORY_STEPS / 2))
		entry += LOW_BITS(entry - age, RETRY_STEP_BITS) - LOW_BITS(entry, RETRY_STEP_BITS);
	*word = *word << RETRY_ENTRY_BITS | entry;
}
