// Finds room in the bucket table for a key that is a request's text. A client can make up any
// number of those, so a new one never evicts a debt: one that finds no room is counted under its
// client's address. To make that rare until the table is nearly full, a key may live in any of
// several sets, under a tag for each.
#pragma once

#include "limits/table.h"

#define TEXT_KEY_CHOICES 3
// The same for any size of table, so that a key's tags outlast a change of that.
#define TEXT_KEY_STRIDE (0x9e3779b97f4a7c15ULL & ~TAG_ID_MASK)

static __always_inline const struct slot_set *text_key_set(const struct limit_plan *limit,
							   __u64 tag)
{
	return array_at(&buckets, limit->first_set + set_of_hash(tag, limit->set_count));
}

// Whether a new key can have the slot, and no debt that counts is forgotten.
static __always_inline bool slot_is_free_for(const struct slot *slot,
					     const struct limit_plan *limit, struct clock *clock)
{
	const struct limit_plan *owner = table_owner(slot, limit);

	return !owner || (owner->is_dry_run && !limit->is_dry_run) ||
	       !slot_debt(owner, slot->word, clock_of_limit(clock, owner, features_of(owner)));
}

// Returns the tag under which the key is in the table, or else one that has room, or else 0.
VERIFIED_ONCE __u64 text_key_find_tag(const struct limit_plan *limit, struct clock *clock,
				      __u64 first_tag)
{
	if (!limit || !clock)
		return 0;
#pragma unroll
	for (__u64 choice = 0; choice < TEXT_KEY_CHOICES; choice++) {
		__u64 tag = first_tag + choice * TEXT_KEY_STRIDE;
		const struct slot_set *set = text_key_set(limit, tag);

		if (!set || table_has(set, tag))
			return tag;
	}
#pragma nounroll
	for (__u64 i = 0; i < TEXT_KEY_CHOICES * SET_SLOTS; i++) {
		__u64 tag = first_tag + i / SET_SLOTS * TEXT_KEY_STRIDE;
		const struct slot_set *set = text_key_set(limit, tag);

		if (!set || slot_is_free_for(&set->slot[i % SET_SLOTS], limit, clock))
			return tag;
	}
	return 0;
}

// For a charge that charge_packet() has made. Returns false if it is now its client's.
static __always_inline bool text_key_place(struct charge *charge, const struct limit_plan *limit,
					   __u32 features, const struct packet *packet,
					   struct clock *clock)
{
	if (!(features & FEATURE_TEXT_KEY) ||
	    (features & (FEATURE_CONN_COUNT | FEATURE_ADMITS_NOTHING)))
		return true;
	charge->tag = text_key_find_tag(limit, clock, charge->tag);
	if (likely(charge->tag))
		return true;
	charge->tag = limit_tag(limit, hash_mix(limit->salt[packet->field[FIELD_FAMILY] & 1] ^
						packet->field[FIELD_SOURCE_HIGH]) +
					       ((__u64)packet->transport << 56));
	return false;
}
