// The bucket table: finds a key's slot, or takes one for it. Nothing expires and nothing is
// swept, since a full bucket is as good as an unused slot.
#pragma once

#include "core/charge.h"
#include "core/clock.h"

// `key_hash` must be salted with the limit's salt.
static __always_inline __u64 limit_tag(const struct limit_plan *limit, __u64 key_hash)
{
	return (key_hash & ~TAG_ID_MASK) | limit->id;
}

// For a charge that table_find() has seen.
static __always_inline struct slot_set *table_set(const struct charge *charge)
{
	return array_at(&buckets, charge->set);
}

// If the slot is the key's, gives it and its word to the charge.
//
// CPUs that add one key at once can leave it in two slots. Everyone then uses the more indebted,
// so the other has admitted only the packet that made it.
static __always_inline bool table_try_slot(const struct slot_set *set, __u8 index,
					   struct charge *charge)
{
	if (READ_ONCE(set->slot[index].tag) != charge->tag)
		return false;
	charge->slot = index;
	charge->word = READ_ONCE(set->slot[index].word);
#pragma unroll
	for (__u8 twin = 1; twin < SET_SLOTS; twin++) {
		if (twin <= index || likely(READ_ONCE(set->slot[twin].tag) != charge->tag))
			continue;

		__u64 word = READ_ONCE(set->slot[twin].word);

		if ((__s64)(word - charge->word) > 0) {
			charge->slot = twin;
			charge->word = word;
		}
	}
	return true;
}

// Gives the charge its key's set, its slot and that slot's word. Returns false for a new key.
static __always_inline bool table_find(const struct limit_plan *limit, struct charge *charge)
{
	charge->set = limit->first_set + set_of_hash(charge->tag, limit->set_count);

	const struct slot_set *set = table_set(charge);

	charge->slot = SLOT_OF_NEW_KEY;
	if (unlikely(!set))
		return false;
	_Static_assert(SET_SLOTS == 4, "each is tried");
	return table_try_slot(set, 0, charge) || table_try_slot(set, 1, charge) ||
	       table_try_slot(set, 2, charge) || table_try_slot(set, 3, charge);
}

// The slot that table_find() found. Another key may have taken it since.
static __always_inline struct slot *table_slot(struct slot_set *set, const struct charge *charge)
{
	__u64 index = charge->slot;

	barrier_var(index);
	return &set->slot[index % SET_SLOTS];
}

static __always_inline __u64 slot_debt(const struct limit_plan *limit, __u64 word, __u64 now)
{
	__u64 debt = word - now;

	return debt & ~negative_mask(debt | (limit->max_debt - debt));
}

// A candidate for eviction is a debt over a slot's index, so that the least is the one to go.
static __always_inline __u64 candidate_of(__u64 debt, __u32 index)
{
	return debt * SET_SLOTS + index;
}

struct occupant {
	__u64 debt_ns;
	__u32 evicted_counter;
	__u16 id;
	bool is_dry_run;
};

// A slot of a limit that no longer exists has no debt.
static __always_inline void table_read_occupant(const struct slot *slot, struct clock *clock,
						struct occupant *occupant)
{
	occupant->id = slot->tag & TAG_ID_MASK;
	occupant->debt_ns = 0;

	const struct limit_plan *limit =
		limit_at(reference_at(&limit_by_id, occupant->id, 0));

	if (!limit || limit->id != occupant->id)
		return;

	__u64 debt = slot_debt(limit, slot->word, clock_of_limit(clock, limit, features_of(limit)));

	if (debt)
		occupant->debt_ns = debt / limit->units_per_ns + 1;
	occupant->evicted_counter = limit->evicted_counter;
	occupant->is_dry_run = limit->is_dry_run;
}

struct occupants {
	struct occupant of[SET_SLOTS];
};

enum { EVICTS_NEVER, EVICTS_FIRST = 4 + SET_SLOTS };

// How readily the newcomer's limit takes this slot; the highest goes. A limit that holds more of
// the set than the newcomer's pays first, and then the newcomer's own, so that one limit's churn
// cannot flush another's debts. A limit's only slot is kept if it owes more than the newcomer will.
// A dry run has only the room that enforced limits leave.
static __always_inline int table_eviction_rank(const struct occupants *occupants,
					       const struct occupant *candidate,
					       const struct occupant *newcomer)
{
	int held = 0, held_by_newcomer = 0;

	if (candidate->is_dry_run != newcomer->is_dry_run)
		return candidate->is_dry_run ? EVICTS_FIRST : EVICTS_NEVER;
	for (int i = 0; i < SET_SLOTS; i++) {
		held += occupants->of[i].id == candidate->id;
		held_by_newcomer += occupants->of[i].id == newcomer->id;
	}
	if (candidate->id != newcomer->id)
		return held > held_by_newcomer ? 3 + held : 2;
	return held > 1 || candidate->debt_ns <= newcomer->debt_ns ? 3 : 1;
}

