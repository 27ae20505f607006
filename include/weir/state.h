// What the programs write, and what a simulation writes for them.
#pragma once

#include <linux/types.h>

enum {
	SET_SLOTS = 4,
	// Twice the most limits that rules may have: a reload needs ids for both generations.
	LIMIT_ID_COUNT = 65536,

	FRAGMENT_SLOTS = 16384,
	// The most that one packet is charged: a BIG TCP aggregate.
	MAX_PACKET_BYTES = 512 * 1024,
	MAX_PACKET_SEGMENTS = 4096,
	MAX_DATAGRAM_BYTES = 65536,
};

// A bucket's tag is the top 48 bits of its key's hash over its limit's id; 0 is an unused slot.
#define TAG_ID_MASK 0xffffULL

struct slot {
	__u64 tag;
	__u64 word;
};

// One cache line.
struct slot_set {
	struct slot slot[SET_SLOTS];
};

// A sliding window's counts, beside its slot. Each cell is a check, made of the key and the
// cell's number in time, over a count; a cell of another key or another lap thus reads as empty.
enum { WINDOW_CELLS = 32, CELL_COUNT_BITS = 40 };

struct window {
	__u64 cell[WINDOW_CELLS];
};

struct counter {
	__u64 packets;
	__u64 bytes;
	__u64 next_sample;  // the count at which a packet is next sampled for its source
	__u32 overdue_tick; // or the time
	__u32 skipped;	    // between the last sample and that count
};

struct simulation {
	__u64 now_ns;
	__u32 frame_bytes; // the frame's full length, of which a test run may carry only the start
	__u32 ends_react;  // the frames are no recording, but follow from what weir does
	__u64 wait_ns;	   // written by the programs: how long a queue would hold the packet
	__u64 origin;
};

// A bijection in which each input bit reaches the high bits: the finalizer of SplitMix64 without
// its last step, which only improves the low ones.
static inline __u64 hash_mix(__u64 value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
	return (value ^ value >> 27) * 0x94d049bb133111ebULL;
}

// Uses only bits that the tag keeps, so that a table can be resized from its tags alone.
static inline __u32 set_of_hash(__u64 hash, __u32 sets)
{
	return (__u32)((hash >> 32) * sets >> 32);
}
