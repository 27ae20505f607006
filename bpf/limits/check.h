// Checks a packet against a group of limits, and leaves a pending charge for each. commit.h then
// charges all of them or none. So each key is hashed and searched for once, a refused packet takes
// no slot in the table, and the waits for the limits' cache lines overlap.
//
// group_check_limit() is the check of one limit. The functions around it choose for which features
// it is compiled:
//
//   group_check           inline for none
//   group_check_featured  inline for a plain budget's, or for all that cost little
//   group_check_any       as a function, for any
#pragma once

#include "floods/defend.h"
#include "limits/carry.h"

#define INLINED_FEATURES \
	(FEATURE_SHARED | FEATURE_WIDE_KEY | FEATURE_CONTEST | FEATURE_CONN_COUNT | \
	 FEATURE_ADMITS_NOTHING | FEATURE_PRECISE_CLOCK)

// Linux 6.1's verifier takes time exponential in the turns of a loop that has many branches. So
// only a group's first four limits are applied inline, and the rest by calls.
#define INLINED_LIMITS 4
#define INLINED_PENDING_BYTES (INLINED_LIMITS * sizeof(struct pending))

// The bytes that a group's pending charges take, in a form that tells the verifier that the rules
// have no larger group. The loops count in those, which leaves the compiler nothing to keep in a
// register of its own.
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

// To the verifier, each turn of a loop has another pointer to its limit, for which it goes through
// all that follows the loop again. This one is the same for any place.
static __always_inline const struct limit_plan *group_limit_at(const struct workspace *work,
							       __u64 place)
{
	return limit_at(work->first_limit_index + place);
}

