// Makes a charge of a packet: finds its key under a limit, any exception for that key, and its
// amount.
#pragma once

#include "limits/text_keys.h"
#include "packet/classify.h"
#include "requests/words.h"

// Adds the destination's first `length` bits, of which there is at least one. It has no branch,
// since it is verified wherever a key is made.
static __always_inline __u64 hash_destination(__u64 hash, const struct packet *packet, __u64 length)
{
	__u64 is_long = negative_mask(64 - length), last_mask = ~0ULL << (-length & 63);

	hash = hash_mix(hash ^ (packet->field[FIELD_DESTINATION_HIGH] & (last_mask | is_long)));
	return hash_mix(hash ^ (packet->field[FIELD_DESTINATION_LOW] & last_mask & is_long));
}

static __always_inline __u64 packet_tag(const struct limit_plan *limit, __u32 features,
					const struct packet *packet)
{
	const __u64 *field = packet->field;
	__u64 family = field[FIELD_FAMILY] & 1;
	__u64 hash = hash_mix(limit->salt[family] ^
			      (field[FIELD_SOURCE_HIGH] & limit->source_high_mask[family]));

	if (features & FEATURE_WIDE_KEY) {
		if (limit->key_parts & KEY_SOURCE_LOW)
			hash = hash_mix(hash ^ (field[FIELD_SOURCE_LOW] & limit->source_low_mask));
		if (settings.sizes_destinations && (limit->key_parts & KEY_DESTINATION_PREFIX)) {
			hash = hash_destination(hash, packet, limit->destination_lengths[family]);
		} else if (limit->key_parts & KEY_DESTINATION) {
			hash = hash_mix(hash ^ field[FIELD_DESTINATION_HIGH]);
			hash = hash_mix(hash ^ field[FIELD_DESTINATION_LOW]);
		}
		if (limit->key_parts & KEY_PORT)
			hash = hash_mix(hash ^ field[FIELD_DESTINATION_PORT]);
		if (limit->key_parts & KEY_SOURCE_PORT)
			hash = hash_mix(hash ^ field[FIELD_SOURCE_PORT]);
		if (settings.has_dns && (limit->key_parts & KEY_TRANSPORT))
			hash = hash_mix(hash ^ packet->transport);
	}
	if (features & FEATURE_TEXT_KEY)
		hash = hash_mix(hash ^ request_key_hash(limit, packet));
	return limit_tag(limit, hash);
}

// Returns 1 + the index of the limit that takes this one's place for the packet, or 0.
static __always_inline __u32 limit_find_exception(const struct limit_plan *limit,
						  const struct packet *packet)
{
	if (!(features_of(limit) & FEATURE_EXCEPTIONS))
		return 0;
	if (features_of(limit) & FEATURE_TEXT_KEY)
		return request_find_exception(limit, packet);
	return tree_walk(packet, limit->exceptions[packet->field[FIELD_FAMILY] & 1],
			 SUBJECT_AS_BUILT);
}

// `exception` is what limit_find_exception() says.
static __always_inline const struct limit_plan *limit_or_exception(const struct limit_plan *limit,
								   __u32 exception)
{
	return exception ? limit_at(exception - 1) : limit;
}

// The limit itself, or the exception that takes its place for this packet.
static __always_inline const struct limit_plan *limit_for_key(const struct limit_plan *limit,
							      const struct packet *packet)
{
	return limit_or_exception(limit, limit_find_exception(limit, packet));
}

// `limit` is the one that applies. The charge leaves no reserve, and is nobody's who is known.
static __always_inline void charge_packet(struct charge *charge, const struct limit_plan *limit,
					  __u32 features, const struct packet *packet,
					  bool may_be_fragment)
{
	charge->tag = features & FEATURE_SHARED ? 0 : packet_tag(limit, features, packet);
	__u64 unit = limit->counts_bytes;

	barrier_var(unit);
	charge->amount = packet->amounts[unit & 1];
	if (may_be_fragment && limit->counts_bytes)
		charge->amount = packet->bytes + (__u32)packet->prepaid_bytes;
	charge->reserve = 0;
	charge->may_overdraw = may_be_fragment && (packet->traits & TRAIT_FOLLOWS_FIRST);
	charge->is_known = charge->may_borrow = false;
}
