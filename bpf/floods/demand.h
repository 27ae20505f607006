// Estimates what something has lately offered: a count that halves at a steady pace, kept as its
// logarithm. Halving is then a subtraction, so a demand is stored as one number, its level plus the
// time, and reading it takes no write.
//
// An addition that is too small to move the level moves it by chance. However heavy a sender is,
// its demand is thus written only some tens of times a second, and CPUs do not fight over it.
#pragma once

#include "floods/trust.h"

// A level above this is a leftover.
#define MOST_DEMAND (48 * DOUBLING)

// Of sources and networks. Where a dry run has tables of its own, it has the second half.
ARRAY(demands, struct demand_set, 0);

// 0 stands for one packet or byte, and for less.
static __always_inline __u64 demand_level(__u32 demand, __u32 now)
{
	__u32 level = demand - now;

	return level <= MOST_DEMAND ? level : 0;
}

// In levels, and never more than a twelfth of a doubling low.
static __always_inline __u32 demand_level_of(__u64 amount)
{
	__u64 doublings = 0, scaled = amount << DOUBLING_BITS;

#pragma unroll
	for (__u64 bits = 32; bits; bits /= 2) {
		__u64 shift = bits & negative_mask(DOUBLING - 1 - (scaled >> bits));

		scaled >>= shift;
		doublings += shift;
	}
	return (__u32)(doublings * DOUBLING + scaled % DOUBLING);
}

// The level of a sum. With x for the smaller part's share of the larger, that is the larger's and
// log2(1 + x), or about (23x - 7x^2) / 16.
static __always_inline __u64 demand_sum(__u64 level, __u64 other_level, __u32 dice)
{
	__u64 smaller = branchless_least(level, other_level);
	__u64 larger = level + other_level - smaller, apart = larger - smaller;
	__u64 share = (2 * DOUBLING - apart % DOUBLING) << (31 - DOUBLING_BITS) >>
		      (apart / DOUBLING & 63);
	__u64 gain = (23 * share - 7 * (share / 2 * share >> 31)) * DOUBLING / 16;

	return larger + ((gain + dice) >> 32);
}

// Returns the new level. A write that another CPU's undoes only blurs the estimate.
static __always_inline __u32 demand_add(__u32 *demand, __u32 now, __u32 added_level, __u32 dice)
{
	__u32 stored = READ_ONCE(*demand);
	__u32 level = (__u32)demand_sum(demand_level(stored, now), added_level, dice);

	if (stored != now + level)
		*demand = now + level;
	return level;
}

static __always_inline struct demand_set *demands_set_of(const struct rank *rank, __u64 hash)
{
	return array_at(&demands, set_of_hash(hash, settings.trust_sets) +
					  (rank_has_own_tables(rank) ? settings.trust_sets : 0));
}

// The level of a source or network. One that is not in the table is among the lightest.
static __always_inline __u64 demands_find(const struct workspace *work, __u64 hash)
{
	const struct demand_set *set = demands_set_of(&work->rank, hash);

#pragma unroll
	for (int i = 0; likely(set) && i < DEMAND_SET_SLOTS; i++)
		if (set->slot[i].tag == (__u32)hash)
			return demand_level(set->slot[i].demand, work->clock.sender_levels);
	return 0;
}

// A new key takes the slot of the lightest. Its first sample stands for no other packets, or each
// forged source would seem to have sent several.
VERIFIED_ONCE int demands_add(const struct workspace *work, __u64 hash,
			      const struct demand_step *sample)
{
	struct demand_set *set =
		settings.trust_sets && work ? demands_set_of(&work->rank, hash) : NULL;
	__u64 index = 0;

	if (!set || !sample)
		return 0;

	__u32 now = work->clock.sender_levels;

#pragma unroll
	for (__u64 i = 0; i < DEMAND_SET_SLOTS; i++) {
		__u64 level = set->slot[i].demand - now;
		__u64 candidate =
			(level & negative_mask(level - MOST_DEMAND)) * DEMAND_SET_SLOTS + i;

		if (set->slot[i].tag == (__u32)hash) {
			index = i;
			break;
		}
		index = i ? branchless_least(index, candidate) : candidate;
	}

	struct demand_slot *slot = &set->slot[opaque(index) % DEMAND_SET_SLOTS];

	if (slot->tag == (__u32)hash)
		demand_add(&slot->demand, now, sample->level, sample->dice);
	else
		*slot = (struct demand_slot){ (__u32)hash, now + sample->own_level };
	return 0;
}
