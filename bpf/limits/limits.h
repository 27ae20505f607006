// Holds a packet to a group of limits: it is charged to all of them or to none.
#pragma once

#include "limits/seats.h"
#include "limits/sliding.h"
#include "packet/classify.h"

// Each lost race means that another CPU made progress. A packet that loses them all is refused.
#define MAX_CHARGE_ATTEMPTS 64

VERIFIED_ONCE __u32 limit_find_exception(const struct limit_plan *limit,
					 const struct packet *packet)
{
	if (!limit || !packet)
		return 0;
	return tree_walk(packet, limit->exceptions[packet->field[FIELD_FAMILY] & 1],
			 settings.exception_depth, false);
}

// The limit itself, or the exception that takes its place for this packet.
static __always_inline const struct limit_plan *limit_for_key(const struct limit_plan *limit,
							      const struct packet *packet)
{
	__u32 exception = settings.has_exceptions ? limit_find_exception(limit, packet) : 0;

	return exception ? array_at(&limits, exception - 1) : limit;
}

static __always_inline enum outcome limit_try_once(const struct limit_plan *limit,
						   struct packet *packet, enum operation operation)
{
	if (!limit)
		return OUTCOME_FITS;
	if (unlikely(!limit->unit_cost))
		return OUTCOME_REFUSED;
	// A seat is taken only once the handshake completes.
	if (settings.connection_sets && limit->algorithm == ALGORITHM_CONCURRENT)
		return seats_taken(table_tag(limit, packet)) < limit->depth ? OUTCOME_FITS
									    : OUTCOME_REFUSED;
	if (settings.has_sliding_windows && limit->algorithm == ALGORITHM_SLIDING_WINDOW)
		return sliding_apply(limit, packet, operation);
	return bucket_apply(limit, packet, operation);
}

// Returns the limit's refusal counter, or 0 if the packet fits.
VERIFIED_ONCE __u32 limit_apply(__u32 index, struct packet *packet, enum operation operation)
{
	const struct limit_plan *limit = array_at(&limits, index);

	if (!limit || !packet || (packet->traits & limit->exempt_traits))
		return 0;
	if (unlikely(packet->prepaid_bytes > 0) && limit->counts_bytes)
		packet->traits |= TRAIT_PREPAYS;

	const struct limit_plan *applied = limit_for_key(limit, packet);

	for (int attempt = 0; attempt < MAX_CHARGE_ATTEMPTS; attempt++) {
		enum outcome outcome = limit_try_once(applied, packet, operation);

		if (outcome == OUTCOME_FITS)
			return 0;
		if (outcome == OUTCOME_REFUSED)
			break;
	}
	return limit->refused_counter;
}

// Returns the refusal counter of the first limit that the packet does not fit, or 0.
static __always_inline __u32 limits_check(struct packet *packet, __u32 first, __u32 count)
{
	for (__u32 i = 0; i < settings.largest_group && i < count; i++) {
		__u32 refused_counter = limit_apply(first + i, packet, OPERATION_CHECK);

		if (refused_counter)
			return refused_counter;
	}
	return 0;
}

VERIFIED_ONCE __u32 limits_check_group(struct packet *packet, __u32 first, __u32 count)
{
	return limits_check(packet, first, count);
}

// The same, and charges the packet if it fits.
//
// Checking before charging keeps refused packets from taking slots in the table. The last limit
// needs no check of its own, because it is the first to be charged.
VERIFIED_ONCE __u32 limits_charge_group(struct packet *packet, __u32 first, __u32 count)
{
	__u32 refused_counter = limits_check(packet, first, count - 1), charged = 0,
	      last = first + count - 1;

	if (refused_counter)
		return refused_counter;
	for (; charged < settings.largest_group && charged < count; charged++) {
		refused_counter = limit_apply(last - charged, packet, OPERATION_CHARGE);
		if (refused_counter)
			break;
	}
	// Another CPU took the room between the check and the charge.
	for (__u32 i = 0; refused_counter && i < charged; i++)
		limit_apply(last - i, packet, OPERATION_REFUND);
	return refused_counter;
}
