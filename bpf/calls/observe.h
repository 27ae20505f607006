// The stage that finds calls and their outcomes, in the sides that conntrack has found.
#pragma once

#include "calls/observe_tcp.h"
#include "calls/observe_udp.h"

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
		observe_initiator(skb, side, service, call);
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
	if (!initiators->verdict.refused_counter)
		observe_side(skb, &sides->responders, false);
}
