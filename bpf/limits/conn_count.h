// The counts of `concurrent` limits. A connection joins one under each, and leaves it when it
// closes. A count is never evicted.
#pragma once

#include "core/growth.h"

// It is pinned under this name.
ARRAY(conn_counts, struct conn_count_set, 0);
GROWN_TABLE(grown_counts, struct conn_count_set);

#define MAX_JOIN_ATTEMPTS 16

// Beside 1 + the index of the word.
#define CONN_UNCOUNTED 0 // the table has no room
#define CONN_REFUSED 0xffffffffU
#define CONN_RACED 0xfffffffeU

static __always_inline __u32 conn_count_sets(void)
{
	return settings.connection_sets * CONN_COUNT_SETS_PER_CONNECTION_SET;
}

static __always_inline struct conn_count_set *conn_count_set_at(__u32 index)
{
	return likely(index < conn_count_sets()) ? array_at(&conn_counts, index)
						 : array_at(&grown_counts, index);
}

// A key can be in several words: CPUs may add it at once, or it may find room higher up.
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

VERIFIED_ONCE __u64 conn_count_in_all_levels(__u64 tag)
{
	__u64 total = 0;

	for (__u32 level = 0; settings.connection_sets && level <= MAX_GROWTH_LEVELS; level++) {
		const struct conn_count_set *set =
			conn_count_set_at(growth_set_of(tag, conn_count_sets(), level));

		if (!set)
			break;
		total = opaque(total + conn_count_in(set, tag));
	}
	return total;
}

static __always_inline __u64 conn_count(__u64 tag)
{
	const struct growth *grown = array_at(&growth, 0);

	if (grown && unlikely(grown->count_levels))
		return conn_count_in_all_levels(tag);

	const struct conn_count_set *set =
		array_at(&conn_counts, set_of_hash(tag, conn_count_sets()));

	return set ? conn_count_in(set, tag) : 0;
}

static __always_inline __u64 *conn_count_word(__u32 place)
{
	struct conn_count_set *set =
		place ? conn_count_set_at((place - 1) / CONN_COUNT_SET_WORDS) : NULL;
	__u64 index = place - 1;

	barrier_var(index);
	return PLACE_IN(set, &set->word[index % CONN_COUNT_SET_WORDS]);
}

VERIFIED_ONCE int conn_count_leave(__u32 place)
{
	__u64 *word = conn_count_word(place);

	if (word)
		__sync_fetch_and_sub(word, 1);
	return 0;
}

// The place of the key's word in the set, or else of a free one, or else 0.
VERIFIED_ONCE __u32 conn_count_choose_in(__u32 set_index, __u64 tag)
{
	const struct conn_count_set *set = conn_count_set_at(set_index);
	__u32 first_place = set_index * CONN_COUNT_SET_WORDS + 1;

	for (__u32 i = 0; set && i < CONN_COUNT_SET_WORDS; i++)
		if (!((set->word[i] ^ tag) & ~CONN_COUNT_MASK))
			return first_place + i;
	for (__u32 i = 0; set && i < CONN_COUNT_SET_WORDS; i++)
		if (!(set->word[i] & CONN_COUNT_MASK))
			return first_place + i;
	return 0;
}

// Returns CONN_UNCOUNTED if the table can grow no more.
VERIFIED_ONCE __u32 conn_count_choose(__u64 tag)
{
	if (!settings.connection_sets)
		return CONN_UNCOUNTED;

	struct growth *grown = array_at(&growth, 0);
	__u32 sets = conn_count_sets(), place = conn_count_choose_in(set_of_hash(tag, sets), tag);

	for (__u32 level = 1; grown && !place && level <= MAX_GROWTH_LEVELS; level++) {
		if (!growth_make_set(&grown_counts, &grown->count_levels, tag, sets, level))
			break;
		place = conn_count_choose_in(growth_set_of(tag, sets, level), tag);
	}
	return place;
}

VERIFIED_ONCE __u32 conn_count_try_to_join(__u64 tag, __u64 most, __u32 place)
{
	__u64 *counted = settings.connection_sets ? conn_count_word(place) : NULL;

	if (!counted)
		return CONN_UNCOUNTED;

	__u64 word = READ_ONCE(*counted), count = word & CONN_COUNT_MASK;

	if (conn_count_in_all_levels(tag) >= most)
		return CONN_REFUSED;
	if ((count && ((word ^ tag) & ~CONN_COUNT_MASK)) ||
	    __sync_val_compare_and_swap(counted, word, (tag & ~CONN_COUNT_MASK) | (count + 1)) !=
		    word)
		return CONN_RACED;
	if (conn_count_in_all_levels(tag) <= most)
		return place;
	// Another CPU took the last place through another of the key's words.
	__sync_fetch_and_sub(counted, 1);
	return CONN_RACED;
}

// Counts one more connection of the key, unless it has `most`.
static __always_inline __u32 conn_count_join(__u64 tag, __u64 most)
{
	for (int attempt = 0; attempt < MAX_JOIN_ATTEMPTS; attempt++) {
		__u32 place = conn_count_try_to_join(tag, most, conn_count_choose(tag));

		if (place != CONN_RACED)
			return place;
	}
	return most == CONN_COUNT_MASK ? CONN_UNCOUNTED : CONN_REFUSED;
}
