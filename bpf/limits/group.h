// Holds a packet to a group of limits: it is charged to all of them or to none. Each key is hashed
// and searched for once, by the check, which leaves a pending charge for the commit. So a refused
// packet takes no slot in the table, and the waits for the limits' cache lines overlap.
//
// The check of a limit is written once, and compiled for several masks of features: inline for
// none, for a plain budget's and for all that cost little, and as a function for any.
#pragma once

#include "floods/defend.h"
#include "limits/keys.h"
#include "limits/limit.h"

#define INLINED_FEATURES \
	(FEATURE_SHARED | FEATURE_WIDE_KEY | FEATURE_BUDGET | FEATURE_CONN_COUNT | \
	 FEATURE_ADMITS_NOTHING | FEATURE_PRECISE_CLOCK)

// Linux 6.1's verifier takes time exponential in the turns of a loop that has many branches. So
// only a group's first four limits are applied inline, and the rest by calls.
#define INLINED_PENDING_BYTES (4 * sizeof(struct pending))

// The bytes that its pending charges take, in a form that tells the verifier that the rules have no
// larger group. The loops count in those, which leaves the compiler nothing to keep in a register
// of its own.
static __always_inline __u64 group_pending_bytes(const struct limit_group *group)
{
	__u64 count = group->count, largest = settings.largest_group;

	barrier_var(count);
	return likely(count <= largest) ? count * sizeof(struct pending) : 0;
}

static __always_inline struct pending *pending_at(struct workspace *work, __u64 offset)
{
	barrier_var(offset);
	return (void *)work->pending + offset;
}

// `limit` is the one that applies. Returns whether the packet fits it.
static __always_inline bool group_check_limit(struct workspace *work,
					      const struct limit_plan *limit, __u32 features,
					      bool may_be_fragment, struct charge *charge)
{
	struct contest *contest = features & FEATURE_BUDGET ? contest_at(limit->contest) : NULL;
	__u64 reserve = contest ? contest_reserve(contest, limit, work, may_be_fragment) : 0;

	charge_packet(charge, limit, features, &work->packet, may_be_fragment);
	charge->reserve = reserve;
	charge->is_known = (features & FEATURE_BUDGET) && work->rank.is_known;
	if (!limit_check(limit, features, &work->clock, charge)) {
		limit_note_refusal(limit, features, &work->clock, charge);
		return false;
	}
	if ((features & FEATURE_BUDGET) && !charge->debt && charge->kept &&
	    charge->slot != SLOT_OF_NEW_KEY)
		contest_note_full(limit);
	return true;
}

static __always_inline bool group_check_inline(struct workspace *work,
					       const struct limit_plan *limit, __u32 features,
					       __u64 offset)
{
	struct charge charge = { 0 };

	if (!group_check_limit(work, limit, features, false, &charge))
		return false;

	struct pending *pending = pending_at(work, offset);

	pending->state = PENDING_KEPT;
	if (!(features & FEATURES_WITHOUT_COMMIT))
		charge_keep(&pending->charge, &charge);
	return true;
}

static __always_inline const struct limit_plan *applied_limit(const struct limit_plan *limit,
							      const struct pending *pending)
{
	return pending->exception ? limit_at(pending->exception - 1) : limit;
}

// `exception` is what limit_find_exception() says.
VERIFIED_ONCE int group_check_any(struct workspace *work, const struct limit_plan *limit,
				  __u32 exception, struct pending *pending)
{
	if (!work || !limit || !pending)
		return true;
	pending->state = PENDING_WHOLE;
	pending->exception = exception;
	limit = applied_limit(limit, pending);
	return !limit || group_check_limit(work, limit, features_of(limit), true, &pending->charge);
}

// Returns whether the limit lets the packet by unchecked.
static __always_inline bool group_exempts(const struct workspace *work,
					  const struct limit_plan *limit, struct pending *pending)
{
	if (!(work->packet.traits & limit->exempt_traits))
		return false;
	pending->state = PENDING_NONE;
	return true;
}

// A segment that a budget refuses may be an open connection's, and so known after all.
static __always_inline bool may_be_reconsidered(const struct workspace *work,
						const struct limit_plan *limit)
{
	return !packet_is_new_work(&work->packet) && limit->contest;
}

// Returns whether the packet fits, at first or once it has been reconsidered.
static __always_inline int group_check_by_call_frame(const struct frame *frame,
						     struct workspace *work,
						     const struct limit_plan *limit,
						     struct pending *pending, bool is_refused)
{
	if (!work || !limit || !pending || group_exempts(work, limit, pending))
		return true;