// `limit` is the one that applies. Returns whether the packet fits it.
static __always_inline bool group_check_limit(struct workspace *work,
					      const struct limit_plan *limit, __u32 features,
					      bool may_be_fragment, struct charge *charge)
{
	charge_packet(charge, limit, features, &work->packet, may_be_fragment);
	if (!text_key_place(charge, limit, features, &work->packet, &work->clock))
		count(limit->evicted_counter, 1, 0);
	if (features & FEATURE_CONTEST)
		charge->reserve = budget_reserve(work, limit, charge->tag, may_be_fragment);
	charge->is_known = (features & FEATURE_CONTEST) && work->rank.is_known;
	charge->may_borrow = charge->is_known && work->rank.is_flooded;

	bool fits = limit_check(limit, features, &work->clock, charge);

	if (features & FEATURE_CONTEST)
		favours_note_check(work, limit, charge);
	if (!fits)
		return false;
	// Or clang makes a flag of each test, and the verifier follows every combination.
	if (features & FEATURE_CONTEST)
		barrier_var(charge->debt);
	if ((features & FEATURE_CONTEST) && !charge->debt && work->rank.is_contested &&
	    !(features & FEATURES_OF_WINDOWS) && charge->slot != SLOT_OF_NEW_KEY)
		contest_note_full(limit, charge->tag);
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

// `exception` is what limit_find_exception() says.
VERIFIED_ONCE int group_check_any(struct workspace *work, const struct limit_plan *limit,
				  __u32 exception, struct pending *pending)
{
	if (!work || !limit || !pending)
		return true;
	pending->state = PENDING_WHOLE;
	pending->exception = exception;
	// An exception is no budget, even if its limit is.
	work->rank.budget_findings = 0;
	limit = limit_or_exception(limit, pending->exception);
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
static __always_inline bool may_be_reconsidered(struct workspace *work,
						const struct limit_plan *limit)
{
	return !packet_is_new_work(&work->packet) && limit->contest && !work->rank.is_known &&
	       open_flows_may_hold(work, limit->is_dry_run);
}

// Returns whether the packet fits, at first or once it has been reconsidered. `was_refused` says
// that the first check has been made already.
static __always_inline int group_check_by_call_frame(const struct frame *frame,
						     struct workspace *work,
						     const struct limit_plan *limit,
						     struct pending *pending, bool was_refused)
{
	if (!work || !limit || !pending || group_exempts(work, limit, pending))
		return true;

	__u32 exception = limit_find_exception(limit, &work->packet);

	if (!was_refused)
		carry_for_packet(work, limit, exception, &pending->charge);
	if (!was_refused && group_check_any(work, limit, exception, pending))
		return true;
	return may_be_reconsidered(work, limit) && IN_HOOK(frame, defend_seek_proof, work) &&
	       group_check_any(work, limit, exception, pending);
}

FOR_EACH_HOOK(group_check_by_call,
	      (struct workspace * work, const struct limit_plan *limit, struct pending *pending,
	       bool was_refused),
	      (work, limit, pending, was_refused))

// The last is for a limit that turns out to need no more than the plain check.
enum check { CHECK_FITS, CHECK_REFUSED, CHECK_AS_PLAIN };

static __always_inline enum check check_of(bool fits)
{
	return fits ? CHECK_FITS : CHECK_REFUSED;
}

static __always_inline enum check group_check_featured(struct workspace *work,
						       const struct limit_plan *limit, __u64 offset)
{
	const __u32 plain_budget = FEATURE_SHARED | FEATURE_CONTEST;
	const struct packet *packet = &work->packet;

	if (limit->features == plain_budget && !packet_is_fragment(packet) && settings.trust_sets)
		return check_of(group_check_inline(work, limit, plain_budget, offset));

	__u32 exception = limit_find_exception(limit, packet);
	__u32 features = features_of(limit) & ~(__u32)FEATURE_EXCEPTIONS;

	if (exception || (features & ~(__u32)INLINED_FEATURES) || packet_is_fragment(packet)) {
		carry_for_packet(work, limit, exception, &pending_at(work, offset)->charge);
		return check_of(group_check_any(work, limit, exception, pending_at(work, offset)));
	}
	if (!features)
		return CHECK_AS_PLAIN;
	return check_of(group_check_inline(work, limit, features & INLINED_FEATURES, offset));
}

// For a limit that has features, or that the packet's traits bear on.
static __always_inline enum check group_check_detour(const struct frame *frame,
						     struct workspace *work,
						     const struct limit_plan *limit, __u64 offset)
{
	if (group_exempts(work, limit, pending_at(work, offset)))
		return CHECK_FITS;

	enum check check = group_check_featured(work, limit, offset);

	if (check != CHECK_REFUSED || frame->is_of_request || !may_be_reconsidered(work, limit))
		return check;
	return check_of(
		IN_HOOK(frame, group_check_by_call, work, limit, pending_at(work, offset), true));
}

VERIFIED_ONCE int group_tell_warm_up(struct workspace *work, const struct limit_plan *limit,
				     const struct pending *pending)
{
	if (!work || !limit || !pending)
		return 0;
	return warm_up_note_refusal(limit_or_exception(limit, pending->exception), &work->clock,
				    &pending->charge);
}

// For the limit that group_check() has found. One that warms up is checked by a call, and so has
// left a whole charge.
static __always_inline void group_note_refusal(struct workspace *work,
					       const struct limit_plan *limit)
{
	if (unlikely(features_of(limit) & FEATURE_WARM_UP)) {
		__u64 place = limit->place;

		barrier_var(place);
		if (place < MAX_PACKET_LIMITS && work->pending[place].charge.is_refusal_news)
			group_tell_warm_up(work, limit, &work->pending[place]);
	}
}

// As group_check(), for the limits that are not applied inline.
static __always_inline const struct limit_plan *
group_check_rest(const struct frame *frame, struct workspace *work, __u64 pending_bytes)
{
#pragma nounroll
	for (__u64 place = INLINED_LIMITS; place < MAX_PACKET_LIMITS; place++) {
		if (opaque(place * sizeof(struct pending)) >= pending_bytes)
			break;
		if (!IN_HOOK(frame, group_check_by_call, work, group_limit_at(work, place),
			     pending_at(work, place * sizeof(struct pending)), false))
			return group_limit_at(work, opaque(place));
	}
	return NULL;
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
		if (unlikely(offset >= INLINED_PENDING_BYTES))
			return group_check_rest(frame, work, opaque(pending_bytes));

		enum check check = work->packet.traits & limit->detour_traits
					   ? group_check_detour(frame, work, limit, offset)
					   : CHECK_AS_PLAIN;

		if (check == CHECK_AS_PLAIN ? !group_check_inline(work, limit, 0, offset)
					    : check == CHECK_REFUSED)
			return limit;
	}
	return NULL;
}
