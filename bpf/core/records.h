// Finds and takes the records of weir/records.h. CPUs that take a record at once may overwrite
// one another, so each table's user must be able to lose one.
#pragma once

#include "core/clock.h"

// A table that the rules do not need is loaded with one set, and never used.
#define RECORD_TABLE(name) ARRAY(name, struct record_set, 0)

static __always_inline struct record *record_in_set(struct record_set *set, __u64 index)
{
	return &set->record[opaque(index) % SET_SLOTS];
}

static __always_inline struct record *records_find_in(void *table, __u32 sets, __u64 tag,
						      const struct clock *clock)
{
	struct record_set *set = array_at(table, set_of_hash(tag, sets));

	if (unlikely(!set))
		return NULL;
#pragma unroll
	for (__u64 i = 0; i < SET_SLOTS; i++)
		if (set->record[i].tag == tag && set->record[i].lapses_ns > clock->coarse_ns)
			return record_in_set(set, i);
	return NULL;
}

// The tag's own record, even a lapsed one, or else the one nearest to lapsing.
VERIFIED_ONCE __u32 records_index_for(const struct record_set *set, __u64 tag)
{
	__u64 soonest_ns = ~0ULL;
	__u32 soonest = 0;

	for (__u32 i = 0; set && i < SET_SLOTS; i++) {
		if (set->record[i].tag == tag)
			return i;
		if (set->record[i].lapses_ns < soonest_ns) {
			soonest_ns = set->record[i].lapses_ns;
			soonest = i;
		}
	}
	return soonest;
}

// The record that would give way to the tag's.
static __always_inline struct record *records_place_for(void *table, __u32 sets, __u64 tag)
{
	struct record_set *set = array_at(table, set_of_hash(tag, sets));

	return set ? record_in_set(set, records_index_for(set, tag)) : NULL;
}

// Returns a zeroed record.
static __always_inline struct record *records_take_in(void *table, __u32 sets, __u64 tag,
						      __u64 lapses_ns)
{
	struct record *record = records_place_for(table, sets, tag);

	if (record)
		*record = (struct record){ .tag = tag, .lapses_ns = lapses_ns };
	return record;
}

static __always_inline struct record *records_find(void *table, __u64 tag,
						   const struct clock *clock)
{
	return records_find_in(table, RECORD_SETS, tag, clock);
}

static __always_inline struct record *records_take(void *table, __u64 tag, __u64 lifetime_ns,
						   const struct clock *clock)
{
	return records_take_in(table, RECORD_SETS, tag, clock->coarse_ns + lifetime_ns);
}

// Moves in whole seconds, so that a busy record's cache line is rarely written.
static __always_inline void record_renew(struct record *record, __u64 lifetime_ns,
					 const struct clock *clock)
{
	__u64 lapses_ns = clock->coarse_s * NS_PER_SECOND + lifetime_ns;

	if (record->lapses_ns != lapses_ns)
		record->lapses_ns = lapses_ns;
}

static __always_inline __u64 flow_of(const struct packet *packet, enum direction direction)
{
	return flow_tag(settings.flow_salt, packet, direction);
}
