// The bucket table: finds a key's slot, or takes one for it. Nothing expires and nothing is
// swept, since a full bucket is as good as an unused slot.
#pragma once

#include "core/clock.h"

static __always_inline __u64 table_hash_source(const struct limit_plan *limit, __u64 family,
					       __u64 source_high)
{
	return hash_mix(limit->salt[family & 1] ^
			(source_high & limit->source_high_mask[family & 1]));
}

static __always_inline __u64 table_tag_of_hash(const struct limit_plan *limit, __u64 hash)
{
	return (hash & ~TAG_ID_MASK) | limit->id;
}

VERIFIED_ONCE __u64 table_tag(const struct limit_plan *limit, const struct packet *packet)
{
	if (!limit || !packet)
		return 0;

	const __u64 *field = packet->field;
	__u64 hash = table_hash_source(limit, field[FIELD_FAMILY], field[FIELD_SOURCE_HIGH]);

	if (unlikely(limit->key_parts != KEY_SOURCE)) {
		if (limit->key_parts & KEY_SOURCE_LOW)
			hash = hash_mix(hash ^ (field[FIELD_SOURCE_LOW] & limit->source_low_mask));
		if (limit->key_parts & KEY_DESTINATION) {
			hash = hash_mix(hash ^ field[FIELD_DESTINATION_HIGH]);
			hash = hash_mix(hash ^ field[FIELD_DESTINATION_LOW]);
		}
		if (limit->key_parts & KEY_PORT)
			hash = hash_mix(hash ^ field[FIELD_DESTINATION_PORT]);
		if (limit->key_parts & KEY_SOURCE_PORT)
			hash = hash_mix(hash ^ field[FIELD_SOURCE_PORT]);
	}
	return table_tag_of_hash(limit, hash);
}

static __always_inline __u32 table_set_index(const struct limit_plan *limit, __u64 tag)
{
	return limit->first_set + set_of_hash(tag, limit->set_count);
}

static __always_inline struct slot_set *table_set(const struct limit_plan *limit, __u64 tag)
{
	return array_at(&buckets, table_set_index(limit, tag));
}

// Reads the word of the first slot with the tag. That is enough to refuse by: if it has no room,
// a more indebted twin has none either.
static __always_inline bool table_peek(const struct slot_set *set, __u64 tag, __u64 *word)
{
#pragma unroll
	for (int i = 0; i < SET_SLOTS; i++) {
		*word = READ_ONCE(set->slot[i].word);
		if (READ_ONCE(set->slot[i].tag) == tag)
			return true;
	}
	return false;
}

// CPUs that add one key at once can leave it in two slots. Everyone then uses the more indebted,
// so the other has admitted only the packet that made it.
static __always_inline struct slot *table_find(struct slot_set *set, __u64 tag)
{
	struct slot *found = NULL;

#pragma unroll
	for (int i = 0; i < SET_SLOTS; i++) {
		struct slot *slot = &set->slot[i];

		if (READ_ONCE(slot->tag) == tag &&
		    (!found || (__s64)(slot->word - found->word) > 0))
			found = slot;
	}
	return found;
}

