// Remembers the flows that this host opened, so that broad rules can spare their replies.
#pragma once

#include "core/records.h"
#include "core/sockets.h"
#include "packet/callers.h"
#include "packet/classify.h"

#define FLOW_BRIEF_NS (CALLER_LIFETIME_S * NS_PER_SECOND)
#define FLOW_ESTABLISHED_NS (24ULL * 3600 * NS_PER_SECOND)
#define LAST_WELL_KNOWN_PORT 1023

RECORD_TABLE(flows);

// When each TCP port was last found to be a server's, so that its packets ask once a second.
__u16 servers_found_s[PORT_COUNT];

static __always_inline bool is_ephemeral(__u64 port)
{
	return port >= settings.first_ephemeral_port && port <= settings.last_ephemeral_port;
}

static __always_inline bool flows_are_tracked_for(const struct packet *packet)
{
	return settings.reply_transports >> packet->transport & 1;
}

// In place of ports, a flow has its protocol and any echo's identifier.
static __always_inline __u64 flows_tag(const struct packet *packet, enum direction direction)
{
	__u64 tag = flow_of(packet, direction);

	if (likely(packet->transport <= TRANSPORT_UDP))
		return tag;
	return hash_mix(tag ^ (__u64)packet->protocol << 32 ^ packet->echo_id) | 1;
}

static __always_inline struct record *flows_find(__u64 tag, const struct clock *clock)
{
	return records_may_hold(&flows, FLOW_SETS, SUMMARY_OF(flows, tag), tag)
		       ? records_find_in(&flows, FLOW_SETS, tag, clock)
		       : NULL;
}

static __always_inline struct record *flows_take(__u64 tag, __u64 lapses_ns,
						 const struct clock *clock)
{
	struct record *flow = records_take_in(&flows, FLOW_SETS, tag, OWNER_NONE, lapses_ns, clock);

	summary_forget(SUMMARY_OF(flows, tag));
	return flow;
}

// Saves most of what comes to a server from a look-up in the large table. An ephemeral port is
// always looked up, since a flow that layout 3 opened there has no note in `local_ports`.
static __always_inline bool may_be_reply(const struct packet *packet, const struct clock *clock)
{
	if (packet->transport == TRANSPORT_TCP)
		return !packet_opens_connection(packet);
	if (packet->transport == TRANSPORT_ICMP)
		return packet->traits & TRAIT_ECHO_REPLY;

	const struct local_port *port =
		array_at(&local_ports, local_port_row(packet, DIRECTION_IN));

	return is_ephemeral(packet->field[FIELD_DESTINATION_PORT]) ||
	       (port && port->asks_until_s > clock->coarse_s);
}

static __always_inline bool flows_know_reply(const struct packet *packet, const struct clock *clock)
{
	return flows_are_tracked_for(packet) && may_be_reply(packet, clock) &&
	       flows_find(flows_tag(packet, DIRECTION_IN), clock);
}

static __always_inline bool is_from_named_port(const struct packet *packet)
{
	return classify_port_row(DIRECTION_IN, packet->transport,
				 packet->field[FIELD_SOURCE_PORT]) &
	       PORT_NAMED;
}

static __always_inline bool is_from_client_port(const struct packet *packet)
{
	return is_ephemeral(packet->field[FIELD_SOURCE_PORT]) && !is_from_named_port(packet);
}

// A connection older than weir, or one that was crowded out, is this host's own if nothing listens
// on its port. A server's port may be redirected, or in a bridged container, so one that is not
// ephemeral must have the connection's socket too.
VERIFIED_ONCE int connection_is_own(struct __sk_buff *skb, const struct packet *packet)
{
	if (!packet)
		return false;

	struct endpoint local = endpoint_of(packet, true);

	return !sockets_listen_at(skb, packet->field[FIELD_FAMILY], &local) &&
	       (is_ephemeral(local.port) ||
		sockets_ask_tc(skb, packet, DIRECTION_OUT) == BPF_TCP_ESTABLISHED);
}

static __always_inline bool connection_is_opened_by(struct __sk_buff *skb,
						    const struct packet *packet,
						    const struct clock *clock)
{
	if (packet_opens_connection(packet))
		return true;
	if (!env_has_sockets() || !skb->sk || is_from_named_port(packet) ||
	    (packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST | TCP_BIT_FIN)))
		return false;

	__u64 port = packet->field[FIELD_SOURCE_PORT];

	barrier_var(port);

	__u16 *found_s = &servers_found_s[port % PORT_COUNT];

	if (*found_s == (__u16)clock->coarse_s)
		return false;
	if (connection_is_own(skb, packet))
		return true;
	*found_s = (__u16)clock->coarse_s;
	return false;
}

static __always_inline bool is_plainly_a_query(struct __sk_buff *skb, const struct packet *packet)
{
	const struct bpf_sock *socket = skb->sk;

	return is_from_client_port(packet) &&
	       (packet->field[FIELD_DESTINATION_PORT] <= LAST_WELL_KNOWN_PORT ||
		(socket && socket->state == BPF_TCP_ESTABLISHED));
}

// A query opens a flow even if the other end was heard first, as when the flow is older than weir
// or someone has forged that end's address.
static __always_inline bool datagram_opens_flow(struct __sk_buff *skb, const struct packet *packet,
						struct local_port *port, const struct clock *clock)
{
	if (!callers_are_believed(clock))
		return is_from_client_port(packet);
	return is_plainly_a_query(skb, packet) || !callers_are_answered_by(packet, port, clock);
}

static __always_inline bool may_be_of_own_flow(const struct packet *packet)
{
	if (packet->transport == TRANSPORT_ICMP)
		return packet->traits & TRAIT_ECHO_REQUEST;
	return packet->transport != TRANSPORT_OTHER || !packet->builtin;
}

VERIFIED_ONCE int flows_note_outbound(struct __sk_buff *skb, const struct packet *packet,
				      const struct clock *clock)
{
	if (!settings.tracks_replies || !packet || !clock || !flows_are_tracked_for(packet) ||
	    !may_be_of_own_flow(packet))
		return 0;

	__u64 tag = flows_tag(packet, DIRECTION_OUT);
	struct record *flow = flows_find(tag, clock);

	if (TRANSPORTS_WITH_CALLERS >> packet->transport & 1) {
		struct local_port *port =
			array_at(&local_ports, local_port_row(packet, DIRECTION_OUT));

		if (!port || (!flow && !datagram_opens_flow(skb, packet, port, clock)))
			return 0;
		callers_renew(&port->asks_until_s, clock);
	} else if (!flow && packet->transport == TRANSPORT_TCP &&
		   !connection_is_opened_by(skb, packet, clock)) {
		return 0;
	}
	if (!flow)
		flow = flows_take(tag, 0, clock);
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

// For a connection that was open before these rules, whose other end may be the next to speak.
VERIFIED_ONCE int flows_adopt(struct __sk_buff *skb, const struct packet *outbound,
			      const struct clock *clock)
{
	if (!settings.tracks_replies || !outbound || !clock || !flows_are_tracked_for(outbound) ||
	    is_from_named_port(outbound))
		return 0;

	__u64 tag = flows_tag(outbound, DIRECTION_OUT);

	if (!flows_find(tag, clock) && connection_is_own(skb, outbound))
		flows_take(tag, clock->coarse_ns + FLOW_ESTABLISHED_NS, clock);
	return 0;
}
