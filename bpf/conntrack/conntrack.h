// The stage that finds the service of each side of a packet, and follows its connection.
#pragma once

#include "answers/rewritten.h"
#include "calls/calls.h"
#include "conntrack/handshakes.h"
#include "packet/origin.h"

static __always_inline void conntrack_find_stream(struct side *side,
						  const struct service_plan *service)
{
	const struct protocol_plan *plan = protocol_at(service->protocol);

	if (!plan || plan->protocol == APP_HTTPS)
		return;
	side->protocol = service->protocol;
	side->is_dns = plan->protocol == APP_DNS;
	side->stream_key = side->tag ^ plan->stream_salt;
	side->is_passive =
		plan->is_dry_run || (side->packet.traits & TRAIT_ALLOWED) || env_is_recording();
}

static __always_inline void conntrack_side(struct __sk_buff *skb, struct side *side)
{
	if (!side->is_tracked)
		return;

	struct packet *packet = &side->packet;

	if (settings.names_cgroups && side->direction == DIRECTION_OUT && !side->from_initiator)
		origin_recall_sender(packet, &side->clock);
	if (!side->is_classified) {
		side->verdict.service = classify_service(packet, side->direction & 1);
		classify_listing(packet, side->direction & 1);
	}

	const struct service_plan *service = service_at(side->verdict.service);

	if (!service || !service->is_tracked)
		return;
	side->tag = service_flow_of(packet, side->direction);
	if (settings.has_streams && service->protocol && packet->transport == TRANSPORT_TCP)
		conntrack_find_stream(side, service);
	if (service->follows_handshakes && settings.follows_handshakes &&
	    packet->transport == TRANSPORT_TCP)
		ct_follow(skb, side, service);
	// What ends a call is noted even while the agent stalls, or it would find that timed out.
	// Where NAT hides the replies, an outbound call would seem never to connect.
	side->is_observed =
		service->breaker_id && settings.observes &&
		!(side->direction == DIRECTION_OUT && skb_is_rewritten(skb)) &&
		(!side->from_initiator || (packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)) ||
		 agent_if_alive(&side->clock));
}

static __always_inline void conntrack(struct __sk_buff *skb, struct sides *sides)
{
	conntrack_side(skb, &sides->initiators);
	if (!sides->initiators.verdict.refused_counter)
		conntrack_side(skb, &sides->responders);
}
