// The algorithms whose state is one word: the token bucket, kept as the time at which it will be
// full again (GCRA), and the fixed window, kept as the window's end plus its count.
//
// `features` is always the limit's, in a form from which the compiler or the verifier can tell
// which of them it cannot have.
#pragma once

#include "limits/lease.h"
#include "limits/table.h"
#include "limits/warm_up.h"

#define WINDOW_PARTS 1024

// A charge that is larger than its window fills this many.
static __always_inline __u64 windows_filled_by(const struct limit_plan *limit, __u64 cost)
{
	return (cost - 1) / limit->depth + 1;
}

// Only whole ones count, or a datagram that ends just past a window's count would close the next.
static __always_inline __u64 windows_overdrawn_by(const struct limit_plan *limit, __u64 count)
{
	return count > limit->depth ? count / limit->depth - 1 : 0;
}

// A window has no refill, so while there is a reserve, half of the window is held back too, and is
// released evenly. The reserve itself is released in the last eighth.
static __always_inline __u64 fixed_window_kept(const struct limit_plan *limit, __u64 reserve,
					       __u64 time_left)
{
	__u64 parts_left = time_left / (limit->window / WINDOW_PARTS);

	return (parts_left * limit->depth / 2 + least_of(8 * parts_left, WINDOW_PARTS) * reserve) /
	       WINDOW_PARTS;
}

static __always_inline void fixed_window_reprice(const struct limit_plan *limit,
						 struct charge *charge)
{
	__u64 time_left = limit->window - charge->now % limit->window;

	charge->now += time_left;
	if (unlikely(charge->kept))
		charge->kept = fixed_window_kept(limit, charge->kept, time_left);
	// One that may overdraw does that instead, which whole windows would leave it no room to
	// do.
	if (unlikely(charge->cost > limit->depth) && !charge->may_overdraw)
		charge->cost =
			(windows_filled_by(limit, charge->cost) - 1) * limit->window + limit->depth;
}

// Sets what the charge costs, and the time at which it pays.
static __always_inline void bucket_price(const struct limit_plan *limit, __u32 features,
					 struct clock *clock, struct charge *charge)
{
	charge->now = clock_of_limit(clock, limit, features);
	charge->cost = limit_cost(limit, features, clock, charge->amount);
	charge->kept = charge->reserve;
	if (features & FEATURE_FIXED_WINDOW)
		fixed_window_reprice(limit, charge);
	if (features & FEATURE_WARM_UP)
		warm_up_reprice(limit, clock, charge);
}

// May move `charge->now` forward.
static __always_inline __u64 bucket_debt(const struct limit_plan *limit, __u32 features,
					 struct clock *clock, struct charge *charge)
{
	__u64 debt = charge->word - charge->now;

	if (likely(debt <= limit->max_debt))
		return debt;
	if (likely((__s64)debt < 0))
		return 0;
	// Either the word is a leftover, or this CPU stalled after reading the clock while others
	// went on charging. Only a fresh reading tells which.
	clock_set(clock);
	charge->now = clock_of_limit(clock, limit, features);
	return slot_debt(limit, charge->word, charge->now);
}

// A full bucket admits even a charge larger than itself, which would otherwise never pass.
static __always_inline bool bucket_fits(const struct limit_plan *limit, __u32 features,
					const struct clock *clock, const struct charge *charge)
{
	// A queue bounds the wait, which is the debt that a charge finds.
	__u64 needed = charge->kept + (features & FEATURE_QUEUE ? 0 : charge->cost);

	if (charge->used + needed <= limit->depth || unlikely(!charge->used))
		return true;
	// The rest of a datagram whose first fragment passed may overdraw.
	return charge->may_overdraw && !charge->kept &&
	       charge->used + charge->cost <=
		       limit->depth + limit_cost(limit, features, clock, MAX_DATAGRAM_BYTES);
}

// Gives the charge its word. Returns false for a new key.
static __always_inline bool bucket_find(const struct limit_plan *limit, __u32 features,
					struct charge *charge)
{
	if (!(features & FEATURE_SHARED))
		return table_find(limit, charge);

