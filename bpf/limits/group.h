// Holds a packet to a group of limits: it is charged to all of them or to none. Each key is hashed
// and looked up once, by the check, which leaves a charge for the commit. So a refused packet takes
// no slot in the table, and the waits for the limits' cache lines overlap.
//
// A group's limits are numbered from 0.
#pragma once

#include "floods/defend.h"
#include "limits/keys.h"
#include "limits/limit.h"

// In place of the number of the limit that refuses.
#define GROUP_FITS MAX_PACKET_LIMITS

// Tells the verifier that the rules have no larger group.
static __always_inline __u64 group_count(const struct limit_group *group)
{
	__u64 count = group->count, largest = settings.largest_group;

	barrier_var(count);
	return least_of(least_of(count, largest), MAX_PACKET_LIMITS);
}

// Returns whether the packet fits the limit of that index, or is exempt from it.
static __always_inline bool group_check_limit(struct workspace *work, __u32 index,
					      struct charge *charge)
{
	const struct packet *packet = &work->packet;
	const struct limit_plan *limit = array_at(&limits, index);

	charge->limit = 0;
	if (unlikely(!limit) || (packet->traits & limit->exempt_traits))
		return true;
	charge->limit = index + 1;

	__u32 exception = limit_find_exception(limit, packet);

	if (unlikely(exception)) {
		charge->limit = exception;
		limit = array_at(&limits, exception - 1);
		if (!limit)
			return true;
	}
	charge_packet(charge, limit, packet);

	struct contest *contest = contest_of(limit);

	if (contest) {
		charge->reserve = contest_reserve(contest, limit, packet, &work->clock, &work->rank);
		charge->is_known = work->rank.is_known;
	}
	if (!limit_check(limit, &work->clock, charge)) {
		limit_note_refusal(limit, &work->clock, charge);
		return false;
	}
	if (unlikely(limit->contest && charge->kept && !charge->debt) &&
	    charge->slot != SLOT_OF_NEW_KEY)
		contest_note_full(limit);
	return true;
}

VERIFIED_ONCE int group_check_limit_again(struct workspace *work, __u32 index, struct charge *charge)
{
	return settings.trust_sets && work && charge && group_check_limit(work, index, charge);
}

static __always_inline bool is_budget(__u32 index)
{
	const struct limit_plan *limit = settings.trust_sets ? array_at(&limits, index) : NULL;

	return limit && limit->contest;
}

// Returns the number of the first limit that the packet does not fit.
static __always_inline __u64 group_check(const struct frame *frame, struct workspace *work,
					 __u32 first, __u64 count)
{
	struct charge *charge = work->charges;

#pragma nounroll
	for (__u64 number = 0; number < count; number++, charge++) {
		__u32 index = first + (__u32)number;

		if (group_check_limit(work, index, charge))
			continue;
		// A segment that a budget refuses may be an open connection's, and so known after all.
		if (packet_is_new_work(&work->packet) || !is_budget(index) ||
		    !defend_finds_proof(frame, work) || !group_check_limit_again(work, index, charge))
			return opaque(number);
	}
	return GROUP_FITS;
}

// Gives back what the limits after `refusing` have taken.
VERIFIED_ONCE int group_refund(struct workspace *work, __u64 refusing, __u64 count)
{
	for (__u64 number = 1; work && number < MAX_PACKET_LIMITS; number++) {
		const struct charge *charge = &work->charges[number];

		if (number > refusing && number < count)
			limit_refund(array_at(&limits, charge->limit - 1), charge);
	}
	return 0;
}

static __always_inline void verdict_note_queue(struct verdict *verdict, __u64 wait_ns)
{
	verdict->is_queued = true;
	if (wait_ns > verdict->wait_ns)
		verdict->wait_ns = wait_ns;
}

// Returns false if another CPU took the room between the check and now.
static __always_inline bool group_commit_limit(struct workspace *work, struct charge *charge,
					       bool is_dry_run)
{
	const struct limit_plan *limit = charge->limit ? array_at(&limits, charge->limit - 1) : NULL;

	if (!limit)
		return true;

	enum outcome outcome = limit_commit(limit, &work->clock, charge);

	if (unlikely(outcome != OUTCOME_FITS) &&
	    (outcome == OUTCOME_REFUSED || !limit_retry(limit, &work->clock, charge)))
		return false;
	if (is_dry_run)
		return true;
	if (is_queue(limit))
		verdict_note_queue(&work->verdict, bucket_wait_ns(limit, charge));
	if (unlikely(work->packet.prepaid_bytes > 0) && limit->counts_bytes)
		work->verdict.is_prepaid = true;
	return true;
}

// For a packet that group_check() found to fit. The last limit comes first, since shared ones
// stand there, for which CPUs race. Returns the number of a limit that refuses it after all.
static __always_inline __u64 group_commit(struct workspace *work, __u64 count, bool is_dry_run)
{
#pragma nounroll
	for (__u64 left = count; left; left--) {
		if (likely(group_commit_limit(work, &work->charges[left - 1], is_dry_run)))
			continue;
		group_refund(work, left - 1, count);
		return opaque(left - 1);
	}
	return GROUP_FITS;
}
