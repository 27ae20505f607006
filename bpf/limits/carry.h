// Keeps how full each bucket is when a limit's numbers change. While the limit has FEATURE_CARRIES,
// a packet first brings its key's state over from the previous id, unless that has been done.
// Userspace then has the same done for every other key, and takes the feature away.
//
// The previous state is left where there is room, since the change may yet be undone.
#pragma once

#include "core/workspace.h"
#include "limits/keys.h"
#include "limits/limit.h"

static __always_inline __u64 scaled_down(__u64 value, const struct ratio *ratio)
{
	return value / ratio->per * ratio->times + value % ratio->per * ratio->times / ratio->per;
}

// For a window's count, which would drift with each change if it were always rounded one way.
static __always_inline __u64 scaled_to_nearest(__u64 value, const struct ratio *ratio)
{
	return (scaled_down(2 * value, ratio) + 1) / 2;
}

static __always_inline struct record warmth_carried(const struct carry *carry,
						    const struct record *previous, __u64 tag)
{
	__u64 work = previous->warmth.step_work;

	return (struct record){
		.tag = tag,
		.lapses_ns = previous->lapses_ns - carry->previous.warm_up.memory_ns +
			     carry->limit.warm_up.memory_ns,
		.warmth.earned = scaled_down(previous->warmth.earned, &carry->warm_up_period),
		.warmth.step_work = scaled_down(work & ~STEP_HAS_REFUSED, &carry->warm_up_step) |
				    (work & STEP_HAS_REFUSED),
	};
}

VERIFIED_ONCE int carry_warmth(const struct carry *carry, const struct clock *clock, __u64 tag)
{
	if (!(settings.limit_features & FEATURE_WARM_UP) || !carry || !clock ||
	    !carry->limit.warm_up.period)
		return 0;

	const struct record *previous =
		warm_up_record(&carry->previous, limit_tag(&carry->previous, tag), clock);

	if (!previous || previous->lapses_ns <= clock->coarse_ns)
		return 0;

	struct record *record = warm_up_record(&carry->limit, tag, clock);

	if (carry->limit.key_parts)
		record = record ? NULL
				: records_place_for(&warmths, RECORD_SETS, tag, OWNER_LIMIT, clock);
	if (record)
		*record = warmth_carried(carry, previous, tag);
	return 0;
}

// Sets `charge->now` to the time from which the key's debt counts.
VERIFIED_ONCE int carry_price(const struct limit_plan *limit, struct clock *clock,
			      struct charge *charge)
{
	if (limit && clock && charge)
		bucket_price(limit, features_of(limit) & ~(__u32)FEATURE_LEASE, clock, charge);
	return 0;
}

// What is within the burst stays the same part of it, and an overdraft as many packets or bytes.
VERIFIED_ONCE __u64 carry_debt(const struct carry *carry, __u64 debt)
{
	if (!carry)
		return 0;

	const struct limit_plan *previous = &carry->previous, *limit = &carry->limit;

	if (features_of(limit) & FEATURE_SLIDING_WINDOW)
		debt = scaled_down(debt, &carry->window);
	else if (features_of(limit) & FEATURE_FIXED_WINDOW)
		debt = debt / previous->window * limit->window +
		       least_of(scaled_to_nearest(debt % previous->window, &carry->depth),
				limit->depth + MAX_DATAGRAM_BYTES);
	else if (debt < previous->depth)
		debt = scaled_down(debt, &carry->depth);
	else
		debt = limit->depth + scaled_down(debt - previous->depth, &carry->cost);
	return debt;
}

// The charge comes with the previous tag and word, and is left with the new tag, and the word that
// this should have in `charged`. Returns the debt, of which 0 needs no carrying.
VERIFIED_ONCE __u64 carry_reprice(const struct carry *carry, struct clock *clock,
				  struct charge *charge)
{
	if (!carry || !clock || !charge)
		return 0;
	carry_price(&carry->previous, clock, charge);

	__u64 debt = carry_debt(carry, slot_debt(&carry->previous, charge->word, charge->now));

	charge->tag = limit_tag(&carry->limit, charge->tag);
	carry_price(&carry->limit, clock, charge);

	// Any more would be taken for a leftover. A warm-up's advance is less than a step.
	__u64 most = carry->limit.max_debt - carry->limit.warm_up.step;

