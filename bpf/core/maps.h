// The load-time constants, and the maps that several stages use. The loader sets the size of each
// map that has none here.
#pragma once

#include "core/verifier.h"
#include "weir/agent.h"
#include "weir/connections.h"
#include "weir/floods.h"
#include "weir/journal.h"
#include "weir/plan.h"
#include "weir/proof.h"
#include "weir/records.h"
#include "weir/tree.h"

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
#define PLAN_TABLE(name, value_type) ARRAY(name, value_type, 0)

// An array's values are padded to eight bytes, so tables of references hold them in pairs.
struct reference_pair {
	__u32 reference[2];
};

SET_AT_LOAD struct settings settings;
struct simulation simulation;
struct lookup_tables lookup_tables __attribute__((aligned(64)));

PLAN_TABLE(tree_nodes, struct tree_node);
PLAN_TABLE(tree_slots, struct reference_pair);
PLAN_TABLE(limit_by_id, struct reference_pair);
PLAN_TABLE(refusals, struct refusal);
PLAN_TABLE(host_filter, __u64);

// All of its rows are one value, so that one look-up reaches a whole group. The loader sets its
// size, with room for a group after the last row.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct limit_plan));
} limits SEC(".maps");

ARRAY(buckets, struct slot_set, 0);
ARRAY(shared_buckets, struct shared_bucket, LIMIT_ID_COUNT);
ARRAY(agent, struct agent_state, 1);
ARRAY(journal, struct journal, 1);

// The verifier takes a slot of the stack to be overwritten only by a store of all eight bytes. With
// a key of four, paths would stay apart for what the slot held before.
static __always_inline void *array_at(void *map, __u32 index)
{
	__u64 key = index;

	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the index comes first");
	return bpf_map_lookup_elem(map, &key);
}

static __always_inline const struct service_plan *service_at(__u64 index)
{
	barrier_var(index);
	if (unlikely(index >= SERVICE_ROWS))
		return NULL;
	barrier_var(index);
	return &lookup_tables.services[index];
}

static __always_inline const struct limit_plan *limit_rows(void)
{
	return array_at(&limits, 0);
}

static __always_inline const struct limit_plan *limit_in(const struct limit_plan *rows, __u64 index)
{
	if (unlikely(!rows))
		return NULL;
	barrier_var(index);
	if (unlikely(index >= settings.limit_rows))
		return NULL;
	barrier_var(index);
	return rows + index;
}

static __always_inline const struct limit_plan *limit_at(__u64 index)
{
	return limit_in(limit_rows(), index);
}

// The limit's features, in a form from which the verifier can tell those that no limit has.
static __always_inline __u32 features_of(const struct limit_plan *limit)
{
	return limit->features & settings.limit_features;
}

static __always_inline __u32 reference_at(void *map, __u32 index, __u32 past_the_end)
{
	const struct reference_pair *pair = array_at(map, index / 2);

	return pair ? pair->reference[index % 2] : past_the_end;
}

// Null for 0, and for a limit that no longer exists.
static __always_inline const struct limit_plan *limit_of_id(__u32 id)
{
	const struct limit_plan *limit = limit_at(reference_at(&limit_by_id, id, 0));

	return limit && limit->id == id ? limit : NULL;
}
