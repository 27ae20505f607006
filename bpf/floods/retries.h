// Remembers whom a contested budget has refused. A real client comes back, and a forged source does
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
#define RETRY_SOON_STEPS 2
#define SCORE_OF_NO_RETRY (2ULL * RETRY_MEMORY_STEPS)

#define LOW_BITS(value, bits) ((value) & ((1ULL << (bits)) - 1))

ARRAY(retries, __u64, 0);
ARRAY(dry_retries, __u64, 0);

static __always_inline __u64 *retry_word(const struct rank *rank)
{
	return map_at(rank_has_own_tables(rank) ? (void *)&dry_retries : &retries,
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

// Returns a light stranger's cohort, and leaves what to remember if it is refused.
//
// A new port is remembered, since the source's entry may be of a packet that forged its address. It
// inherits a young entry's age, or a source that keeps sending would always seem to retry at once.
static __always_inline enum cohort retries_rank(struct workspace *work)
{
	struct rank *rank = &work->rank;
	const __u64 *word = retry_word(rank);
	__u64 entry = retry_entry(rank->hash, work->packet.field[FIELD_SOURCE_PORT], &work->clock);
	__u64 score = likely(word) ? retry_score(READ_ONCE(*word), entry) : SCORE_OF_NO_RETRY;
	__u64 age = score % RETRY_MEMORY_STEPS;

	rank->retry_entry = entry;
	if (likely(score == SCORE_OF_NO_RETRY))
		return COHORT_FIRST_TIME;
	if (score < RETRY_MEMORY_STEPS)
		rank->retry_entry = 0;
	else if (age < RETRY_MEMORY_STEPS / 2)
		rank->retry_entry +=
			LOW_BITS(entry - age, RETRY_STEP_BITS) - LOW_BITS(entry, RETRY_STEP_BITS);

	enum cohort soon = score < RETRY_MEMORY_STEPS ? COHORT_RETRY_SOON : COHORT_MOVED_SOON;

	if (!age)
		return soon + COHORT_RETRY_AT_ONCE - COHORT_RETRY_SOON;
	return age <= RETRY_SOON_STEPS ? soon : soon + COHORT_RETRY_LATE - COHORT_RETRY_SOON;
}

static __always_inline void retries_remember(const struct workspace *work)
{
	__u64 *word = work->rank.retry_entry ? retry_word(&work->rank) : NULL;

	if (word)
		*word = *word << RETRY_ENTRY_BITS | work->rank.retry_entry;
}

static __always_inline bool cohort_is_of_retries(enum cohort cohort)
{
	return cohort >= COHORT_RETRY_SOON && cohort <= COHORT_MOVED_LATE;
}

#define COHORT_BIT(name) (1ULL << COHORT_##name)

// A bit for each cohort whose demand a packet adds to. A retry also counts with those that are less
// surely retries, and with first-timers, so that the surer never go behind them.
static __always_inline __u64 cohorts_counting(enum cohort cohort)
{
	__u64 cohorts = 1ULL << (cohort & 63);

	if (cohort >= COHORT_RETRY_SOON && cohort <= COHORT_RETRY_LATE)
		cohorts |=
			cohorts << (COHORT_MOVED_SOON - COHORT_RETRY_SOON) | COHORT_BIT(RETRY_LATE);
	if (cohort_is_of_retries(cohort))
		cohorts |= COHORT_BIT(MOVED_LATE) | COHORT_BIT(FIRST_TIME);
	return cohorts;
}