	const struct shared_bucket *bucket = array_at(&shared_buckets, limit->id);

	charge->slot = 0;
	charge->word = likely(bucket) ? READ_ONCE(bucket->word) : 0;
	return true;
}

static __always_inline bool bucket_check(const struct limit_plan *limit, __u32 features,
					 struct clock *clock, struct charge *charge)
{
	bool is_found = bucket_find(limit, features, charge);

	bucket_price(limit, features, clock, charge);
	charge->used = charge->debt = 0;
	if (is_found) {
		charge->used = charge->debt = bucket_debt(limit, features, clock, charge);
		// Whole windows above the count are owed, or have begun unseen by this CPU.
		if (features & FEATURE_FIXED_WINDOW)
			charge->used %= limit->window;
		if (!bucket_fits(limit, features, clock, charge))
			return false;
	}
	charge->charged = charge->now + charge->debt + charge->cost;
	if ((features & FEATURE_FIXED_WINDOW) && charge->may_overdraw && is_found)
		charge->charged +=
			limit->window * (windows_overdrawn_by(limit, charge->used + charge->cost) -
					 windows_overdrawn_by(limit, charge->used));
	return true;
}

// The word that the check read, or null if its slot has gone to another key.
static __always_inline __u64 *bucket_word(const struct limit_plan *limit, __u32 features,
					  const struct charge *charge)
{
	_Static_assert(offsetof(struct shared_bucket, word) == 0, "a null bucket has a null word");
	if (features & FEATURE_SHARED)
		return (__u64 *)array_at(&shared_buckets, limit->id);

	struct slot_set *set = table_set(charge);

	if (unlikely(!set))
		return NULL;

	struct slot *slot = table_slot(set, charge);

	return likely(READ_ONCE(slot->tag) == charge->tag) ? &slot->word : NULL;
}

static __always_inline enum outcome bucket_take(const struct limit_plan *limit, __u32 features,
						struct clock *clock, struct charge *charge)
{
	if (unlikely(charge->slot == SLOT_OF_NEW_KEY)) {
		struct slot_set *set = table_set(charge);

		return likely(set) ? table_claim(set, limit, features, clock, charge, charge->cost)
				   : OUTCOME_FITS;
	}

	__u64 *word = bucket_word(limit, features, charge), seen = charge->word;

	return likely(word && __sync_val_compare_and_swap(word, seen, charge->charged) == seen)
		       ? OUTCOME_FITS
		       : OUTCOME_RACED;
}

static __always_inline enum outcome bucket_commit(const struct limit_plan *limit, __u32 features,
						  struct clock *clock, struct charge *charge)
{
	if (unlikely(bucket_take(limit, features, clock, charge) != OUTCOME_FITS))
		return OUTCOME_RACED;
	if (features & FEATURE_LEASE)
		lease_count(limit, charge, 1);
	return OUTCOME_FITS;
}

static __always_inline void bucket_refund(const struct limit_plan *limit,
					  const struct charge *charge)
{
	__u64 *word = bucket_word(limit, features_of(limit), charge);

	if (word)
		__sync_fetch_and_sub(word, charge->cost);
	if (features_of(limit) & FEATURE_LEASE)
		lease_count(limit, charge, -1);
}

// How long a charge that a queue has admitted must wait for its slot.
static __always_inline __u64 bucket_wait_ns(const struct limit_plan *limit,
					    const struct charge *charge)
{
	return charge->debt > limit->queue_lead
		       ? (charge->debt - limit->queue_lead) / limit->units_per_ns
		       : 0;
}

// In the limit's units, until a refused charge would fit.
static __always_inline __u64 bucket_time_to_fit(const struct limit_plan *limit, struct clock *clock,
						const struct charge *charge)
{
	if (limit->features & FEATURE_FIXED_WINDOW)
		return charge->now - clock_of_limit(clock, limit, features_of(limit)) +
		       charge->debt - charge->used;
	return charge->debt + (limit->features & FEATURE_QUEUE ? 0 : charge->cost) - limit->depth;
}
