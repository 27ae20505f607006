// The bucket table: finds a key's slot, or takes one for it. Nothing expires and nothing is
// swept, since a full bucket is as good as an unused slot.
#pragma once

#include "core/charge.h"
#include "core/clock.h"
#include "core/counters.h"
#include "weir/carry.h"

// Empty but for a moment after a limit's numbers change. The loader sets its size.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 0);
	__type(key, __u32);
	__type(value, struct carry);
} carries SEC(".maps");

static __always_inline struct carry *carry_of_id(__u32 id)
{
	return bpf_map_lookup_elem(&carries, &id);
}

// `key_hash` must be salted with the limit's salt.
static __always_inline __u64 limit_tag(const struct limit_plan *limit, __u64 key_hash)
{
	return (key_hash & ~TAG_ID_MASK) | limit->id;
}

// For what is known of a key, and stays true when its limit's numbers, and so its id, change.
static __always_inline __u64 lasting_tag(__u64 tag)
{
	return tag | TAG_ID_MASK;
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
	for (int twin = 1; twin < SET_SLOTS; twin++) {
		if (twin <= index || likely(READ_ONCE(set->slot[twin].tag) != charge->tag))
			continue;

		__u64 word = READ_ONCE(set->slot[twin].word);

		if ((__s64)(word - charge->word) > 0) {
			charge->slot = (__u8)twin;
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

static __always_inline __u32 slot_id(const struct slot *slot)
{
	return slot->tag & TAG_ID_MASK;
}

// How many of the set's slots are that limit's.
static __always_inline __u64 table_count_held(const struct slot_set *set, __u64 id)
{
	__u64 held = 0;

#pragma unroll
	for (int i = 0; i < SET_SLOTS; i++)
		held -= negative_mask((slot_id(&set->slot[i]) ^ id) - 1);
	return held;
}

// The order in which a new key takes slots, the least first.
enum reluctance {
	RELUCTANCE_FOR_PREVIOUS_SELF = 0, // the key's own slot, from before the numbers changed
	RELUCTANCE_FOR_DRY_RUN = 1,
	// Less by one for each slot of the set that it holds.
	RELUCTANCE_FOR_LARGER_OWNER = SET_SLOTS + 2,
	RELUCTANCE_FOR_OWN = SET_SLOTS + 3,
	RELUCTANCE_FOR_OTHER = SET_SLOTS + 4,
	RELUCTANCE_FOR_LAST_OWN = SET_SLOTS + 5,
	RELUCTANCE_UTTER = SET_SLOTS + 6,
};

// A limit that holds more of the set than the newcomer's pays first, and then the newcomer's own,
// so that one limit's churn cannot flush another's debts. A limit's only slot is kept if it owes
// more than the newcomer will. A dry run has only the room that enforced limits leave.
static __always_inline __u64 table_reluctance(const struct slot_set *set,
					      const struct limit_plan *owner,
					      const struct limit_plan *newcomer, bool owes_more)
{
	if (owner->is_dry_run != newcomer->is_dry_run)
		return owner->is_dry_run ? RELUCTANCE_FOR_DRY_RUN : RELUCTANCE_UTTER;

	__u64 held = table_count_held(set, owner->id);

	if (owner->id == newcomer->id)
		return held == 1 && owes_more ? RELUCTANCE_FOR_LAST_OWN : RELUCTANCE_FOR_OWN;
	return held > table_count_held(set, newcomer->id) ? RELUCTANCE_FOR_LARGER_OWNER - held
							  : RELUCTANCE_FOR_OTHER;
}

#define RELUCTANCE_SHIFT 59

// The limit by whose numbers a slot is read, which are its previous ones until the slot is carried.
static __always_inline const struct limit_plan *table_owner(const struct slot *slot,
							    const struct limit_plan *likely_owner)
{
	__u32 id = slot_id(slot);
	const struct limit_plan *owner = id == likely_owner->id ? likely_owner : limit_of_id(id);
	const struct carry *carry = owner || !id ? NULL : carry_of_id(id);

	return carry && carry->previous.id == id ? &carry->previous : owner;
}

// Chooses the slot for `tag` in a set that several limits share, or SET_SLOTS for none.
VERIFIED_ONCE __u32 table_choose_among_limits(const struct slot_set *set, struct clock *clock,
					      const struct limit_plan *limit, __u64 cost, __u64 tag)
{
	__u64 least = opaque((__u64)RELUCTANCE_UTTER << RELUCTANCE_SHIFT);

	if (!set || !clock || !limit)
		return 0;

	__u32 evicted_counter = limit->evicted_counter;

#pragma nounroll
	for (__u32 i = 0; i < SET_SLOTS; i++) {
		const struct slot *slot = &set->slot[i];
		const struct limit_plan *owner = table_owner(slot, limit);
		__u64 debt = owner ? slot_debt(owner, slot->word,
					       clock_of_limit(clock, owner, features_of(owner)))
				   : 0;

		if (!owner || !debt)
			return i;

		__u64 candidate = table_reluctance(set, owner, limit, debt > cost)
					  << RELUCTANCE_SHIFT |
				  candidate_of(debt / owner->units_per_ns >> 7, i);

		if (unlikely((slot->tag ^ tag) <= TAG_ID_MASK) && !limit_of_id(slot_id(slot)))
			candidate = i;
		candidate = opaque(candidate);
		if (candidate < least) {
			least = candidate;
			evicted_counter = owner->evicted_counter;
		}
	}
	if (likely(least >> RELUCTANCE_SHIFT != RELUCTANCE_FOR_PREVIOUS_SELF))
		count(evicted_counter, 1, 0);
	return least >> RELUCTANCE_SHIFT == RELUCTANCE_UTTER ? SET_SLOTS : least % SET_SLOTS;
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

// Gives a new key the slot at `index`, with the word `charge->charged`, and the charge that slot.
// An index of SET_SLOTS leaves the key new.
//
// The tag changes before the word. A packet of the same key that comes between the two charges
// the old word, which makes the second exchange fail: its charge is never overwritten.
static __always_inline enum outcome table_take(struct slot_set *set, __u64 index,
					       struct charge *charge)
{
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

// Chooses a slot for a new key, and takes it. A dry run may find no room.
static __always_inline enum outcome table_claim(struct slot_set *set,
						const struct limit_plan *limit, __u32 features,
						struct clock *clock, struct charge *charge,
						__u64 cost)
{
	__u64 index =
		unlikely(table_is_shared(set, limit))
			? table_choose_among_limits(set, clock, limit, cost, charge->tag)
			: table_choose_own(set, limit, clock_of_limit(clock, limit, features));

	return table_take(set, index, charge);
}