	if (features_of(&carry->limit) & FEATURE_FIXED_WINDOW)
		most -= most % carry->limit.window + carry->limit.window - carry->limit.depth;
	debt = least_of(debt, most);
	charge->charged = charge->now + debt;
	return debt;
}

// Leaves in the word no less debt than `charge->charged` stands for. Returns false if the slot is
// another key's.
VERIFIED_ONCE int carry_raise(const struct limit_plan *limit, const struct charge *charge)
{
	__u64 *word = limit && charge ? bucket_word(limit, features_of(limit), charge) : NULL;

#pragma nounroll
	for (int attempt = 0; word && attempt < SET_SLOTS; attempt++) {
		__u64 seen = READ_ONCE(*word);

		if (slot_debt(limit, seen, charge->now) >= charge->charged - charge->now ||
		    __sync_val_compare_and_swap(word, seen, charge->charged) == seen)
			break;
	}
	return word != NULL;
}

// A ring of cells on its way to another key's tag, and perhaps to another length of cell.
struct ring_move {
	__u64 previous_newest;
	__u64 newest;
	__u64 previous_sum; // of the cells that have been moved
};

static __always_inline __u64 ring_take(const struct window *from, const struct ring_move *move,
				       __u64 tag, __u64 age)
{
	return sliding_count_at(from, tag, move->previous_newest, opaque(age) % WINDOW_CELLS);
}

// Each cell keeps its age. The two rings may be one, so the cells are moved in cycles, each into
// the place of the one that is moved next.
VERIFIED_ONCE int carry_cells(const struct carry *carry, const struct window *from,
			      const struct charge *charge, __u64 previous_now)
{
	struct window *to = charge ? sliding_window_of(charge) : NULL;

	if (!(settings.limit_features & FEATURE_SLIDING_WINDOW) || !carry || !from || !to)
		return 0;

	struct ring_move move = { previous_now / carry->previous.window,
				  charge->now / carry->limit.window, 0 };
	__u64 shift = (move.previous_newest - move.newest) % WINDOW_CELLS;
	__u64 first_age = 0, age = 0, held = ring_take(from, &move, charge->tag, 0);

#pragma nounroll
	for (int moved = 0; moved < WINDOW_CELLS; moved++) {
		__u64 next_age = (age + shift) % WINDOW_CELLS;
		__u64 closes_cycle = sign_bit((next_age ^ first_age) - 1);
		__u64 count = -scaled_to_nearest(move.previous_sum, &carry->depth);

		move.previous_sum += held;
		count += scaled_to_nearest(move.previous_sum, &carry->depth);
		first_age += closes_cycle;
		next_age += closes_cycle;
		held = ring_take(from, &move, charge->tag, next_age);
		to->cell[opaque(move.newest - age) % WINDOW_CELLS] =
			cell_check(charge->tag, move.newest - age) | count;
		age = next_age;
	}
	return 0;
}

// Once, or packets would be held to the previous rate as well.
VERIFIED_ONCE int carry_shared(struct carry *carry, struct clock *clock, struct charge *charge,
			       __u32 occasion)
{
	if (!carry || !clock || !charge)
		return 0;

	const struct shared_bucket *previous = array_at(&shared_buckets, carry->previous.id);
	struct shared_bucket *bucket = array_at(&shared_buckets, carry->limit.id);

	if (!previous || !bucket)
		return 0;
	if (occasion == CARRY_AHEAD)
		bucket->lease = previous->lease;
	charge->word = READ_ONCE(previous->word);
	if (carry_reprice(carry, clock, charge))
		carry_raise(&carry->limit, charge);
	carry->is_done = occasion != CARRY_AHEAD;
	return 0;
}

VERIFIED_ONCE int carry_find(const struct limit_plan *limit, struct charge *charge, __u64 tag)
{
	if (!limit || !charge)
		return false;
	charge->tag = limit_tag(limit, tag);
	return table_find(limit, charge);
}

// Gives the key a slot under the new id, unless it has one or needs none. Returns whether it did.
static __always_inline bool carry_claim(const struct carry *carry, struct clock *clock,
					struct charge *charge, __u64 tag)
{
	const struct limit_plan *limit = &carry->limit;

	if (!carry_reprice(carry, clock, charge))
		return false;
#pragma nounroll
	for (int attempt = 0; attempt < 2 && !carry_find(limit, charge, tag); attempt++) {
		struct slot_set *set = table_set(charge);

		if (set && table_take(set,
				      table_choose_among_limits(set, clock, limit,
								charge->charged - charge->now, tag),
				      charge) == OUTCOME_FITS)
			return charge->slot != SLOT_OF_NEW_KEY;
		// A packet of the key may have come between the slot's tag and its word.
		if (carry_raise(limit, charge))
			return true;
	}
	return false;
}

