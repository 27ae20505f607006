// Lets later fragments share the fate of their first. The table is direct-mapped: a record need
// only outlive the rest of its datagram, and a fragment that finds none is stray.
#pragma once

#include "core/clock.h"
#include "core/verdict.h"

#define FRAGMENT_LIFETIME_NS (2 * NS_PER_SECOND)
// Enough for 64 KiB at an MTU of 576. Without a bound, one first fragment would admit a flood.
#define MAX_LATER_FRAGMENTS 128

struct first_fragment {
	__u64 tag;
	__u64 lapses_ns;
	struct verdict verdict;
	__u16 source_port;
	__u16 destination_port;
	__u16 prepaid_bytes; // for later fragments that have yet to come
	__u8 fragments_left;
	bool is_spared;
};

ARRAY(first_fragments, struct first_fragment, FRAGMENT_SLOTS);

// A datagram that is forwarded, or sent over loopback, has a record for each direction.
static __always_inline __u64 fragment_tag(const struct packet *packet, enum direction direction)
{
	__u64 hash = settings.flow_salt ^ packet->fragment_id ^ packet->field[FIELD_FAMILY] << 32 ^
		     (__u64)direction << 33;

	for (int field = FIELD_SOURCE_HIGH; field <= FIELD_DESTINATION_LOW; field++)
		hash = hash_mix(hash) ^ packet->field[field];
	return hash_mix(hash);
}

static __always_inline struct first_fragment *fragments_slot(__u64 tag)
{
	return array_at(&first_fragments, set_of_hash(tag, FRAGMENT_SLOTS));
}

static __always_inline struct first_fragment *fragments_find(const struct packet *packet,
							     enum direction direction)
{
	__u64 tag = fragment_tag(packet, direction);
	struct first_fragment *first = fragments_slot(tag);

	return first && first->tag == tag && first->lapses_ns >= clock_coarse_ns() ? first : NULL;
}

VERIFIED_ONCE int fragments_remember(const struct packet *packet, enum direction direction,
				     const struct verdict *verdict)
{
	if (!packet || !verdict)
		return 0;

	__u64 tag = fragment_tag(packet, direction);
	struct first_fragment *first = fragments_slot(tag);

	if (first)
		*first = (struct first_fragment){
			.tag = tag,
			.lapses_ns = clock_coarse_ns() + FRAGMENT_LIFETIME_NS,
			.verdict = *verdict,
			.source_port = (__u16)packet->field[FIELD_SOURCE_PORT],
			.destination_port = (__u16)packet->field[FIELD_DESTINATION_PORT],
			.prepaid_bytes = (__u16)packet->prepaid_bytes,
			.fragments_left = MAX_LATER_FRAGMENTS,
			.is_spared = packet->traits & TRAIT_SPARED,
		};
	return 0;
}

// On success the packet has its first fragment's ports and its part of what that prepaid, and
// `verdict` its fate.
VERIFIED_ONCE int fragments_recall(struct packet *packet, enum direction direction,
				   struct verdict *verdict, bool is_first_sight)
{
	struct first_fragment *first = packet ? fragments_find(packet, direction) : NULL;

	if (!packet || !verdict || !first)
		return false;
	if (is_first_sight && !first->verdict.refused_counter) {
		__u8 left = first->fragments_left;

		if (!left)
			return false;
		first->fragments_left = left - 1;
	}

	__u32 prepaid_bytes = READ_ONCE(first->prepaid_bytes);

	*verdict = first->verdict;
	packet->field[FIELD_SOURCE_PORT] = first->source_port;
	packet->field[FIELD_DESTINATION_PORT] = first->destination_port;
	packet->prepaid_bytes =
		-(__s32)(prepaid_bytes < packet->bytes ? prepaid_bytes : packet->bytes);
	packet->traits |= TRAIT_FOLLOWS_FIRST | (first->is_spared ? TRAIT_SPARED : 0);
	return true;
}

// For a later fragment that has passed.
VERIFIED_ONCE int fragments_use_prepaid(const struct packet *packet, enum direction direction)
{
	struct first_fragment *first = packet ? fragments_find(packet, direction) : NULL;

	if (!packet || !first)
		return 0;

	__s32 left_bytes = READ_ONCE(first->prepaid_bytes) + packet->prepaid_bytes;

	first->prepaid_bytes = left_bytes > 0 ? (__u16)left_bytes : 0;
	return 0;
}