	__u32 exception = limit_find_exception(limit, &work->packet);

	if (!is_refused && group_check_any(work, limit, exception, pending))
		return true;
	return settings.trust_sets && may_be_reconsidered(work, limit) && !work->rank.is_known &&
	       defend_seek_proof(frame, work) && group_check_any(work, limit, exception, pending);
}

FOR_EACH_HOOK(group_check_by_call,
	      (struct workspace * work, const struct limit_plan *limit, struct pending *pending,
	       bool is_refused),
	      (work, limit, pending, is_refused))

enum detour { DETOUR_FITS, DETOUR_REFUSED, DETOUR_NEEDLESS };

static __always_inline enum detour detour_of(bool fits)
{
	return fits ? DETOUR_FITS : DETOUR_REFUSED;
}

static __always_inline enum detour
group_check_featured(struct workspace *work, const struct limit_plan *limit, __u64 offset)
{
	const __u32 plain_budget = FEATURE_SHARED | FEATURE_BUDGET;
	const struct packet *packet = &work->packet;

	if (limit->features == plain_budget && !packet_is_fragment(packet) && settings.trust_sets)
		return detour_of(group_check_inline(work, limit, plain_budget, offset));

	__u32 exception = limit_find_exception(limit, packet);
	__u32 features = features_of(limit) & ~(__u32)FEATURE_EXCEPTIONS;

	if (exception || (features & ~(__u32)INLINED_FEATURES) || packet_is_fragment(packet))
		return detour_of(group_check_any(work, limit, exception, pending_at(work, offset)));
	if (!features)
		return DETOUR_NEEDLESS;
	return detour_of(group_check_inline(work, limit, features & INLINED_FEATURES, offset));
}

// For a limit that has features, or that the packet's traits bear on.
static __always_inline enum detour group_check_detour(const struct frame *frame,
						      struct workspace *work,
						      const struct limit_plan *limit, __u64 offset)
{
	if (group_exempts(work, limit, pending_at(work, offset)))
		return DETOUR_FITS;

	enum detour detour = group_check_featured(work, limit, offset);

	if (detour != DETOUR_REFUSED || !may_be_reconsidered(work, limit))
		return detour;
	return detour_of(
		IN_HOOK(frame, group_check_by_call, work, limit, pending_at(work, offset), true));
}

// Finds the first limit of a group that the packet does not fit. `limit` is the group's first.
static __always_inline const struct limit_plan *group_check(const struct frame *frame,
							    struct workspace *work,
							    const struct limit_plan *limit,
							    __u64 pending_bytes)
{
#pragma nounroll
	for (__u64 offset = 0; offset < pending_bytes; offset += sizeof(struct pending), limit++) {
		barrier_var(offset);
		if (unlikely(offset >= INLINED_PENDING_BYTES)) {
			if (!IN_HOOK(frame, group_check_by_call, work, limit,
				     pending_at(work, offset), false))
				return limit;
			continue;
		}

		enum detour detour = work->packet.traits & limit->detour_traits
					     ? group_check_detour(frame, work, limit, offset)
					     : DETOUR_NEEDLESS;

		if (detour == DETOUR_NEEDLESS ? !group_check_inline(work, limit, 0, offset)
					      : detour == DETOUR_REFUSED)
			return limit;
	}
	return NULL;
}

VERIFIED_ONCE int group_refund_one(const struct limit_plan *limit, const struct pending *pending)
{
	if (!limit || !pending || pending->state == PENDING_NONE)
		return 0;
	if (pending->state == PENDING_WHOLE)
		limit = applied_limit(limit, pending);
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
	limit = applied_limit(limit, pending);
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

// Gives back what was taken by the limits of a group that come after the one at `offset`. `first`
// is the index of the group's first limit.
VERIFIED_ONCE int group_refund(const struct workspace *work, __u32 first, __u64 offset,
			       __u64 pending_bytes)
{
	for (__u32 number = 1; work && number < MAX_PACKET_LIMITS; number++)
		if (number * sizeof(struct pending) > opaque(offset) &&
		    number * sizeof(struct pending) < opaque(pending_bytes))
			group_refund_one(limit_at(first + number), &work->pending[number]);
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
			group_refund(work, group->first, offset, group_pending_bytes(group));
			return limit;
		}
	}
	return NULL;
}
