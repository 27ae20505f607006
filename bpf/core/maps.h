// The load-time constants, and the maps that several stages use. The loader sets the size of each
// map that has none here.
#pragma once

#include "core/arrays.h"
#include "weir/agent.h"
#include "weir/connections.h"
#include "weir/floods.h"
#include "weir/journal.h"
#include "weir/plan.h"
#include "weir/proof.h"
#include "weir/records.h"
#include "weir/tree.h"

SET_AT_LOAD struct settings settings;
struct simulation simulation;
struct lookup_tables lookup_tables __attribute__((aligned(64)));

PLAN_TABLE(tree_nodes, struct tree_node);
PLAN_TABLE(tree_slots, __u32);
PLAN_TABLE(limit_by_id, __u32);
PLAN_TABLE(refusals, struct refusal);
PLAN_TABLE(host_filter, __u64);
// It has room for a group after the last row in which one may start.
PLAN_TABLE(limits, struct limit_plan);

ARRAY(buckets, struct slot_set, 0);
ARRAY(shared_buckets, struct shared_bucket, LIMIT_ID_COUNT);
ARRAY(agent, struct agent_state, 1);
ARRAY(journal, struct journal, 1);

static __always_inline const struct service_plan *service_at(__u64 index)
{
	barrier_var(index);
	if (unlikely(index >= SERVICE_ROWS))
		return NULL;
	barrier_var(index);
	return &lookup_tables.services[index];
}

static __always_inline const struct limit_plan *limit_at(__u64 index)
{
	return row_below(&limits, index, settings.limit_rows);
}

// The limit's features, in a form from which the verifier can tell those that no limit has.
static __always_inline __u32 features_of(const struct limit_plan *limit)
{
	return limit->features & settings.limit_features;
}

// Null for 0, and for a limit that no longer exists.
static __always_inline const struct limit_plan *limit_of_id(__u32 id)
{
	const __u32 *index = row_at(&limit_by_id, id);
	const struct limit_plan *limit = index ? limit_at(*index) : NULL;

	return limit && limit->id == id ? limit : NULL;
}
