// A host's share of a fleet's budget. Everything costs as many times more as the share is less than
// the whole, which divides the burst with the rate. The bucket's word stays a time, so the
// agent reprices it when the share grows (see datapath/leases.h).
#pragma once

#include "core/clock.h"

static __always_inline bool is_leased(const struct limit_plan *limit)
{
	return settings.has_leases && limit->fallback_share;
}

// In the limit's packets, bytes or connections.
static __always_inline __u64 limit_amount(const struct limit_plan *limit,
					  const struct packet *packet)
{
	return limit->counts_bytes ? packet->bytes + (__u32)packet->prepaid_bytes
				   : packet->segments;
}

VERIFIED_ONCE __u64 lease_cost(const struct limit_plan *limit, __u64 amount)
{
	const struct shared_bucket *bucket =
		settings.has_leases && limit ? array_at(&shared_buckets, limit->id) : NULL;

	if (!bucket || !limit)
		return 0;

	__u64 share = agent_if_alive() ? READ_ONCE(bucket->lease.share) : 0;

	if (!share)
		share = READ_ONCE(bucket->lease.fallback_share);
	if (!share)
		share = limit->fallback_share;
	return limit->unit_cost * amount * SHARE_OF_ALL / share;
}

// `sign` is -1 for a refund.
VERIFIED_ONCE int lease_count(const struct limit_plan *limit, const struct packet *packet,
			      __s64 sign)
{
	struct shared_bucket *bucket =
		settings.has_leases && limit ? array_at(&shared_buckets, limit->id) : NULL;

	if (!bucket || !limit || !packet)
		return 0;

	__u64 amount = limit_amount(limit, packet) * (__u64)sign;

	__sync_fetch_and_add(&bucket->lease.admitted, amount);
	if (packet->traits & TRAIT_KNOWN)
		__sync_fetch_and_add(&bucket->lease.admitted_known, amount);
	return 0;
}
