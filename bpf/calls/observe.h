// The stage that finds calls and their outcomes, in the sides that conntrack has found.
#pragma once

#include "calls/observe_tcp.h"
#include "calls/observe_udp.h"

// For an initiator's segment. `call` may be null.
static __always_inline void observe_or_cut(struct __sk_buff *skb, struct side *side,
					   const struct service_plan *service, struct call *call)
{
	bool was_pending = call && (call->state & CALL_PENDING);

	if (settings.cuts_calls && call && unlikely(call_is_cut(call)) && !side->protocol) {
		side->cut = (__u8)cut_judge_segment(&side->packet, call);
		if (side->cut)
			return;
	}
	observe_initiator(skb, side, service, call);
	if (settings.cuts_calls &&
	    (side->packet.payload_bytes || packet_opens_connection(&side->packet)))
		cut_note_request(skb, side, was_pending);
}

// `from_initiator` is the side's own, as a constant.
static __always_inline void observe_side(struct __sk_buff *skb, struct side *side,
					 bool from_initiator)
{
	const struct service_plan *service =
		side->is_observed ? service_at(side->verdict.service) : NULL;

	if (!service)
		return;

	struct call *call = calls_find(side->tag);
	bool is_udp = side->packet.transport == TRANSPORT_UDP;

	if (from_initiator && is_udp)
		observe_datagram(skb, side, service, call);
	else if (from_initiator)
		observe_or_cut(skb, side, service, call);
	else if (call && is_udp)
		observe_reply(skb, side, call);
	else if (call)
		observe_responder(skb, side, call);
}

static __always_inline void observe(struct __sk_buff *skb, struct sides *sides)
{
	struct side *initiators = &sides->initiators;

	if (unlikely(sides->is_icmp_error)) {
		observe_icmp_error(skb, initiators);
		return;
	}
	observe_side(skb, initiators, true);
	if (unlikely(initiators->verdict.dry_refused_counter))
		count_packet(initiators->verdict.dry_refused_counter, &initiators->packet);
	if (!initiators->verdict.refused_counter && !initiators->cut)
		observe_side(skb, &sides->responders, false);
}
