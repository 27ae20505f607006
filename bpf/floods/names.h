// Remembers the DNS names that this host has lately answered with success, and those that it has
// lately refused to be asked for. A flood of random names has few of either.
#pragma once

#include "core/clock.h"

// Each answer after the first keeps a name for longer than a first one does. So the names that a
// wildcard answers once displace only each other.
#define NAME_FIRST_LIFE_S 900
#define NAME_FURTHER_LIFE_S 3600
#define NAME_LONGEST_LIFE_S (4 * NAME_FURTHER_LIFE_S)
// A resolver that tries again sooner than this, in half seconds, shows no new interest.
#define ASKED_AGAIN_STEPS 3
// How long after a name was last answered again there are taken to be names in use.
#define NAMES_IN_USE_MEMORY_S 60

ARRAY(answered_names, struct name_set, 0);
ARRAY(asked_names, struct asked_name, 0);

// Written once a second.
__u32 names_in_use_until_s;

static __always_inline bool names_are_in_use(const struct clock *clock)
{
	return clock->coarse_s < READ_ONCE(names_in_use_until_s);
}

static __always_inline struct name_set *names_set_of(__u64 hash)
{
	return array_at(&answered_names, set_of_hash(hash, NAME_SETS));
}

// The name's own slot, or else the one that lapses first.
static __always_inline struct name_slot *names_choose_slot(struct name_set *set, __u32 tag)
{
	__u64 least = 0;

#pragma unroll
	for (__u64 i = 0; i < NAME_SET_SLOTS; i++) {
		__u64 candidate = (__u64)set->slot[i].lapses_s * NAME_SET_SLOTS + i;

		if (set->slot[i].tag == tag)
			return &set->slot[i];
		least = i ? branchless_least(least, candidate) : candidate;
	}
	return &set->slot[opaque(least) % NAME_SET_SLOTS];
}

// A busy name is written once a second.
VERIFIED_ONCE int names_note_answer(__u64 hash, bool exists, __u32 now_s)
{
	struct name_set *set = settings.ranks_names ? names_set_of(hash) : NULL;

	if (!set)
		return 0;

	struct name_slot *slot = names_choose_slot(set, (__u32)hash);
	bool is_in_use = slot->tag == (__u32)hash && slot->lapses_s > now_s;
	__u32 lapses_s = is_in_use ? (__u32)least_of(slot->lapses_s + NAME_FURTHER_LIFE_S,
						     now_s + NAME_LONGEST_LIFE_S)
				   : now_s + NAME_FIRST_LIFE_S;

	if (is_in_use ? !exists || slot->lapses_s != lapses_s : exists)
		*slot = (struct name_slot){ (__u32)hash, exists ? lapses_s : 0 };
	if (is_in_use && names_in_use_until_s != now_s + NAMES_IN_USE_MEMORY_S)
		names_in_use_until_s = now_s + NAMES_IN_USE_MEMORY_S;
	return 0;
}

static __always_inline struct asked_name *names_asked_place(__u64 hash)
{
	return array_at(&asked_names, set_of_hash(hash, ASKED_NAMES));
}

static __always_inline struct asked_name asked_name_of(__u64 hash, const struct packet *packet,
						       const struct clock *clock)
{
	return (struct asked_name){
		(__u32)hash,
		(__u16)(hash_mix(packet->field[FIELD_SOURCE_HIGH] ^ settings.trust_salt) >> 48),
		(__u16)clock->tick_half_seconds,
	};
}

static __always_inline enum name_standing names_rank(__u64 hash, const struct packet *packet,
						     const struct clock *clock)
{
	const struct name_set *set = names_set_of(hash);
	const struct asked_name *asked = names_asked_place(hash);

	if (unlikely(!set || !asked))
		return NAME_NEW;
#pragma unroll
	for (int i = 0; i < NAME_SET_SLOTS; i++)
		if (set->slot[i].tag == (__u32)hash && set->slot[i].lapses_s > clock->coarse_s)
			return NAME_IN_USE;
	if (likely(asked->tag != (__u32)hash))
		return NAME_NEW;

	struct asked_name now = asked_name_of(hash, packet, clock);

	return now.source != asked->source || (__u16)(now.step - asked->step) >= ASKED_AGAIN_STEPS
		       ? NAME_ASKED_AGAIN
		       : NAME_NEW;
}

static __always_inline void names_note_refusal(__u64 hash, const struct packet *packet,
					       const struct clock *clock)
{
	struct asked_name *asked = names_asked_place(hash);

	if (asked && asked->tag != (__u32)hash)
		*asked = asked_name_of(hash, packet, clock);
}
