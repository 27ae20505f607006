// The sources that are known: those that have finished a TCP handshake, and those admitted over UDP
// in four separate seconds of calm. With two, forged noise would earn it.
#pragma once

#include "core/workspace.h"

#define TRUST_IDLE_S 600

ARRAY(trust, struct trust_set, 0);
// Beside enforced budgets, those in a dry run have tables of their own, and so change no verdict.
ARRAY(dry_trust, struct trust_set, 0);

static __always_inline bool rank_has_own_tables(const struct rank *rank)
{
	return rank->is_dry_run && settings.has_dry_trust;
}

static __always_inline bool rank_is_translated(const struct rank *rank)
{
	return settings.has_translated && rank->is_translated;
}

enum dice { DICE_COHORT, DICE_SAMPLE, DICE_PATTERN, DICE_ROUNDING };

// A packet rolls the same each time that it is asked. CPUs that have ranked as many differ by the
// time.
static __always_inline __u32 rank_roll(const struct workspace *work, enum dice dice)
{
	const struct rank *rank = &work->rank;
	__u64 ranked = rank->is_dry_run ? rank->ranked[1] : rank->ranked[0];

	return (__u32)(hash_mix(rank->hash + (work->clock.ticks << 34) + (ranked << 2) + dice) >>
		       32);
}

static __always_inline struct source source_of(const struct packet *packet)
{
	const __u64 *field = packet->field;

	return (struct source){ field[FIELD_SOURCE_HIGH],
				fingerprint_of(field[FIELD_FAMILY], packet->hop_limit,
					       packet->bytes, field[FIELD_SOURCE_PORT]) };
}

// `service` may be null.
static __always_inline bool source_is_translated(const struct packet *packet,
						 const struct service_plan *service)
{
	return settings.has_translated && service && service->is_translated &&
	       packet->field[FIELD_FAMILY] == FAMILY_V6;
}

// The high half chooses the set, and the low half is the tag.
static __always_inline __u64 trust_hash(const struct packet *packet, bool is_translated)
{
	// The salt's bits are turned over for IPv6.
	__u64 hash = hash_mix(packet->field[FIELD_SOURCE_HIGH] ^ settings.trust_salt ^
			      -packet->field[FIELD_FAMILY]);

	if (is_translated)
		hash = hash_mix(hash ^ packet->field[FIELD_SOURCE_LOW]);
	return hash ^ hash >> 32;
}

static __always_inline struct trust_set *trust_set_of(const struct rank *rank, __u64 hash)
{
	return map_at(rank_has_own_tables(rank) ? (void *)&dry_trust : &trust,
		      set_of_hash(hash, settings.trust_sets));
}

static __always_inline __u32 trust_second(const struct clock *clock)
{
	return (__u32)(clock->tick_half_seconds / 2) & TRUST_SECOND_MASK;
}

// Another CPU may have begun the next second.
static __always_inline __u32 trust_slot_idle_s(__u64 slot, const struct clock *clock)
{
	__u32 idle_s = (trust_second(clock) + 1 - ((__u32)slot >> TRUST_BITS)) & TRUST_SECOND_MASK;

	return idle_s - (idle_s > 0);
}

static __always_inline __u32 trust_slot_level(__u64 slot, const struct clock *clock)
{
	return trust_slot_idle_s(slot, clock) < TRUST_IDLE_S ? slot & ((1 << TRUST_BITS) - 1) : 0;
}

// Known, and admitted in this very second, as most sources of honest traffic are.
static __always_inline bool trust_slot_is_known_now(__u64 slot, const struct clock *clock)
{
	return (__u32)slot == (trust_second(clock) << TRUST_BITS | TRUST_KNOWN);
}

// Reads only the top half, which clang would get by shifting.
static __always_inline __u32 trust_slot_tag_at(const __u64 *slot)
{
	return ((const volatile __u32 *)slot)[__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__];
}

// The slot of a hash, or 0. If another source takes it in that instant, this one has the other's
// trust for one packet.
static __always_inline __u64 trust_find(const struct rank *rank, __u64 hash)
{
	const struct trust_set *set = trust_set_of(rank, hash);

#pragma unroll
	for (int i = 0; likely(set) && i < TRUST_SET_SLOTS; i++)
		if (unlikely(trust_slot_tag_at(&set->slot[i]) == (__u32)hash))
			return READ_ONCE(set->slot[i]);
	return 0;
}

// 0 for a hash that is not in the table.
static __always_inline __u32 trust_of(const struct rank *rank, __u64 hash,
				      const struct clock *clock)
{
	__u64 slot = trust_find(rank, hash);

	return slot ? trust_slot_level(slot, clock) : 0;
}

// The source's own slot, or else that of the least trust and then the longest idle.
static __always_inline __u64 trust_choose_slot(const struct trust_set *set, __u32 tag,
					       const struct clock *clock)
{
	__u64 least = 0;

#pragma unroll
	for (__u64 i = 0; i < TRUST_SET_SLOTS; i++) {
		__u64 slot = set->slot[i];
		__u64 worth = (__u64)(trust_slot_level(slot, clock) & TRUST_SECONDS) << 32 |
			      (TRUST_SECOND_MASK - trust_slot_idle_s(slot, clock)) << 2 | i;

		if (slot >> 32 == tag)
			return i;
		least = i ? branchless_least(least, worth) : worth;
	}
	return least;
}

enum credit { CREDIT_NONE = 0, CREDIT_CALM = 1 << 0, CREDIT_SYN = 1 << 1, CREDIT_PROOF = 1 << 2 };

// What the slot of `hash` becomes. `slot` is its own, or 0.
static __always_inline __u64 trust_slot_credited(__u64 slot, __u64 hash, __u32 credit,
						 const struct clock *clock)
{
	__u32 level = trust_slot_level(slot, clock);

	if ((credit & CREDIT_CALM) && !(level & TRUST_KNOWN) &&
	    (!(level & TRUST_SECONDS) || trust_slot_idle_s(slot, clock)))
		level++;
	if ((credit & CREDIT_PROOF) || (level & TRUST_KNOWN))
		level = TRUST_KNOWN;
	else if (credit & CREDIT_SYN)
		level |= TRUST_CONNECTING;
	return hash << 32 | trust_second(clock) << TRUST_BITS | level;
}

// A known source gives way only in a set that has no other slots, and then the longest idle does.
// So noise evicts at most one of a set, and a table full of forged sources still has room for a
// real one.
VERIFIED_ONCE int trust_credit(const struct rank *rank, __u64 hash, __u32 credit,
			       const struct clock *clock)
{
	struct trust_set *set = settings.trust_sets && rank ? trust_set_of(rank, hash) : NULL;

	if (!set || !clock)
		return 0;

	__u64 index = opaque(trust_choose_slot(set, (__u32)hash, clock));
	__u64 *place = &set->slot[index % TRUST_SET_SLOTS], slot = READ_ONCE(*place);
	bool is_own = slot >> 32 == (__u32)hash;

	if (!is_own && !credit)
		return 0;

	__u64 credited = trust_slot_credited(is_own ? slot : 0, hash, credit, clock);

	if (credited != slot)
		*place = credited;
	return 0;
}

// Notes that the ranked source was admitted, which is news at most once or twice in a second.
static __always_inline void trust_note_admission(const struct rank *rank, __u32 credit,
						 const struct clock *clock)
{
	if (rank->trust ? !trust_slot_is_known_now(rank->trust, clock) &&
				  trust_slot_credited(rank->trust, rank->hash, credit, clock) !=
					  rank->trust
			: credit != CREDIT_NONE)
		trust_credit(rank, rank->hash, credit, clock);
}
