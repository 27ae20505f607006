// Lets later fragments share the verdict of their first. The table is direct-mapped: a record need
// only outlive the rest of its datagram, and a fragment that finds none is stray. Those that were
// refused have places of their own, so that a flood of them displaces none that passed.
#pragma once

#include "core/workspace.h"

#define FRAGMENT_LIFETIME_NS (2 * NS_PER_SECOND)
// Enough for 64 KiB at an MTU of 576. Without a bound, one first fragment would admit a flood.
#define MAX_LATER_FRAGMENTS 128

struct first_fragment {
	__u64 tag;
	__u64 lapses_ns;
	__u32 service;
	__u32 refused_counter;
	__u32 dry_refused_counter;
	__u32 banning_limit;
	__u16 source_port;
	__u16 destination_port;
	__u16 prepaid_bytes; // for later fragments that have yet to come
	__u8 fragments_left;
	bool is_spared;
};

struct fragment_slot {
	struct first_fragment passed;
	struct first_fragment refused;
};

ARRAY(first_fragments, struct fragment_slot, FRAGMENT_SLOTS);

// A datagram that is forwarded, or sent over loopback, has a record for each direction.
static __always_inline __u64 fragment_tag(const struct packet *packet, enum direction direction)
{
	__u64 hash = settings.flow_salt ^ packet->fragment_id ^ packet->field[FIELD_FAMILY] << 32 ^
		     (__u64)direction << 33;

	for (int field = FIELD_SOURCE_HIGH; field <= FIELD_DESTINATION_LOW; field++)
		hash = hash_mix(hash) ^ packet->field[field];
	return hash_mix(hash);
}

static __always_inline struct fragment_slot *fragments_slot(__u64 tag)
{
	return array_at(&first_fragments, set_of_hash(tag, FRAGMENT_SLOTS));
}

static __always_inline struct first_fragment *fragments_find(const struct workspace *work,
							     enum direction direction)
{
	__u64 tag = fragment_tag(&work->packet, direction);
	struct fragment_slot *slot = fragments_slot(tag);

	if (!slot)
		return NULL;

	struct first_fragment *first = slot->refused.tag == tag ? &slot->refused : &slot->passed;

	return first->tag == tag && first->lapses_ns >= work->clock.coarse_ns ? first : NULL;
}

static __always_inline void fragments_remember(const struct workspace *work,
					       enum direction direction)
{
	const struct packet *packet = &work->packet;
	__u64 tag = fragment_tag(packet, direction);
	struct fragment_slot *slot = fragments_slot(tag);

	if (!slot)
		return;

	bool is_refused = work->verdict.refused_counter;
	struct first_fragment *first = is_refused ? &slot->refused : &slot->passed;
	struct first_fragment *other = is_refused ? &slot->passed : &slot->refused;

	if (other->tag == tag)
		other->tag = 0;
	*first = (struct first_fragment){
		.tag = tag,
		.lapses_ns = work->clock.coarse_ns + FRAGMENT_LIFETIME_NS,
		.service = work->verdict.service,
		.refused_counter = work->verdict.refused_counter,
		.dry_refused_counter = work->verdict.dry_refused_counter,
		.banning_limit = work->verdict.banning_limit,
		.source_port = (__u16)packet->field[FIELD_SOURCE_PORT],
		.destination_port = (__u16)packet->field[FIELD_DESTINATION_PORT],
		.prepaid_bytes = (__u16)packet->prepaid_bytes,
		.fragments_left = MAX_LATER_FRAGMENTS,
		.is_spared = packet->traits & TRAIT_SPARED,
	};
}

// On success the packet has its first fragment's ports, its part of what that prepaid, and its
// service and refusal.
VERIFIED_ONCE int fragments_recall(struct workspace *work, enum direction direction,
				   bool is_first_sight)
{
	struct first_fragment *first = work ? fragments_find(work, direction) : NULL;

	if (!work || !first)
		return false;
	if (is_first_sight && !first->refused_counter) {
		__u8 left = first->fragments_left;

		if (!left)
			return false;
		first->fragments_left = left - 1;
	}

	struct packet *packet = &work->packet;

	work->verdict.service = first->service;
	work->verdict.refused_counter = first->refused_counter;
	work->verdict.dry_refused_counter = first->dry_refused_counter;
	work->verdict.banning_limit = first->banning_limit;
	packet->field[FIELD_SOURCE_PORT] = first->source_port;
	packet->field[FIELD_DESTINATION_PORT] = first->destination_port;
	packet->prepaid_bytes = -(__s32)least_of(READ_ONCE(first->prepaid_bytes), packet->bytes);
	packet->traits |= TRAIT_FOLLOWS_FIRST | (first->is_spared ? TRAIT_SPARED : 0);
	return true;
}

// For a later fragment that has passed.
static __always_inline void fragments_use_prepaid(const struct workspace *work,
						  enum direction direction)
{
	struct first_fragment *first = fragments_find(work, direction);

	if (!first)
		return;

	__s32 left_bytes = READ_ONCE(first->prepaid_bytes) + work->packet.prepaid_bytes;

	first->prepaid_bytes = left_bytes > 0 ? (__u16)left_bytes : 0;
}
