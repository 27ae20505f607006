// Reads and keeps the struct set_summaries of weir/records.h.
#pragma once

#include "core/maps.h"

ARRAY(set_summaries, struct set_summaries, 1);

// Of the set that a tag has in that table.
#define SUMMARY_OF(table, tag) \
	({ \
		struct set_summaries *all = only_value(&set_summaries); \
		all ? &all->table[set_of_hash(tag, sizeof(all->table) / sizeof(__u32))] : NULL; \
	})

// The class is of bits that are neither a ban's id and family nor choose the set.
static __always_inline __u32 summary_bit(__u64 tag)
{
	return 1U << ((__u32)tag >> 27);
}

// Whether the set is sure not to have the tag.
static __always_inline bool summary_rules_out(const __u32 *summary, __u64 tag)
{
	return !summary || (READ_ONCE(*summary) & summary_bit(tag));
}

static __always_inline void summary_forget(__u32 *summary)
{
	if (summary)
		__sync_lock_test_and_set(summary, 0);
}

static __always_inline __u32 summary_of_slots(const void *slots, __u64 slot_bytes)
{
	__u32 held = 0;

#pragma unroll
	for (__u64 i = 0; i < SET_SLOTS; i++)
		held |= summary_bit(READ_ONCE(*(const __u64 *)(slots + i * slot_bytes)));
	return ~held;
}

// Each slot starts with its tag. The second reading sees any whose writer forgot the summary before
// this wrote it.
static __always_inline int summary_learn(__u32 *summary, const void *slots, __u64 slot_bytes)
{
	if (!summary || !slots)
		return 0;

	__u32 lacked = summary_of_slots(slots, slot_bytes);

	__sync_lock_test_and_set(summary, lacked);
	if (unlikely(summary_of_slots(slots, slot_bytes) != lacked))
		summary_forget(summary);
	return 0;
}
