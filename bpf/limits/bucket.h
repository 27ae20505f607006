// The algorithms whose state is one word: the token bucket, kept as the time at which it will be
// full again (GCRA), and the fixed window, kept as the window's end plus its count.
#pragma once

#include "limits/lease.h"
#include "limits/table.h"
#include "limits/warm_up.h"

static __always_inline bool is_fixed_window(const struct limit_plan *limit)
{
	return limit->algorithm == ALGORITHM_FIXED_WINDOW && settings.has_fixed_windows;
}

static __always_inline bool is_queue(const struct limit_plan *limit)
{
	return unlikely(limit->queues) && settings.has_queues;
}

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

static __always_inline void fixed_window_reprice(const struct limit_plan *limit,
						 struct charge *charge)
{
	charge->now += limit->window - charge->now % limit->window;
	// One that may overdraw does that instead, which whole windows would leave it no room to do.
	if (unlikely(charge->cost > limit->depth) && !charge->may_overdraw)
		charge->cost =
			(windows_filled_by(limit, charge->cost) - 1) * limit->window + limit->depth;
}

// Sets what the charge costs, and the time at which it pays.
static __always_inline void bucket_price(const struct limit_plan *limit, struct clock *clock,
					 struct charge *charge)
{
	charge->now = clock_of_limit(clock, limit);
	charge->cost = limit->unit_cost * charge->amount;
	charge->kept = charge->reserve;
	if (likely(!limit->is_repriced))
		return;
	if (is_leased(limit))
		charge->cost = lease_cost(limit, clock, charge->amount);
	if (is_fixed_window(limit))
		fixed_window_reprice(limit, charge);
	if (warms_up(limit))
		warm_up_reprice(limit, clock, charge);
}

// The word is further ahead than any charge leaves it. Either it is a leftover, or this CPU stalled
// after reading the clock while others went on charging. Only a fresh reading tells which.
VERIFIED_ONCE __u64 bucket_doubted_debt(const struct limit_plan *limit, struct clock *clock,
					struct charge *charge)
{
	if (!limit || !clock || !charge)
		return 0;
	clock_set(clock);
	charge->now = clock_of_limit(clock, limit);
	return slot_debt(limit, charge->word, charge->now);
}

// May move `charge->now` forward.
static __always_inline __u64 bucket_debt(const struct limit_plan *limit, struct clock *clock,
					 struct charge *charge)
{
	__u64 debt = charge->word - charge->now;

	debt &= ~negative_mask(debt);
	return likely(debt <= limit->max_debt) ? debt : bucket_doubted_debt(limit, clock, charge);
}

// The rest of a datagram whose first fragment passed may overdraw.
VERIFIED_ONCE int bucket_allows_overdraft(const struct limit_plan *limit, const struct clock *clock,
					  const struct charge *charge)
{
	return limit && clock && charge && !charge->kept &&
	       charge->used + charge->cost <=
		       limit->depth + limit_cost(limit, clock, MAX_DATAGRAM_BYTES);
}

// A full bucket admits even a charge larger than itself, which would otherwise never pass.
static __always_inline bool bucket_fits(const struct limit_plan *limit, const struct clock *clock,
					const struct charge *charge)
{
	// A queue bounds the wait, which is the debt that a charge finds.
	__u64 needed = charge->kept + (is_queue(limit) ? 0 : charge->cost);

	return charge->used + needed <= limit->depth || !charge->used ||
	       (unlikely(charge->may_overdraw) && bucket_allows_overdraft(limit, clock, charge));
}

// Gives the charge its word. Returns false for a new key.
static __always_inline bool bucket_find(const struct limit_plan *limit, struct charge *charge)
{
	if (limit->storage == STORAGE_KEYED_WORD)
		return table_find(limit, charge);

	const struct shared_bucket *bucket = array_at(&shared_buckets, limit->id);

	charge->slot = 0;
	charge->word = bucket ? READ_ONCE(bucket->word) : 0;
	return true;
}

static __always_inline bool bucket_check(const struct limit_plan *limit, struct clock *clock,
					 struct charge *charge)
{
	bucket_price(limit, clock, charge);
	if (!bucket_find(limit, charge)) {
		charge->used = charge->debt = 0;
		return true;
	}
	charge->used = charge->debt = bucket_debt(limit, clock, charge);
	// Whole windows above the count are owed, or have begun unseen by this CPU.
	if (unlikely(is_fixed_window(limit)))
		charge->used %= limit->window;
	return bucket_fits(limit, clock, charge);
}

// The word that the check read, or null if its slot has gone to another key.
static __always_inline __u64 *bucket_word(const struct limit_plan *limit,
					  const struct charge *charge)
{
	if (limit->storage != STORAGE_KEYED_WORD)
		return array_at(&shared_buckets, limit->id);

	struct slot_set *set = table_set(limit, charge->tag);

	if (unlikely(!set))
		return NULL;

	struct slot *slot = table_slot(set, charge);

	return likely(READ_ONCE(slot->tag) == charge->tag) ? &slot->word : NULL;
}

static __always_inline enum outcome bucket_take(const struct limit_plan *limit, struct clock *clock,
						struct charge *charge)
{
	if (charge->slot == SLOT_OF_NEW_KEY) {
		struct slot_set *set = table_set(limit, charge->tag);

		return likely(set) ? table_claim(set, limit, clock, charge, charge->cost)
				   : OUTCOME_FITS;
	}

	__u64 *word = bucket_word(limit, charge), charged = charge->now + charge->debt + charge->cost;

	if (unlikely(charge->may_overdraw) && is_fixed_window(limit))
		charged += limit->window * (windows_overdrawn_by(limit, charge->used + charge->cost) -
					    windows_overdrawn_by(limit, charge->used));
	return likely(word && __sync_val_compare_and_swap(word, charge->word, charged) == charge->word)
		       ? OUTCOME_FITS
		       : OUTCOME_RACED;
}

static __always_inline enum outcome bucket_commit(const struct limit_plan *limit,
						  struct clock *clock, struct charge *charge)
{
	if (unlikely(bucket_take(limit, clock, charge) != OUTCOME_FITS))
		return OUTCOME_RACED;
	if (likely(!limit->is_repriced))
		return OUTCOME_FITS;
	if (is_leased(limit))
		lease_count(limit, charge, 1);
	if (warms_up(limit))
		warm_up_note_work(limit, clock, charge);
	return OUTCOME_FITS;
}

static __always_inline void bucket_refund(const struct limit_plan *limit,
					  const struct charge *charge)
{
	__u64 *word = bucket_word(limit, charge);

	if (word)
		__sync_fetch_and_sub(word, charge->cost);
	if (is_leased(limit))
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
	if (is_fixed_window(limit))
		return charge->now - clock_of_limit(clock, limit) + charge->debt - charge->used;
	return charge->debt + (limit->queues ? 0 : charge->cost) - limit->depth;
}
