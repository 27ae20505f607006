// Lets a table of sets grow. A full set has two more below it, which share its keys by the next bit
// of their hash, and so on down. Those are made when they are first needed and never freed, so an
// index into one stays good.
#pragma once

#include "core/maps.h"

// Keyed by the set's index, which goes on from those of the table that it extends.
#define GROWN_TABLE(name, value_type) \
	struct { \
		__uint(type, BPF_MAP_TYPE_HASH); \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__type(key, __u32); \
		__type(value, value_type); \
	} name SEC(".maps")

#define MAX_GROWTH_LEVELS 10
// So that the index of any slot fits in 31 bits.
#define MAX_SETS_OF_LEVEL (1ULL << 26)

// Only the first row is used. It has as many as it takes to be replaced when the tables are.
ARRAY(growth, struct growth, 0);

struct grown_connections empty_set;

// `sets` is the table's own number, and they are level 0.
static __always_inline __u32 growth_first_set(__u32 sets, __u32 level)
{
	return (sets << level) - sets;
}

static __always_inline __u32 growth_set_of(__u64 tag, __u32 sets, __u32 level)
{
	return growth_first_set(sets, level) + set_of_hash(tag, sets << level);
}

// Makes the set unless it is there, and returns whether it then is. `levels` is in the table of
// growth, and has a bit for each level in use after the first.
static __always_inline bool growth_make_set(void *table, __u64 *levels, __u64 tag, __u32 sets,
					    __u32 level)
{
	__u32 index = growth_set_of(tag, sets, level);

	if ((__u64)sets << level > MAX_SETS_OF_LEVEL)
		return false;
	if (!map_at(table, index) && bpf_map_update_elem(table, &index, &empty_set, BPF_NOEXIST) &&
	    !map_at(table, index))
		return false;
	if (!(*levels >> (level - 1) & 1))
		__sync_fetch_and_or(levels, 1ULL << (level - 1));
	return true;
}
