// Gives a refused packet what its rule says: nothing, a rejection or a fallback.
#pragma once

#include "answers/divert.h"
#include "answers/reply.h"
#include "floods/challenge.h"
#include "limits/keys.h"
#include "limits/limit.h"
#include "weir/proof.h"

// Multicast, broadcast, or no address at all.
static __always_inline bool is_no_single_host(__u64 family, __u64 high, __u64 low)
{
	if (family == FAMILY_V4)
		return high >> 56 >= 224 || high >> 56 == 0;
	return high >> 56 == 0xff || !(high | low);
}

static __always_inline bool may_be_answered(const struct frame *frame, const struct packet *packet)
{
	const __u64 *field = packet->field;
	struct frame now = frame_reread(frame);
	const __u8 *ethernet = frame_at(&now, 0, ETH_HLEN);

	if (packet->network_offset && (!ethernet || ((ethernet[0] | ethernet[ETH_ALEN]) & 1)))
		return false;
	return packet->builtin == SERVICE_UNMATCHED && !(packet->tcp_bits & TCP_BIT_RST) &&
	       (packet->transport != TRANSPORT_ICMP || (packet->traits & TRAIT_ECHO_REQUEST)) &&
	       !is_no_single_host(field[FIELD_FAMILY], field[FIELD_SOURCE_HIGH],
				  field[FIELD_SOURCE_LOW]) &&
	       !is_no_single_host(field[FIELD_FAMILY], field[FIELD_DESTINATION_HIGH],
				  field[FIELD_DESTINATION_LOW]);
}

// What this host sends is answered without a budget, since the answer never leaves it. `charge` is
// scratch space, which a caller may borrow from the workspace to save stack.
static __always_inline bool refuse_can_afford(enum direction direction, __u32 budget,
					      struct clock *clock, struct charge *charge)
{
	const struct limit_plan *limit = direction == DIRECTION_IN ? limit_at(budget) : NULL;

	charge->amount = 1;
	charge->reserve = 0;
	charge->may_overdraw = false;

	// Such a budget is a plain shared bucket, or admits nothing.
	__u32 features =
		FEATURE_SHARED |
		(limit ? limit->features & (FEATURE_PRECISE_CLOCK | FEATURE_ADMITS_NOTHING) : 0);
	bool affords = !limit || (limit_check(limit, features, clock, charge) &&
				  limit_take(limit, features, clock, charge));

	count(affords ? COUNTER_ANSWERED : COUNTER_UNANSWERED, 1, 0);
	return affords;
}

// Returns whether the frame is now the rejection.
static __always_inline int reject_frame(const struct frame *frame, const struct packet *packet)
{
	if (!(settings.has_answers || (settings.proof_uses & PROOF_FOR_GRANTS)) || !packet)
		return false;
	return packet->transport == TRANSPORT_TCP
		       ? reply_tcp(frame, packet, reset_for(frame, packet))
		       : reply_unreachable(frame, packet);
}

FOR_EACH_HOOK(reject, (const struct packet *packet), (packet))

// Returns null unless the refusal's rule and the packet both allow an answer.
static __always_inline const struct refusal *refusal_that_answers(const struct frame *frame,
								  const struct packet *packet,
								  const struct verdict *verdict)
{
	const struct refusal *refusal = row_at(&refusals, verdict->refused_counter);

	return refusal && refusal->kind != REFUSE_DROP && may_be_answered(frame, packet) ? refusal
											 : NULL;
}

// A packet in the middle of a connection is only dropped.
static __always_inline enum action refuse(const struct frame *frame, struct workspace *work,
					  enum direction direction)
{
	const struct packet *packet = &work->packet;

	if (direction == DIRECTION_IN && unlikely(work->verdict.is_challenged) &&
	    settings.challenges && may_be_answered(frame, packet))
		return challenge(frame, work) ? ACTION_SEND_BACK : ACTION_DROP;
	if (direction == DIRECTION_OUT && work->verdict.refused_counter == COUNTER_REPEATED)
		return ACTION_SWALLOW;

	const struct refusal *refusal =
		settings.has_answers && packet_is_new_work(packet)
			? refusal_that_answers(frame, packet, &work->verdict)
			: NULL;

	if (!refusal)
		return ACTION_DROP;

	bool diverts = refusal->kind != REFUSE_REJECT && packet_opens_connection(packet);

	if (!refuse_can_afford(direction, diverts ? settings.divert_budget : settings.reject_budget,
			       &work->clock, &work->pending[0].charge))
		return ACTION_DROP;
	if (diverts && env_has_sockets()) {
		if (IN_HOOK(frame, divert_begin, work, direction))
			return ACTION_DIVERT;
		count(COUNTER_NO_FALLBACK, 1, 0);
	}
	return IN_HOOK(frame, reject, packet) ? ACTION_SEND_BACK : ACTION_DROP;
}
