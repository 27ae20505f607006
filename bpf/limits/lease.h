// A host's share of a fleet's budget. Everything costs as many times more as the share is less than
// the whole, which divides the burst with the rate. The bucket's word stays a time, so the
// agent reprices it when the share grows (see datapath/maps/leases.h).
#pragma once

#include "core/charge.h"
#include "core/clock.h"

static __always_inline __u64 lease_cost(const struct limit_plan *limit, const struct clock *clock,
					__u64 amount)
{
	const struct shared_bucket *bucket = array_at(&shared_buckets, limit->id);

	if (!bucket)
		return 0;

	__u64 share = agent_if_alive(clock) ? READ_ONCE(bucket->lease.share) : 0;

	if (!share)
		share = READ_ONCE(bucket->lease.fallback_share);
	if (!share)
		share = limit->fallback_share;
	return limit->unit_cost * amount * SHARE_OF_ALL / share;
}

// What the amount costs a limit that is warm.
static __always_inline __u64 limit_cost(const struct limit_plan *limit, __u32 features,
					const struct clock *clock, __u64 amount)
{
	return features & FEATURE_LEASE ? lease_cost(limit, clock, amount)
					: limit->unit_cost * amount;
}

// `sign` is -1 for a refund.
static __always_inline void lease_count(const struct limit_plan *limit, const struct charge *charge,
					__s64 sign)
{
	struct shared_bucket *bucket = array_at(&shared_buckets, limit->id);
	__u64 amount = charge->amount * (__u64)sign;

	if (!bucket)
		return;
	__sync_fetch_and_add(&bucket->lease.admitted, amount);
	if (charge->is_known)
		__sync_fetch_and_add(&bucket->lease.admitted_known, amount);
}
