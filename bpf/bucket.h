// One token bucket, kept as the time at which it will be full again (GCRA).
#pragma once

#include "table.h"

enum operation { OPERATION_CHECK, OPERATION_CHARGE, OPERATION_REFUND };
enum outcome { OUTCOME_FITS, OUTCOME_REFUSED, OUTCOME_RACED };

static __always_inline __u64 bucket_cost(const struct limit_plan *limit,
					 const struct packet *packet)
{
	return limit->unit_cost * (limit->counts_bytes ? packet->bytes : packet->segments);
}

// May move `now` forward.
static __always_inline __u64 bucket_debt(const struct limit_plan *limit, struct packet *packet,
					 __u64 word, __u64 *now)
{
	if (likely(word - *now <= limit->max_debt))
		return word - *now;
	if ((__s64)(word - *now) < 0)
		return 0;
	// Either the word is a leftover, or this CPU stalled after reading the clock while others
	// went on charging. Only a fresh reading tells which.
	packet->precise_ns = 0;
	*now = clock_of_limit(limit, packet);
	return word - *now <= limit->max_debt ? word - *now : 0;
}

// A full bucket admits even a packet larger than itself, which would otherwise never pass.
static __always_inline bool bucket_has_room(const struct limit_plan *limit, __u64 debt, __u64 cost)
{
	return debt + cost <= limit->depth || !debt;
}

static __always_inline bool bucket_fits(const struct limit_plan *limit, const struct packet *packet,
					__u64 debt, __u64 cost)
{
	if (bucket_has_room(limit, debt, cost))
		return true;
	// The rest of a datagram whose first fragment passed may overdraw.
	return unlikely(packet->traits & TRAIT_FOLLOWS_FIRST) &&
	       debt + cost <= limit->depth + MAX_DATAGRAM_BYTES * limit->unit_cost;
}

// A refusal writes nothing, so a flood does not bounce the cache line between CPUs.
static __always_inline enum outcome bucket_apply_to_word(const struct limit_plan *limit,
							 struct packet *packet, __u64 *place,
							 enum operation operation)
{
	__u64 cost = bucket_cost(limit, packet);

	if (operation == OPERATION_REFUND) {
		__sync_fetch_and_sub(place, cost);
		return OUTCOME_FITS;
	}

	__u64 now = clock_of_limit(limit, packet), word = READ_ONCE(*place);
	__u64 debt = bucket_debt(limit, packet, word, &now);

	if (!bucket_fits(limit, packet, debt, cost))
		return OUTCOME_REFUSED;
	if (operation == OPERATION_CHECK ||
	    __sync_val_compare_and_swap(place, word, now + debt + cost) == word)
		return OUTCOME_FITS;
	return OUTCOME_RACED;
}

VERIFIED_ONCE enum outcome bucket_open(const struct limit_plan *limit, struct packet *packet,
				       struct slot_set *set, __u64 tag)
{
	if (!limit || !packet || !set)
		return OUTCOME_REFUSED;

	__u64 now = clock_of_limit(limit, packet), cost = bucket_cost(limit, packet);
	__u32 index = table_is_shared(set, limit)
			      ? table_choose_among_limits(set, packet, limit, cost)
			      : table_choose_own(set, limit, now);

	return table_claim(set, index, tag, now + cost) ? OUTCOME_FITS : OUTCOME_RACED;
}

static __always_inline enum outcome bucket_apply(const struct limit_plan *limit,
						 struct packet *packet, enum operation operation)
{
	__u64 *word;

	if (unlikely(!limit->unit_cost))
		return OUTCOME_REFUSED;
	if (limit->key_parts) {
		__u64 tag = table_tag(limit, packet);
		struct slot_set *set = table_set(limit, tag);

		if (!set)
			return OUTCOME_FITS;

		struct slot *slot = table_find(set, tag);

		if (!slot)
			return operation == OPERATION_CHARGE ? bucket_open(limit, packet, set, tag)
							     : OUTCOME_FITS;
		word = &slot->word;
	} else {
		struct shared_bucket *shared = array_at(&shared_buckets, limit->id);

		if (!shared)
			return OUTCOME_FITS;
		word = &shared->word;
	}
	return bucket_apply_to_word(limit, packet, word, operation);
}
