// How arrays are declared and read.
//
// The kernel inlines a look-up in an array, but it still takes a dozen instructions and six of the
// ten registers. An array with one value needs no look-up, since the kernel can give its address.
// user/datapath/load/specialise.c asks for that.
#pragma once

#include "core/verifier.h"

// Being mappable also aligns an array's values to a page, and so its sets to cache lines.
#define ARRAY(name, value_type, entries) \
	_Static_assert(sizeof(value_type) % 8 == 0, "the kernel pads values to eight bytes"); \
	struct { \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, entries); \
		__type(key, __u32); \
		__type(value, value_type); \
	} name SEC(".maps")

// An array whose one value has as many rows as the plan needs, up to MAX_PLAN_TABLE_BYTES. That is
// too little for the tables that `capacity` sizes. libbpf reads only the length from `max_entries`,
// so that can carry the type of a row.
// NOLINTBEGIN(bugprone-macro-parentheses): a type
#define PLAN_TABLE(name, row_type) \
	struct { \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(map_flags, BPF_F_MMAPABLE); \
		row_type (*max_entries)[1]; \
		__uint(key_size, sizeof(__u32)); \
		__uint(value_size, sizeof(row_type)); \
	} name SEC(".maps")
// NOLINTEND(bugprone-macro-parentheses)

#define ROW_TYPE(table) typeof(**(table)->max_entries)

// The verifier takes a slot of the stack to be overwritten only by a store of all eight bytes. With
// a key of four, paths would stay apart for what the slot held before.
static __always_inline void *map_at(void *map, __u32 index)
{
	__u64 key = index;

	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the index comes first");
	return bpf_map_lookup_elem(map, &key);
}

// A PLAN_TABLE has no `value`, so it does not compile here.
#define array_at(array, index) ((typeof((array)->value))map_at(array, index))

#ifdef __bpf__
// The loader takes a map that is added to for the address of its value, and one that is divided for
// the size of that.
#define ITEM_IN(map, type, index) \
	({ \
		typeof(type) *item; \
		asm volatile("%0 = %1 ll; %0 += %2" \
			     : "=&r"(item) \
			     : "i"(map), "r"((index) * sizeof(*item))); \
		__builtin_assume(item); \
		item; \
	})
#define ROW_COUNT(table) \
	({ \
		__u64 rows; \
		asm volatile("%0 = %1 ll; %0 /= %2" \
			     : "=r"(rows) \
			     : "i"(table), "i"(sizeof(ROW_TYPE(table)))); \
		rows; \
	})
#else
#define ITEM_IN(map, type, index) ((typeof(type) *)map_at(map, (__u32)(index)))
#define ROW_COUNT(table) (1ULL << 32)
#endif

// Of an ARRAY of one entry.
#define only_value(array) ITEM_IN(array, *(array)->value, 0ULL)

// Null unless the index is below `rows`, which the verifier must know.
#define row_below(table, index, rows) \
	({ \
		__u64 row_index = (index); \
		ROW_TYPE(table) *row = NULL; \
		barrier_var(row_index); \
		if (likely(row_index < (rows))) { \
			barrier_var(row_index); \
			row = ITEM_IN(table, *row, row_index); \
		} \
		row; \
	})
#define row_at(table, index) row_below(table, index, ROW_COUNT(table))
