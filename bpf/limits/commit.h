// Charges a packet to all the limits of a group that it has been found to fit, or else to none.
#pragma once

#include "limits/check.h"

VERIFIED_ONCE int group_refund_one(const struct limit_plan *limit, const struct pending *pending)
{
	if (!limit || !pending || pending->state == PENDING_NONE)
		return 0;
	if (pending->state == PENDING_WHOLE)
		limit = limit_or_exception(limit, pending->exception);
	if (limit)
		limit_refund(limit, &pending->charge);
	return 0;
}

static __always_inline void verdict_note_queue(struct verdict *verdict, __u64 wait_ns)
{
	verdict->is_queued = true;
	if (wait_ns > verdict->wait_ns)
		verdict->wait_ns = wait_ns;
}

VERIFIED_ONCE int group_commit_any(struct workspace *work, const struct limit_plan *limit,
				   struct pending *pending)
{
	if (!work || !limit || !pending)
		return true;
	limit = limit_or_exception(limit, pending->exception);
	if (!limit)
		return true;
	if (!limit_take(limit, features_of(limit), &work->clock, &pending->charge))
		return false;
	if (limit->is_dry_run)
		return true;
	if (features_of(limit) & FEATURE_QUEUE)
		verdict_note_queue(&work->verdict, bucket_wait_ns(limit, &pending->charge));
	if (work->packet.prepaid_bytes > 0 && limit->counts_bytes)
		work->verdict.is_prepaid = true;
	return true;
}

// Returns false if other CPUs took the room between the check and now.
static __always_inline bool group_commit_one(struct workspace *work, const struct limit_plan *limit,
					     __u64 offset)
{
	struct pending *pending = pending_at(work, offset);

	if (pending->state == PENDING_NONE)
		return true;
	if (likely(offset < INLINED_PENDING_BYTES && pending->state == PENDING_KEPT)) {
		if (likely(limit_commit(limit, limit->features & INLINED_FEATURES, &work->clock,
					&pending->charge) == OUTCOME_FITS))
			return true;
		if (!group_check_any(work, limit, 0, pending))
			return false;
	}
	return group_commit_any(work, limit, pending);
}

// Gives back what was taken by the limits of a group that come after the one at `offset`.
VERIFIED_ONCE int group_refund(const struct workspace *work, __u64 offset, __u64 pending_bytes)
{
	for (__u32 number = 1; work && number < MAX_PACKET_LIMITS; number++)
		if (number * sizeof(struct pending) > opaque(offset) &&
		    number * sizeof(struct pending) < opaque(pending_bytes))
			group_refund_one(limit_at(work->first_limit_index + number),
					 &work->pending[number]);
	return 0;
}

// For a packet that group_check() found to fit. The last limit comes first, since shared ones
// stand there, for which CPUs race. Returns a limit that refuses it after all.
static __always_inline const struct limit_plan *group_commit(struct workspace *work,
							     const struct limit_plan *first,
							     const struct limit_group *group)
{
	__u64 offset = group_pending_bytes(group);

	_Static_assert(sizeof(*first) % sizeof(struct pending) == 0, "one offset finds both");
	// Otherwise clang tests it against 0, from which Linux 6.1 learns no lower bound.
	barrier_var(offset);
#pragma nounroll
	while (offset >= sizeof(struct pending)) {
		offset -= sizeof(struct pending);
		barrier_var(offset);

		const struct limit_plan *limit =
			(const void *)first + offset * (sizeof(*first) / sizeof(struct pending));

		if (unlikely(!group_commit_one(work, limit, offset))) {
			group_refund(work, offset, group_pending_bytes(group));
			return limit;
		}
	}
	return NULL;
}
