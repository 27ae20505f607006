// The counts of `concurrent` limits. A connection joins one under each, and leaves it when it
// closes. A count is never evicted.
#pragma once

#include "core/maps.h"

// It is pinned under this name.
ARRAY(seat_sets, struct conn_count_set, 0);

#define MAX_JOIN_ATTEMPTS 16

// Beside 1 + the index of the word.
#define CONN_UNCOUNTED 0 // the table has no room
#define CONN_REFUSED 0xffffffffU
#define CONN_RACED 0xfffffffeU

static __always_inline __u32 conn_count_set_index(__u64 tag)
{
	return set_of_hash(tag, settings.connection_sets * CONN_COUNT_SETS_PER_CONNECTION_SET);
}

// CPUs that add one key at once can leave it in two words.
static __always_inline __u64 conn_count_in(const struct conn_count_set *set, __u64 tag)
{
	__u64 total = 0;

	tag &= ~CONN_COUNT_MASK;
#pragma unroll
	for (int i = 0; i < CONN_COUNT_SET_WORDS; i++) {
		__u64 count = READ_ONCE(set->word[i]) ^ tag;

		if (unlikely(count <= CONN_COUNT_MASK))
			total += count;
	}
	return total;
}

static __always_inline __u64 conn_count(__u64 tag)
{
	const struct conn_count_set *set = array_at(&seat_sets, conn_count_set_index(tag));

	return set ? conn_count_in(set, tag) : 0;
}

static __always_inline void conn_count_leave(__u32 place)
{
	struct conn_count_set *set = array_at(&seat_sets, (place - 1) / CONN_COUNT_SET_WORDS);

	if (place && set)
		__sync_fetch_and_sub(&set->word[(place - 1) % CONN_COUNT_SET_WORDS], 1);
}

// The key's word, or else a free one, or else CONN_COUNT_SET_WORDS.
static __always_inline __u64 conn_count_choose_word(const struct conn_count_set *set, __u64 tag)
{
	for (__u32 i = 0; i < CONN_COUNT_SET_WORDS; i++)
		if (!((set->word[i] ^ tag) & ~CONN_COUNT_MASK))
			return i;
	for (__u32 i = 0; i < CONN_COUNT_SET_WORDS; i++)
		if (!(set->word[i] & CONN_COUNT_MASK))
			return i;
	return CONN_COUNT_SET_WORDS;
}

VERIFIED_ONCE __u32 conn_count_try_to_join(__u64 tag, __u64 most)
{
	struct conn_count_set *set = array_at(&seat_sets, conn_count_set_index(tag));

	if (!settings.connection_sets || !set)
		return CONN_UNCOUNTED;

	__u64 index = opaque(conn_count_choose_word(set, tag));

	barrier_var(index);
	if (index >= CONN_COUNT_SET_WORDS)
		return CONN_UNCOUNTED;

	__u64 word = READ_ONCE(set->word[index]), count = word & CONN_COUNT_MASK;
	__u32 place = conn_count_set_index(tag) * CONN_COUNT_SET_WORDS + (__u32)index + 1;

	if (conn_count_in(set, tag) >= most)
		return CONN_REFUSED;
	if ((count && ((word ^ tag) & ~CONN_COUNT_MASK)) ||
	    __sync_val_compare_and_swap(&set->word[index], word,
					(tag & ~CONN_COUNT_MASK) | (count + 1)) != word)
		return CONN_RACED;
	if (conn_count_in(set, tag) <= most)
		return place;
	// Another CPU took the last place through the key's other word.
	conn_count_leave(place);
	return CONN_RACED;
}

// Counts one more connection of the key, unless it has `most`.
static __always_inline __u32 conn_count_join(__u64 tag, __u64 most)
{
	for (int attempt = 0; attempt < MAX_JOIN_ATTEMPTS; attempt++) {
		__u32 place = conn_count_try_to_join(tag, most);

		if (place != CONN_RACED)
			return place;
	}
	return most == CONN_COUNT_MASK ? CONN_UNCOUNTED : CONN_REFUSED;
}
