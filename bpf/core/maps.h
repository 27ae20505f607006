// The load-time constants, and the maps that several stages use. The loader sets the size of each
// map that has none here.
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "weir/agent.h"
#include "weir/connections.h"
#include "weir/floods.h"
#include "weir/journal.h"
#include "weir/plan.h"
#include "weir/records.h"
#include "weir/tree.h"

// libbpf has these from 1.6 on.
#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif
#define READ_ONCE(place) (*(const volatile typeof(place) *)&(place))

// A global function is verified once, on its own, rather than on every path that reaches it. In
// return the verifier takes each pointer argument to be possibly null.
//
// Under the mitigations for speculative returns, a call costs as much as a limit. So these are for
// work that is rare, and whatever a flood's packets need is inlined.
#define VERIFIED_ONCE __attribute__((noinline))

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

const volatile struct settings settings;
struct simulation simulation;
struct lookup_tables lookup_tables __attribute__((aligned(64)));

// Always 0, which the verifier cannot know.
__u64 opaque_zero;

PLAN_TABLE(tree_nodes, struct tree_node);
PLAN_TABLE(tree_slots, struct reference_pair);
PLAN_TABLE(limit_by_id, struct reference_pair);
PLAN_TABLE(refusals, struct refusal);
PLAN_TABLE(manual_ban_ends_ns, __u64);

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

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct counter);
} counters SEC(".maps");

static __always_inline void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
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

// An address within `holder`, or null if that is. Left alone, clang computes the address before
// the test, which the verifier forbids.
#define PLACE_IN(holder, place) \
	({ \
		typeof(place) found = NULL; \
		if (holder) { \
			barrier_var(holder); \
			found = (place); \
		} \
		found; \
	})

// Has the verifier forget what it knows of a value, so that paths which differ only in that value
// become one.
static __always_inline __u64 opaque(__u64 value)
{
	return value ^ READ_ONCE(opaque_zero);
}

// All ones if the value is negative. BPF has no conditional move, and some choices are branches
// that no processor predicts; the barrier keeps clang from making this one.
static __always_inline __u64 negative_mask(__u64 value)
{
	__u64 mask = (__u64)((__s64)value >> 63);

	barrier_var(mask);
	return mask;
}

static __always_inline __u64 least_of(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

// Of two that differ by less than 2^63.
static __always_inline __u64 branchless_least(__u64 a, __u64 b)
{
	return b + ((a - b) & negative_mask(a - b));
}

static __always_inline __u32 reference_at(void *map, __u32 index, __u32 past_the_end)
{
	const struct reference_pair *pair = array_at(map, index / 2);

	return pair ? pair->reference[index % 2] : past_the_end;
}

static __always_inline void counter_add(struct counter *counter, __u32 packets, __u32 bytes)
{
	counter->packets += packets;
	counter->bytes += bytes;
}

static __always_inline void count(__u32 index, __u32 packets, __u32 bytes)
{
	struct counter *counter = array_at(&counters, index);

	if (likely(counter))
		counter_add(counter, packets, bytes);
}

static __always_inline void count_packet(__u32 counter, const struct packet *packet)
{
	count(counter, packet->segments, packet->bytes);
}
