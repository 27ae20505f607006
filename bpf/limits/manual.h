// Bans by hand and switches. They change without a reload, so every packet looks at them.
#pragma once

#include "core/workspace.h"
#include "packet/essential.h"
#include "weir/manual.h"

// What a search has found is this with the seconds that the ban has left, or else the stamp of the
// latest lift.
#define FOUND_BAN (1ULL << 63)

ARRAY(manual, struct manual_index, 1);

// By order. Only the table that the index names is there, and for a moment the one that it
// replaces.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
			__uint(max_entries, 1);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, sizeof(struct manual_set));
		});
} manual_tables SEC(".maps");

static __always_inline __u32 seconds_until(__u64 end_ns, __u64 now_ns)
{
	__u64 seconds = (end_ns - now_ns) / NS_PER_SECOND + 1;

	// A ban without an end promises no time at which to come back.
	return seconds < 0x7fffffff ? (__u32)seconds : 0;
}

static __always_inline enum switch_position switch_at(__u16 service_id)
{
	const struct manual_index *index = only_value(&manual);

	return index ? index->switches[service_id] & SWITCH_POSITION_MASK : SWITCH_AUTO;
}

// A route that is left to itself follows its service's.
static __always_inline enum switch_position switch_of(const struct service_plan *service)
{
	enum switch_position own = switch_at(service->id);

	return settings.has_requests && own == SWITCH_AUTO && service->parent_id
		       ? switch_at(service->parent_id)
		       : own;
}

// 1 + the longest length in use that is shorter than that, or 0.
static __always_inline __u64 manual_shorter(const struct manual_index *index,
					    const struct packet *packet, __u64 length)
{
	barrier_var(length);
	if (length > MANUAL_PAST_LONGEST)
		return 0;
	barrier_var(length);
	return index->shorter[packet->field[FIELD_FAMILY] & 1][length];
}

static __always_inline bool manual_filter_has(const struct manual_index *index, __u64 word,
					      __u64 bits)
{
	barrier_var(word);
	return !(bits & ~index->filter[word % MANUAL_FILTER_WORDS]);
}

static __always_inline bool manual_may_ban(const struct manual_index *index,
					   const struct packet *packet)
{
	__u64 family = packet->field[FIELD_FAMILY] & 1, high = packet->field[FIELD_SOURCE_HIGH];
	const __u8 *shorter = index->shorter[family];

	if (likely(!shorter[MANUAL_PAST_LONGEST]))
		return false;

	__u64 hash = manual_host_hash(high);

	if (manual_filter_has(index, manual_host_word(hash), manual_host_bits(hash)))
		return true;
	if (!shorter[manual_host_length(family)])
		return false;

	__u64 bit = manual_network_bit(family, high);

	return manual_filter_has(index, bit / 64, 1ULL << bit % 64);
}

static __always_inline struct ban packet_source_prefix(const struct packet *packet, __u64 length)
{
	const __u64 *field = packet->field;
	__u64 part_mask = ~(~0ULL >> length % 64);

	return (struct ban){
		field[FIELD_SOURCE_HIGH] & (length < 64 ? part_mask : ~0ULL),
		length < 64 ? 0 : field[FIELD_SOURCE_LOW] & (length < 128 ? part_mask : ~0ULL),
	};
}

// Looks for the entries of the source's prefix of that length. Longer ones have found `lift_stamp`.
VERIFIED_ONCE __u64 manual_probe(const struct workspace *work, __u64 length, __u64 lift_stamp)
{
	const struct manual_index *index = only_value(&manual);

	if (!work || !index)
		return 0;

	const __u64 *field = work->packet.field;
	__u64 order = READ_ONCE(index->order), key = manual_key(field[FIELD_FAMILY], length);
	struct ban prefix = packet_source_prefix(&work->packet, length);
	__u64 high = prefix.source_high, low = prefix.source_low;
	__u64 hash = manual_hash(index->salt, key, high, low);
	void *table = map_at(&manual_tables, (__u32)order);
	const struct manual_set *set = table ? map_at(table, manual_set_of(hash, order)) : NULL;

	for (__u64 i = 0; set && i < MANUAL_SET_SLOTS; i++) {
		__u64 place = manual_first_slot(hash) + i;

		barrier_var(place);

		const struct manual_slot *slot = &set->slot[place % MANUAL_SET_SLOTS];
		__u64 head = READ_ONCE(slot->head);

		if (!head)
			break;
		if (((head ^ key) & MANUAL_KEY_MASK) | (slot->high ^ high) | (slot->low ^ low))
			continue;

		__u64 ends_ns = READ_ONCE(slot->ends_ns);

		if (ends_ns <= work->clock.coarse_ns || head >> MANUAL_STAMP_SHIFT < lift_stamp)
			continue;
		// A later lift of the very same prefix would have ended the ban.
		if (!(head & MANUAL_LIFT))
			return FOUND_BAN | seconds_until(ends_ns, work->clock.coarse_ns);
		lift_stamp = opaque(head >> MANUAL_STAMP_SHIFT);
	}
	return lift_stamp;
}

// Goes on through the lengths below that one.
VERIFIED_ONCE __u64 manual_probe_shorter(const struct workspace *work, __u64 length, __u64 found)
{
	const struct manual_index *index = only_value(&manual);

	if (!work || !index)
		return 0;
	for (int i = 0; i < MANUAL_PAST_LONGEST && !(found & FOUND_BAN); i++) {
		length = manual_shorter(index, &work->packet, length);
		if (!length--)
			break;
		found = manual_probe(work, length, found);
	}
	return found;
}

static __always_inline void manual_check_bans(const struct manual_index *index,
					      struct workspace *work,
					      const struct service_plan *service)
{
	const struct packet *packet = &work->packet;
	__u64 length = manual_shorter(index, packet, MANUAL_PAST_LONGEST);

	if (!length-- || !service->manual_ban_counter || is_essential(packet) ||
	    (packet->traits & TRAIT_NO_ADDRESSES))
		return;

	__u64 found = manual_probe(work, length, 0);

	if (!(found & FOUND_BAN) && manual_shorter(index, packet, length))
		found = manual_probe_shorter(work, length, found);
	if (found & FOUND_BAN)
		verdict_refuse(&work->verdict, service->manual_ban_counter, (__u32)found);
}

// Returns whether the packet has been refused.
static __always_inline bool manual_police(struct workspace *work, enum direction direction,
					  const struct service_plan *service)
{
	const struct manual_index *index = only_value(&manual);
	const struct packet *packet = &work->packet;

	if (unlikely(!index) || likely(!((index->switches[service->id] & SWITCH_POSITION_MASK) |
					 index->shorter[FAMILY_V4][MANUAL_PAST_LONGEST] |
					 index->shorter[FAMILY_V6][MANUAL_PAST_LONGEST])))
		return false;

	bool may_be_banned = direction == DIRECTION_IN && manual_may_ban(index, packet);
	bool is_off = (index->switches[service->id] & SWITCH_POSITION_MASK) == SWITCH_OFF;

	if (likely(!may_be_banned && !is_off) ||
	    (packet->traits & (TRAIT_ALLOWED | TRAIT_FOLLOWS_FIRST)))
		return false;
	if (may_be_banned)
		manual_check_bans(index, work, service);
	if (is_off && packet_is_new_work(packet))
		verdict_refuse(&work->verdict, service->switch_counter, 0);
	return work->verdict.refused_counter;
}
