// The sliding window: a ring of cells, of which all but the newest span exactly one period. What
// was admitted thus counts for a period and up to one cell more, and no period holds too much.
#pragma once

#include "limits/bucket.h"

// One for each slot of the sets that sliding windows use, which are the first of the table.
ARRAY(windows, struct window, 0);

static __always_inline __u64 cell_check(__u64 tag, __u64 cell_number)
{
	return ((tag >> 16) + cell_number) << CELL_COUNT_BITS;
}

static __always_inline __u64 cell_count(__u64 cell, __u64 check)
{
	__u64 count = cell ^ check;

	return count & negative_mask((count >> CELL_COUNT_BITS) - 1);
}

static __always_inline struct window *sliding_window_of(const struct charge *charge)
{
	return array_at(&windows, charge->set * SET_SLOTS + charge->slot);
}

// The word of a key's slot keeps it in the table, the heaviest the longest, for up to two laps of
// the ring. Any more is the time for which it owes for a packet larger than the window.
static __always_inline __u64 sliding_time_owed(const struct limit_plan *limit, __u64 word,
					       __u64 now)
{
	return slot_debt(limit, word, now + 2 * WINDOW_CELLS * limit->window);
}

static __always_inline __u64 sliding_word(const struct limit_plan *limit, __u64 used, __u64 cost,
					  __u64 now)
{
	__u64 cells = used < limit->depth ? used * WINDOW_CELLS / limit->depth : WINDOW_CELLS;

	if (unlikely(cost > limit->depth))
		cells = WINDOW_CELLS + windows_filled_by(limit, cost) * (WINDOW_CELLS - 1);
	return now + limit->window * (WINDOW_CELLS + cells);
}

// What the key was admitted so many cells before the newest.
static __always_inline __u64 sliding_count_at(const struct window *window, __u64 tag, __u64 newest,
					      __u64 age)
{
	return cell_count(window->cell[(newest - age) % WINDOW_CELLS],
			  cell_check(tag, newest - age));
}

// What the key was admitted in the whole ring. The cells up to the newest are of this lap, and the
// rest of the one before.
static __always_inline __u64 sliding_sum(const struct window *window, __u64 tag, __u64 newest)
{
	__u64 place = opaque(newest) % WINDOW_CELLS, check = cell_check(tag, newest - place),
	      sum = 0;

#pragma unroll
	for (__u64 i = 0; i < WINDOW_CELLS; i++) {
		sum += cell_count(window->cell[i], check);
		check += 1ULL << CELL_COUNT_BITS;
		if (unlikely(i == place)) {
			check -= (__u64)WINDOW_CELLS << CELL_COUNT_BITS;
			barrier_var(check);
			// To the verifier, the paths that have passed it are then all alike.
			place = WINDOW_CELLS;
			barrier_var(place);
		}
		barrier_var(sum);
	}
	return sum;
}

// For a charge that has its slot's word, which it exchanges for that of the newest cell.
static __always_inline bool sliding_check_cells(const struct limit_plan *limit,
						const struct clock *clock, struct charge *charge)
{
	const struct window *window = sliding_window_of(charge);

	if (unlikely(!window))
		return true;

	__u64 newest = charge->now / limit->window;
	__u64 cell = READ_ONCE(window->cell[newest % WINDOW_CELLS]);

	charge->debt = sliding_time_owed(limit, charge->word, charge->now);
	charge->word = cell;
	// After the newest cell was read, so that whatever this misses fails the commit.
	charge->used = sliding_sum(window, charge->tag, newest);
	return bucket_fits(limit, 0, clock, charge) && (!charge->debt || charge->may_overdraw);
}

static __always_inline bool sliding_check(const struct limit_plan *limit, struct clock *clock,
					  struct charge *charge)
{
	charge->now = clock_of_limit(clock, limit, features_of(limit));
	charge->cost = charge->amount;
	charge->kept = charge->reserve;
	charge->used = charge->debt = 0;
	return !table_find(limit, charge) || sliding_check_cells(limit, clock, charge);
}

// A slot's cells may be the key's own, from before it was evicted, so they are checked too.
static __always_inline enum outcome sliding_open(struct slot_set *set,
						 const struct limit_plan *limit,
						 struct clock *clock, struct charge *charge)
{
	__u64 span = limit->window * WINDOW_CELLS;

	charge->word = charge->charged = charge->now + span;
	if (table_claim(set, limit, features_of(limit), clock, charge, span) != OUTCOME_FITS)
		return OUTCOME_RACED;
	return charge->slot == SLOT_OF_NEW_KEY || sliding_check_cells(limit, clock, charge)
		       ? OUTCOME_FITS
		       : OUTCOME_REFUSED;
}

static __always_inline enum outcome sliding_commit(const struct limit_plan *limit,
						   struct clock *clock, struct charge *charge)
{
	struct slot_set *set = table_set(charge);

	if (unlikely(!set))
		return OUTCOME_FITS;

	enum outcome outcome = charge->slot == SLOT_OF_NEW_KEY
				       ? sliding_open(set, limit, clock, charge)
				       : OUTCOME_FITS;

	if (outcome != OUTCOME_FITS || charge->slot == SLOT_OF_NEW_KEY)
		return outcome;

	struct window *window = sliding_window_of(charge);
	struct slot *slot = table_slot(set, charge);
	__u64 newest = charge->now / limit->window, check = cell_check(charge->tag, newest);
	__u64 cost = charge->cost, total = charge->used + cost;

	if (!window || READ_ONCE(slot->tag) != charge->tag ||
	    __sync_val_compare_and_swap(&window->cell[newest % WINDOW_CELLS], charge->word,
					check | (cell_count(charge->word, check) + cost)) !=
		    charge->word)
		return OUTCOME_RACED;

	// Fragments that have overdrawn a whole window are owed for as one packet.
	__u64 word = sliding_word(limit, charge->used, total >= 2 * limit->depth ? total : cost,
				  charge->now);

	if (!charge->debt || word > slot->word)
		slot->word = word;
	return OUTCOME_FITS;
}

static __always_inline void sliding_refund(const struct limit_plan *limit,
					   const struct charge *charge)
{
	struct window *window = sliding_window_of(charge);
	__u64 newest = charge->now / limit->window;

	if (!window)
		return;

	__u64 *place = &window->cell[newest % WINDOW_CELLS], cell = READ_ONCE(*place);

	if (cell_count(cell, cell_check(charge->tag, newest)) >= charge->cost)
		__sync_val_compare_and_swap(place, cell, cell - charge->cost);
}

// In the limit's units, until a refused charge would fit.
static __always_inline __u64 sliding_time_to_fit(const struct limit_plan *limit,
						 const struct charge *charge)
{
	const struct window *window = sliding_window_of(charge);
	__u64 newest = charge->now / limit->window, used = 0, cells_to_wait = 0;

	if (charge->debt || !window)
		return charge->debt;
	for (__u64 age = 0; age < WINDOW_CELLS; age++) {
		used += sliding_count_at(window, charge->tag, newest, age);
		cells_to_wait += sign_bit(limit->depth - used - charge->cost);
	}
	return cells_to_wait * limit->window - charge->now % limit->window;
}
