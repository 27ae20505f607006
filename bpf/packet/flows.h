// Remembers the flows that this host opened, so that broad rules can spare their replies.
#pragma once

#include "core/records.h"
#include "core/sockets.h"
#include "packet/classify.h"

#define FLOW_BRIEF_NS (120 * NS_PER_SECOND)
#define FLOW_ESTABLISHED_NS (24ULL * 3600 * NS_PER_SECOND)

RECORD_TABLE(flows);

static __always_inline bool is_ephemeral(__u64 port)
{
	return port >= settings.first_ephemeral_port && port <= settings.last_ephemeral_port;
}

static __always_inline bool flows_know_reply(const struct packet *packet, const struct clock *clock)
{
	if (packet->transport > TRANSPORT_UDP || packet_opens_connection(packet) ||
	    (packet->transport == TRANSPORT_UDP &&
	     !is_ephemeral(packet->field[FIELD_DESTINATION_PORT])))
		return false;
	return records_find_in(&flows, FLOW_SETS, flow_of(packet, DIRECTION_IN), clock) != NULL;
}

static __always_inline bool flow_is_opened_by(struct __sk_buff *skb, const struct packet *packet)
{
	__u64 local_port = packet->field[FIELD_SOURCE_PORT];

	if (packet_opens_connection(packet))
		return true;
	if (!is_ephemeral(local_port) ||
	    (classify_port_row(DIRECTION_IN, packet->transport, local_port) & PORT_NAMED))
		return false;
	if (packet->transport == TRANSPORT_UDP)
		return true;

	// A connection older than weir, or one that was crowded out, is this host's own if nothing
	// listens on its port.
	struct endpoint local = endpoint_of(packet, true);

	return !settings.simulated && skb->sk &&
	       !(packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST | TCP_BIT_FIN)) &&
	       !sockets_listen_at(skb, packet->field[FIELD_FAMILY], &local);
}

VERIFIED_ONCE int flows_note_outbound(struct __sk_buff *skb, const struct packet *packet,
				      const struct clock *clock)
{
	if (!settings.tracks_replies || !packet || !clock || packet->transport > TRANSPORT_UDP)
		return 0;

	__u64 tag = flow_of(packet, DIRECTION_OUT);
	struct record *flow = records_find_in(&flows, FLOW_SETS, tag, clock);

	if (!flow && flow_is_opened_by(skb, packet))
		flow = records_take_in(&flows, FLOW_SETS, tag, OWNER_NONE, 0, clock);
	if (!flow)
		return 0;
	if (packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_SYN))
		flow->flow_is_closing = packet->tcp_bits & TCP_BIT_FIN;
	if (packet->tcp_bits & TCP_BIT_RST)
		flow->lapses_ns = 0;
	else if (packet_is_new_work(packet) || flow->flow_is_closing)
		record_renew(flow, FLOW_BRIEF_NS, clock);
	else
		record_renew(flow, FLOW_ESTABLISHED_NS, clock);
	return 0;
}