// Chooses the slot to take in a set that several limits share, or SET_SLOTS for none.
VERIFIED_ONCE __u32 table_choose_among_limits(const struct slot_set *set, struct clock *clock,
					      const struct limit_plan *limit, __u64 cost)
{
	struct occupants occupants = { 0 };

	if (!set || !clock || !limit)
		return 0;
#pragma unroll
	for (__u32 i = 0; i < SET_SLOTS; i++) {
		if (!set->slot[i].tag)
			return i;
		table_read_occupant(&set->slot[i], clock, &occupants.of[i]);
		if (!occupants.of[i].debt_ns)
			return i;
	}

	struct occupant newcomer = { .debt_ns = cost / limit->units_per_ns + 1,
				     .id = limit->id,
				     .is_dry_run = limit->is_dry_run };
	__u64 best = (__u64)(EVICTS_FIRST - EVICTS_NEVER) << 60;
	__u32 chosen = SET_SLOTS, evicted_counter = limit->evicted_counter;

#pragma unroll
	for (__u32 i = 0; i < SET_SLOTS; i++) {
		const struct occupant *occupant = &occupants.of[i];
		__u64 reluctance =
			EVICTS_FIRST - (__u64)table_eviction_rank(&occupants, occupant, &newcomer);
		__u64 candidate = reluctance << 60 | occupant->debt_ns >> 4;

		if (candidate < best) {
			best = candidate;
			chosen = i;
			evicted_counter = occupant->evicted_counter;
		}
	}
	count(evicted_counter, 1, 0);
	return chosen;
}

// Whether the set has a slot that is unused or another limit's.
static __always_inline bool table_is_shared(const struct slot_set *set,
					    const struct limit_plan *limit)
{
	__u64 other_ids = 0;

#pragma unroll
	for (int i = 0; i < SET_SLOTS; i++)
		other_ids |= set->slot[i].tag ^ limit->id;
	return other_ids & TAG_ID_MASK;
}

// Chooses the slot to take in a set that is all the limit's own.
static __always_inline __u32 table_choose_own(const struct slot_set *set,
					      const struct limit_plan *limit, __u64 now)
{
	__u64 least = 0;

#pragma unroll
	for (__u32 i = 0; i < SET_SLOTS; i++) {
		__u64 candidate = candidate_of(slot_debt(limit, set->slot[i].word, now), i);

		least = i ? branchless_least(least, candidate) : candidate;
	}
	if (least >= SET_SLOTS)
		count(limit->evicted_counter, 1, 0);
	return least % SET_SLOTS;
}

static __always_inline bool table_has(const struct slot_set *set, __u64 tag)
{
#pragma unroll
	for (int i = 0; i < SET_SLOTS; i++)
		if (unlikely(READ_ONCE(set->slot[i].tag) == tag))
			return true;
	return false;
}

// Gives a new key a slot with the word `charge->charged`, and the charge that slot. A dry run
// may find no room, which leaves the key new.
//
// The tag changes before the word. A packet of the same key that comes between the two charges
// the old word, which makes the second exchange fail: its charge is never overwritten.
static __always_inline enum outcome table_claim(struct slot_set *set,
						const struct limit_plan *limit, __u32 features, struct clock *clock,
 struct charge *charge, __u64 cost)
{
	__u64 index = unlikely(table_is_shared(set, limit))
			      ? table_choose_among_limits(set, clock, limit, cost)
			      : table_choose_own(set, limit, clock_of_limit(clock, limit, features));

	barrier_var(index);
	if (unlikely(index >= SET_SLOTS))
		return OUTCOME_FITS;

	struct slot *slot = &set->slot[index];
	__u64 old_word = READ_ONCE(slot->word), old_tag = READ_ONCE(slot->tag);

	charge->slot = (__u8)index;
	return !table_has(set, charge->tag) &&
			       __sync_val_compare_and_swap(&slot->tag, old_tag, charge->tag) ==
				       old_tag &&
			       __sync_val_compare_and_swap(&slot->word, old_word,
							   charge->charged) == old_word
		       ? OUTCOME_FITS
		       : OUTCOME_RACED;
}
