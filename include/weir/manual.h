// Bans by hand and switches, as the programs read them. Commands write these tables while packets
// flow, and generations share them.
//
// A ban or a lift is an entry under its prefix, with a stamp that orders it among the rest. A
// source is banned while a ban covers it that is no older than every lift that does.
#pragma once

#include "weir/packet.h"
#include "weir/state.h"

enum switch_position { SWITCH_AUTO, SWITCH_OFF, SWITCH_ON, SWITCH_POSITION_COUNT };

// A switch is a byte. Above its position is a count of its changes, since even one that leaves the
// position alone starts the service's breaker afresh.
enum { SWITCH_POSITION_MASK = 3, SWITCH_CHANGE = 4 };

// Who last set a switch in a fleet, which its file may have failed to record.
enum switch_source { SWITCH_SOURCE_UNKNOWN, SWITCH_SOURCE_HAND, SWITCH_SOURCE_FLEET };

// The parts of an entry's head. Below the stamp and the origin is its prefix's length.
enum {
	MANUAL_V6 = 1 << 8,
	MANUAL_USED = 1 << 9,
	MANUAL_KEY_MASK = (1 << 10) - 1,
	MANUAL_LIFT = 1 << 10,
	MANUAL_ORIGIN_SHIFT = 11,
	MANUAL_STAMP_SHIFT = 16,
};

// The head is written last. A slot keeps its prefix for as long as its table lasts.
struct manual_slot {
	__u64 head;
	__u64 high;
	__u64 low;
	__u64 ends_ns;
};

enum {
	MANUAL_SET_SLOTS = 128,
	// A table of order N has 2^N sets, and is at most half full.
	MANUAL_LEAST_ORDER = 5,
	MANUAL_ORDER_COUNT = 16,
	MANUAL_PAST_LONGEST = 129,
	MANUAL_FILTER_BITS = 1 << 23,
	MANUAL_FILTER_WORDS = MANUAL_FILTER_BITS / 64,
};

// An entry is in the first slot that was free, from the one that its hash names round the set.
struct manual_set {
	struct manual_slot slot[MANUAL_SET_SLOTS];
};

// What commands keep for each other. The programs read none of it.
struct manual_books {
	__u64 last_stamp;
	__u64 used_slots;
	__u64 file_id; // with file_bytes, the file of bans as it was last written
	__u64 file_bytes;
	__u64 file_records;
	__u64 file_boot_ms;   // when the host booted, by the wall clock that dated the file's lines
	__u32 table_id;	      // of the map that used_slots and the order describe
	__u32 fleet_id;	      // of the fleet by whose clock the bans are stamped, or 0
	__u32 switch_changes; // of all services
	bool bans_are_unsaved; // also while a writer is at work
	bool has_failed_to_save_bans;
	bool switches_are_unsaved;
	bool has_pending_bans; // that the agent has yet to hand to the fleet
	bool has_pending_switches;
	__u8 unused[7];
	__u8 switch_sources[LIMIT_ID_COUNT]; // each an enum switch_source
};

struct manual_index {
	// For each length of prefix, 1 + the next shorter one that is in use, or 0.
	__u8 shorter[FAMILY_COUNT][MANUAL_PAST_LONGEST + 7];
	__u64 salt;
	__u64 order;		       // of the table in use; 0 before the first ban
	__u8 switches[LIMIT_ID_COUNT]; // by the id of the service
	// A source that may be banned has all three bits of its host set, or the one of its
	// network.
	__u64 filter[MANUAL_FILTER_WORDS];
	struct manual_books books;
};

// A ban of this length or longer sets one host's bits, and a shorter one its networks' bits.
static inline __u64 manual_host_length(__u64 family)
{
	return family == FAMILY_V4 ? 32 : 64;
}

static inline __u64 manual_host_hash(__u64 high)
{
	return (high ^ high >> 32) * 0x9e3779b97f4a7c15ULL;
}

static inline __u64 manual_host_word(__u64 hash)
{
	return hash >> 47;
}

static inline __u64 manual_host_bits(__u64 hash)
{
	return 1ULL << (hash >> 40) % 64 | 1ULL << (hash >> 34) % 64 | 1ULL << (hash >> 28) % 64;
}

// A network is an IPv4 /23 or an IPv6 /48. The bits of a /32's networks are a run, so that a wide
// ban is quick to mark.
static inline __u64 manual_network_bit(__u64 family, __u64 high)
{
	if (family == FAMILY_V4)
		return high >> 41;
	return (((high >> 32) * 0x9e3779b97f4a7c15ULL >> 40) + (high >> 16 & 0xffff)) %
	       MANUAL_FILTER_BITS;
}

static inline __u64 manual_key(__u64 family, __u64 length)
{
	return MANUAL_USED | (family == FAMILY_V6 ? MANUAL_V6 : 0) | length;
}

// A prefix's ban and its lift have the same.
static inline __u64 manual_hash(__u64 salt, __u64 key, __u64 high, __u64 low)
{
	return hash_mix(hash_mix(high ^ salt) + low + (key << 48));
}

static inline __u32 manual_set_of(__u64 hash, __u64 order)
{
	return (__u32)(hash >> 32) & ((1U << order % MANUAL_ORDER_COUNT) - 1);
}

static inline __u64 manual_first_slot(__u64 hash)
{
	return hash >> 57;
}
