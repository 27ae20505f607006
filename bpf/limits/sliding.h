// The sliding window: a ring of cells, of which all but the newest span exactly one period. What
// was admitted thus counts for a period and up to one cell more, and no period holds too much.
#pragma once

#include "limits/bucket.h"

#define CELL_COUNT_MASK ((1ULL << CELL_COUNT_BITS) - 1)

// One for each slot of the sets that sliding windows use, which are the first of the table.
ARRAY(windows, struct window, 0);

static __always_inline __u64 cell_check(__u64 tag, __u64 cell_number)
{
	return ((tag >> 16) + cell_number) << CELL_COUNT_BITS;
}

static __always_inline __u64 cell_count(__u64 cell, __u64 check)
{
	return cell & CELL_COUNT_MASK & negative_mask(((cell ^ check) >> CELL_COUNT_BITS) - 1);
}

static __always_inline struct window *sliding_window_of(const struct limit_plan *limit, __u64 tag,
							const struct slot_set *set,
							const struct slot *slot)
{
	return array_at(&windows,
			table_set_index(limit, tag) * SET_SLOTS + (__u32)(slot - set->slot));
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

VERIFIED_ONCE enum outcome sliding_apply_to_slot(const struct limit_plan *limit,
						 struct packet *packet, struct slot *slot,
						 struct window *window, enum operation operation)
{
	if (!settings.has_sliding_windows || !limit || !packet || !slot || !window)
		return OUTCOME_FITS;

	__u64 now = clock_of_limit(limit, packet), newest = now / limit->window, tag = slot->tag;
	__u64 *place = &window->cell[newest % WINDOW_CELLS];
	__u64 cell = READ_ONCE(*place), check = cell_check(tag, newest);
	__u64 in_newest = cell_count(cell, check), used = in_newest,
	      cost = bucket_cost(limit, packet);

	if (operation == OPERATION_REFUND) {
		if (in_newest >= cost)
			__sync_val_compare_and_swap(place, cell, cell - cost);
		return OUTCOME_FITS;
	}
	for (__u64 age = 1; age < WINDOW_CELLS; age++)
		used += cell_count(window->cell[(newest - age) % WINDOW_CELLS],
				   cell_check(tag, newest - age));
	bool owes = sliding_time_owed(limit, slot->word, now);

	if (!bucket_fits(limit, packet, used, cost, 0) ||
	    (owes && !(packet->traits & TRAIT_FOLLOWS_FIRST)))
		return OUTCOME_REFUSED;
	if (operation == OPERATION_CHECK)
		return OUTCOME_FITS;
	if (__sync_val_compare_and_swap(place, cell, check | (in_newest + cost)) != cell)
		return OUTCOME_RACED;

	// Fragments that have overdrawn a whole window are owed for as one packet.
	__u64 word = sliding_word(limit, used, used + cost >= 2 * limit->depth ? used + cost : cost,
				  now);

	if (!owes || word > slot->word)
		slot->word = word;
	return OUTCOME_FITS;
}

VERIFIED_ONCE enum outcome sliding_apply(const struct limit_plan *limit, struct packet *packet,
					 enum operation operation)
{
	if (!settings.has_sliding_windows || !limit || !packet)
		return OUTCOME_FITS;

	__u64 tag = table_tag(limit, packet), span = limit->window * WINDOW_CELLS;
	struct slot_set *set = table_set(limit, tag);

	if (!set)
		return OUTCOME_FITS;

	struct slot *slot = table_find(set, tag);

	if (slot)
		return sliding_apply_to_slot(limit, packet, slot,
					     sliding_window_of(limit, tag, set, slot), operation);
	if (operation != OPERATION_CHARGE)
		return OUTCOME_FITS;
	// Whoever makes the slot, the next attempt finds it and charges it.
	table_claim(set, table_choose(set, limit, packet, span), tag,
		    clock_of_limit(limit, packet) + span);
	return OUTCOME_RACED;
}
