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
	if (!work || !limit || !pending || pending->state == PENDING_NONE)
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
	if (likely(pending->state == PENDING_KEPT)) {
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

// For the limit that has lost its room to other CPUs, which it returns.
static __always_inline const struct limit_plan *
group_give_up(struct workspace *work, const struct limit_group *group, __u64 place)
{
	group_refund(work, place * sizeof(struct pending), group->count * sizeof(struct pending));
	return group_limit_at(work, place);
}

// As group_commit(), for the limits that are not applied inline. In one loop with the others, the
// verifier would go through the inline commit at each of their turns too.
static __always_inline const struct limit_plan *group_commit_rest(struct workspace *work,
								  const struct limit_plan *first,
								  const struct limit_group *group)
{
#pragma nounroll
	for (__u64 place = settings.largest_group; place-- > INLINED_LIMITS;) {
		barrier_var(place);
		if (opaque(place) < group->count &&
		    !group_commit_any(work, first + place, &work->pending[place]))
			return group_give_up(work, group, first[place].place);
	}
	return NULL;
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
	if (unlikely(offset > INLINED_PENDING_BYTES)) {
		const struct limit_plan *refusing = group_commit_rest(work, first, group);

		if (refusing)
			return refusing;
		offset = INLINED_PENDING_BYTES;
	}
#pragma nounroll
	while (offset >= sizeof(struct pending)) {
		offset -= sizeof(struct pending);
		barrier_var(offset);

		const struct limit_plan *limit =
			(const void *)first + offset * (sizeof(*first) / sizeof(struct pending));

		if (unlikely(!group_commit_one(work, limit, offset)))
			return group_give_up(work, group, limit->place);
	}
	return NULL;
}