// All ones if the value is negative. BPF has no conditional move, and which slot is the least
// indebted is a branch that no processor predicts; the barrier keeps clang from making it one.
static __always_inline __u64 negative_mask(__u64 value)
{
	__u64 mask = (__u64)((__s64)value >> 63);

	barrier_var(mask);
	return mask;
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

static __always_inline __u64 candidate_least(__u64 a, __u64 b)
{
	return b + ((a - b) & negative_mask(a - b));
}

struct occupant {
	__u64 debt_ns;
	__u32 evicted_counter;
	__u32 id;
};

// A slot of a limit that no longer exists has no debt.
static __always_inline void table_read_occupant(const struct slot *slot, struct packet *packet,
						struct occupant *occupant)
{
	occupant->id = slot->tag & TAG_ID_MASK;
	occupant->debt_ns = 0;

	const struct limit_plan *limit =
		array_at(&limits, reference_at(&limit_by_id, occupant->id, 0));

	if (!limit || limit->id != occupant->id)
		return;

	__u64 debt = slot_debt(limit, slot->word, clock_of_limit(limit, packet));

	if (debt)
		occupant->debt_ns = debt / limit->units_per_ns + 1;
	occupant->evicted_counter = limit->evicted_counter;
}

struct occupants {
	struct occupant of[SET_SLOTS];
};

// How readily the newcomer's limit takes this slot; the highest goes. A limit that holds more of
// the set than the newcomer's pays first, and then the newcomer's own, so that one limit's churn
// cannot flush another's debts. A limit's only slot is kept if it owes more than the newcomer will.
static __always_inline int table_eviction_rank(const struct occupants *occupants,
					       const struct occupant *candidate,
					       const struct occupant *newcomer)
{
	int held = 0, held_by_newcomer = 0;

	for (int i = 0; i < SET_SLOTS; i++) {
		held += occupants->of[i].id == candidate->id;
		held_by_newcomer += occupants->of[i].id == newcomer->id;
	}
	if (candidate->id != newcomer->id)
		return held > held_by_newcomer ? 2 + held : 1;
	return held > 1 || candidate->debt_ns <= newcomer->debt_ns ? 2 : 0;
}

// Chooses the slot to take in a set that several limits share.
VERIFIED_ONCE __u32 table_choose_among_limits(const struct slot_set *set, struct packet *packet,
					      const struct limit_plan *limit, __u64 cost)
{
	struct occupants occupants = { 0 };
	__u64 best = ~0ULL;

	if (!set || !packet || !limit)
		return 0;
#pragma unroll
	for (__u32 i = 0; i < SET_SLOTS; i++) {
		if (!set->slot[i].tag)
			return i;
		table_read_occupant(&set->slot[i], packet, &occupants.of[i]);
		if (!occupants.of[i].debt_ns)
			return i;
	}

	struct occupant newcomer = { .debt_ns = cost / limit->units_per_ns + 1, .id = limit->id };
	__u32 evicted_counter = 0;

#pragma unroll
	for (__u32 i = 0; i < SET_SLOTS; i++) {
		const struct occupant *occupant = &occupants.of[i];
		__u64 reluctance = 7 - (__u64)table_eviction_rank(&occupants, occupant, &newcomer);
		__u64 candidate = reluctance << 61 | candidate_of(occupant->debt_ns >> 3, i);

		if (candidate < best) {
			best = candidate;
			evicted_counter = occupant->evicted_counter;
		}
	}
	count(evicted_counter, 1, 0);
	return best % SET_SLOTS;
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

		least = i ? candidate_least(least, candidate) : candidate;
	}
	if (least >= SET_SLOTS)
		count(limit->evicted_counter, 1, 0);
	return least % SET_SLOTS;
}

static __always_inline __u32 table_choose(const struct slot_set *set,
					  const struct limit_plan *limit, struct packet *packet,
					  __u64 cost)
{
	if (table_is_shared(set, limit))
		return table_choose_among_limits(set, packet, limit, cost);
	return table_choose_own(set, limit, clock_of_limit(limit, packet));
}

// Gives a new key the chosen slot. Returns false if another CPU got in the way.
//
// The tag changes before the word. A packet of the same key that comes between the two charges
// the old word, which makes the second exchange fail: its charge is never overwritten.
static __always_inline bool table_claim(struct slot_set *set, __u64 index, __u64 tag, __u64 word)
{
	barrier_var(index);

	struct slot *slot = &set->slot[index % SET_SLOTS];
	__u64 old_word = READ_ONCE(slot->word), old_tag = READ_ONCE(slot->tag), twin_word;

	if (table_peek(set, tag, &twin_word))
		return false;
	return __sync_val_compare_and_swap(&slot->tag, old_tag, tag) == old_tag &&
	       __sync_val_compare_and_swap(&slot->word, old_word, word) == old_word;
}
