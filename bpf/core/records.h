// Finds and takes the records of weir/records.h. CPUs that take a record at once may overwrite
// one another, so each table's user must be able to lose one.
#pragma once

#include "core/clock.h"
#include "core/summaries.h"

// A table that the rules do not need is loaded with one set, and never used.
#define RECORD_TABLE(name) ARRAY(name, struct record_set, 0)

static __always_inline struct record *record_in_set(struct record_set *set, __u64 index)
{
	return &set->record[opaque(index) % SET_SLOTS];
}

static __always_inline struct record *records_find_in(void *table, __u32 sets, __u64 tag,
						      const struct clock *clock)
{
	struct record_set *set = map_at(table, set_of_hash(tag, sets));

	if (unlikely(!set))
		return NULL;
#pragma unroll
	for (__u64 i = 0; i < SET_SLOTS; i++)
		if (set->record[i].tag == tag && set->record[i].lapses_ns > clock->coarse_ns)
			return record_in_set(set, i);
	return NULL;
}

VERIFIED_ONCE int records_summarise(__u32 *summary, const struct record_set *set)
{
	return summary_learn(summary, set, sizeof(struct record));
}

// For a table that has summaries. Returns false if the tag's set surely lacks it.
static __always_inline bool records_may_hold(void *table, __u32 sets, __u32 *summary, __u64 tag)
{
	if (likely(summary_rules_out(summary, tag)))
		return false;
	if (unlikely(!*summary))
		records_summarise(summary, map_at(table, set_of_hash(tag, sets)));
	return true;
}

// Whose id is in the tags of a table.
enum record_owner { OWNER_NONE, OWNER_BAN, OWNER_LIMIT };

static __always_inline bool tag_is_of_dry_run(__u64 tag, enum record_owner owner)
{
	__u64 id = tag & TAG_ID_MASK;

	if (!settings.has_dry_limits || owner == OWNER_NONE)
		return false;
	if (owner == OWNER_BAN)
		return lookup_tables.dry_ban_ids[id / 8] >> id % 8 & 1;

	const struct limit_plan *limit = limit_of_id((__u32)id);

	return limit && limit->is_dry_run;
}

#define RECORD_IS_SAFE_FROM_DRY_RUN (1ULL << 63)

// The tag's own record, even a lapsed one, or else the one nearest to lapsing. A dry run's records
// give way first, and take the place of no others, in which case this is SET_SLOTS.
VERIFIED_ONCE __u32 records_index_for(const struct record_set *set, __u64 tag,
				      enum record_owner owner, __u64 now_ns)
{
	__u64 least = ~0ULL;

	for (__u32 i = 0; set && i < SET_SLOTS; i++) {
		const struct record *record = &set->record[i];
		__u64 candidate = record->lapses_ns / SET_SLOTS * SET_SLOTS + i;

		if (record->tag == tag)
			return i;
		if (record->lapses_ns > now_ns && !tag_is_of_dry_run(record->tag, owner))
			candidate |= RECORD_IS_SAFE_FROM_DRY_RUN;
		least = opaque(least_of(least, candidate));
	}
	return (least & RECORD_IS_SAFE_FROM_DRY_RUN) && tag_is_of_dry_run(tag, owner)
		       ? SET_SLOTS
		       : least % SET_SLOTS;
}

// The record that would give way to the tag's, or null.
static __always_inline struct record *records_place_for(void *table, __u32 sets, __u64 tag,
							enum record_owner owner,
							const struct clock *clock)
{
	struct record_set *set = map_at(table, set_of_hash(tag, sets));

	if (unlikely(!set))
		return NULL;

	__u32 index = records_index_for(set, tag, owner, clock->coarse_ns);

	return index < SET_SLOTS ? record_in_set(set, index) : NULL;
}

// Returns a zeroed record, or null if a dry run finds no room.
static __always_inline struct record *records_take_in(void *table, __u32 sets, __u64 tag,
						      enum record_owner owner, __u64 lapses_ns,
						      const struct clock *clock)
{
	struct record *record = records_place_for(table, sets, tag, owner, clock);

	if (record)
		*record = (struct record){ .tag = tag, .lapses_ns = lapses_ns };
	return record;
}

static __always_inline struct record *records_find(void *table, __u64 tag,
						   const struct clock *clock)
{
	return records_find_in(table, RECORD_SETS, tag, clock);
}

static __always_inline struct record *records_take(void *table, __u64 tag, enum record_owner owner,
						   __u64 lifetime_ns, const struct clock *clock)
{
	return records_take_in(table, RECORD_SETS, tag, owner, clock->coarse_ns + lifetime_ns,
			       clock);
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