// `tag` has the new id. `charge` is scratch space.
VERIFIED_ONCE int carry_key(__u64 tag, struct clock *clock, struct charge *charge, __u32 occasion)
{
	struct carry *carry = carry_of_id(tag & TAG_ID_MASK);

	if (!clock || !charge || !carry || carry->limit.id != (tag & TAG_ID_MASK) || carry->is_done)
		return 0;
	*charge = (struct charge){ 0 };
	carry_warmth(carry, clock, tag);
	if (carry->limit.features & FEATURE_SHARED)
		return carry_shared(carry, clock, charge, occasion);
	if (!carry_find(&carry->previous, charge, tag))
		return 0;

	__u32 previous_place = charge->set * SET_SLOTS + charge->slot;

	if (carry_claim(carry, clock, charge, tag) &&
	    (features_of(&carry->limit) & FEATURE_SLIDING_WINDOW))
		carry_cells(carry, array_at(&windows, previous_place), charge,
			    clock_of_limit(clock, &carry->previous, features_of(&carry->previous)));
	return 0;
}

// Makes room for the keys that are yet to be carried. `charge` is scratch space.
VERIFIED_ONCE int carry_drop_previous(__u64 tag, const struct clock *clock, struct charge *charge)
{
	const struct carry *carry = carry_of_id(tag & TAG_ID_MASK);

	if (!clock || !charge || !carry || !carry->limit.key_parts || !carry->is_sole_heir)
		return 0;
	tag = limit_tag(&carry->previous, tag);

	struct record *warmth = features_of(&carry->previous) & FEATURE_WARM_UP
					? records_find(&warmths, tag, clock)
					: NULL;

	if (warmth)
		warmth->lapses_ns = 0;

	struct slot_set *set = carry_find(&carry->previous, charge, tag) ? table_set(charge) : NULL;

	if (set)
		__sync_val_compare_and_swap(&table_slot(set, charge)->tag, tag, 0);
	return 0;
}

// The tag of the packet's key, or 0 if the limit that applies to it carries nothing.
VERIFIED_ONCE __u64 carry_tag_of(const struct packet *packet, const struct limit_plan *limit,
				 __u32 exception)
{
	limit = limit ? limit_or_exception(limit, exception) : NULL;
	return packet && limit && (limit->features & FEATURE_CARRIES)
		       ? packet_tag(limit, features_of(limit), packet)
		       : 0;
}

// Before the limit is checked. `exception` is what limit_find_exception() says.
static __always_inline void carry_for_packet(struct workspace *work, const struct limit_plan *limit,
					     __u32 exception, struct charge *scratch)
{
	if (likely(!(limit->features & FEATURE_CARRIES)))
		return;

	__u64 tag = carry_tag_of(&work->packet, limit, exception);

	if (tag)
		carry_key(tag, &work->clock, scratch, CARRY_ON_USE);
}

VERIFIED_ONCE int carry_as_asked(__u64 tag, struct clock *clock, struct charge *charge,
				 __u32 occasion)
{
	if (occasion == CARRY_AHEAD)
		return carry_key(tag, clock, charge, occasion);
	// A command that was killed before its commit has left carries for ids that are not in use.
	if (!limit_of_id(tag & TAG_ID_MASK))
		return 0;
	carry_key(tag, clock, charge, occasion);
	return carry_drop_previous(tag, clock, charge);
}

// For the struct carry_batch after the Ethernet header.
static __always_inline void carry_batch(struct __sk_buff *skb)
{
	struct clock clock = { 0 };
	struct charge charge;
	__u64 occasion = 0, tag = 0;

	__builtin_memset(&charge, 0, sizeof(charge));
	clock_set(&clock);
	bpf_skb_load_bytes(skb, ETH_HLEN, &occasion, sizeof(occasion));
#pragma nounroll
	for (__u32 i = 0; i < CARRY_BATCH_TAGS; i++) {
		if (bpf_skb_load_bytes(skb, ETH_HLEN + (i + 1) * sizeof(tag), &tag, sizeof(tag)) ||
		    !tag)
			break;
		carry_as_asked(tag, &clock, &charge, (__u32)occasion);
	}
}
