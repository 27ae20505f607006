// Finds the calls in a UDP flow: a datagram and its reply. One datagram of a flow is timed at
// once, and the rest are only counted. Also notes the ICMP errors that fail calls of either kind.
#pragma once

#include "calls/payload.h"
#include "conntrack/sides.h"
#include "packet/parse.h"

#define MAX_UNANSWERED_DATAGRAMS 255
#define MIN_QUIC_INITIAL_BYTES 1200
#define QUIC_LONG_HEADER 0xc0
#define ICMP4_CODE_FRAGMENTATION_NEEDED 4

static __always_inline bool is_quic_initial(const struct packet *packet,
					    const union opening *opening)
{
	__u32 version = bpf_ntohl(opening->words[0]) << 8 | opening->bytes[4];

	return packet->payload_bytes >= MIN_QUIC_INITIAL_BYTES &&
	       (opening->bytes[0] & QUIC_LONG_HEADER) == QUIC_LONG_HEADER &&
	       (version == 1 || version == 0x6b3343cf);
}

static __always_inline __u16 datagram_id(const union opening *opening)
{
	return (__u16)(opening->bytes[0] << 8 | opening->bytes[1]);
}

// `call` may be null.
static __always_inline void observe_datagram(struct __sk_buff *skb, struct side *side,
					     const struct service_plan *service, struct call *call)
{
	const struct packet *packet = &side->packet;
	union opening opening = payload_opening(skb, packet);

	if (!call)
		call = calls_take(side->tag, packet, &side->clock);
	if (!call || call->protocol == PROTOCOL_NO_CALLS)
		return;

	__u64 now_ns = clock_precise_ns(&side->clock), state = call->state;

	call->breaker_id = service->breaker_id;
	if (unlikely(call->flags & CALL_FLAG_GRANTED)) {
		call_report_untimed(call, packet, 0, EVENT_REACHED);
		call_clear_flags(call, CALL_FLAG_GRANTED);
	}
	if (is_quic_initial(packet, &opening))
		call->protocol = PROTOCOL_QUIC_HANDSHAKE;
	if ((state & CALL_PENDING) && !(state & CALL_COUNTED) &&
	    now_ns - call_started_ns(state) < DATAGRAM_PATIENCE_NS) {
		call->outstanding += call->outstanding < MAX_UNANSWERED_DATAGRAMS;
		return;
	}
	// A flow that has waited in vain is new work again.
	if ((state & CALL_FAILED) ||
	    ((state & CALL_PENDING) && now_ns - call_started_ns(state) >= DATAGRAM_PATIENCE_NS))
		call_clear_flags(call, CALL_FLAG_ANSWERED);
	call->outstanding = state ? 1 : (call->outstanding % MAX_UNANSWERED_DATAGRAMS) + 1;
	call->remembered = datagram_id(&opening);
	call->request_end = (__u32)packet->field[FIELD_DESTINATION_PORT];
	call_begin(call, now_ns, CALL_DATAGRAM | CALL_UNFRAMED);
}

static __always_inline void observe_reply(struct __sk_buff *skb, struct side *side,
					  struct call *call)
{
	const struct packet *packet = &side->packet;
	union opening opening = payload_opening(skb, packet);
	bool echoes = datagram_id(&opening) == call->remembered;

	call->seen_s = side->clock.coarse_s;
	// The datagram that timed out was no junk after all. Of several, this may answer a later
	// one.
	if ((call->state & CALL_UNTIMED) && call->outstanding == 1) {
		call->state |= CALL_PENDING;
		call->outstanding = 0;
		call_end(call, packet, clock_precise_ns(&side->clock), EVENT_TIMED | EVENT_ERROR);
	}
	if (call->protocol == PROTOCOL_NO_CALLS || !call->outstanding ||
	    (call->state & CALL_FAILED))
		return;
	call->outstanding--;
	if (echoes)
		call->flags |= CALL_FLAG_ECHOES;
	if ((call->state & CALL_PENDING) &&
	    (echoes || !call->outstanding || !(call->flags & CALL_FLAG_ECHOES)))
		call_end(call, packet, clock_precise_ns(&side->clock), EVENT_TIMED);
	else
		call_report_untimed(call, packet, clock_precise_ns(&side->clock), EVENT_CALL);
	if (call->protocol == PROTOCOL_QUIC_HANDSHAKE)
		call_hide(call, packet);
}

// Makes `quoted` the addresses and ports of the packet that an ICMP error is about.
static __always_inline bool parse_quote(struct __sk_buff *skb, const struct packet *error,
					struct packet *quoted)
{
	__u32 offset = error->transport_offset + ICMP_HEADER_BYTES;
	__be16 port_pair[2];
	__u8 protocol;

	if (error->field[FIELD_FAMILY] == FAMILY_V4) {
		struct iphdr ip;

		if (bpf_skb_load_bytes(skb, offset, &ip, sizeof(ip)))
			return false;
		quoted->field[FIELD_SOURCE_HIGH] = ipv4_as_field(ip.saddr);
		quoted->field[FIELD_DESTINATION_HIGH] = ipv4_as_field(ip.daddr);
		protocol = ip.protocol;
		offset += ip.ihl * 4U;
	} else {
		struct ipv6hdr ip __attribute__((aligned(8)));

		if (bpf_skb_load_bytes(skb, offset, &ip, sizeof(ip)))
			return false;
		parse_ipv6_addresses(quoted, &ip);
		protocol = ip.nexthdr;
		offset += sizeof(ip);
	}
	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) ||
	    bpf_skb_load_bytes(skb, offset, port_pair, sizeof(port_pair)))
		return false;
	quoted->transport = protocol == IPPROTO_TCP ? TRANSPORT_TCP : TRANSPORT_UDP;
	parse_ports(quoted, port_pair);
	return true;
}

// TCP takes one to heart only while it connects.
VERIFIED_ONCE int observe_icmp_error(struct __sk_buff *skb, struct side *side)
{
	struct packet quoted = { 0 };
	__u8 type_and_code[2] = { 0 };

	if (!side)
		return 0;

	const struct packet *error = &side->packet;

	bpf_skb_load_bytes(skb, error->transport_offset, type_and_code, sizeof(type_and_code));
	if (error->field[FIELD_FAMILY] == FAMILY_V4
		    ? type_and_code[0] != ICMP4_UNREACHABLE ||
			      type_and_code[1] == ICMP4_CODE_FRAGMENTATION_NEEDED
		    : type_and_code[0] != ICMP6_UNREACHABLE)
		return 0;

	struct call *call = parse_quote(skb, error, &quoted)
				    ? calls_find(service_flow_of(&quoted, !side->direction))
				    : NULL;

	if (!call || !(call->state & (CALL_CONNECTING | CALL_DATAGRAM)))
		return 0;
	call_end(call, &quoted, clock_precise_ns(&side->clock), EVENT_ERROR | EVENT_UNREACHABLE);
	call_clear_flags(call, CALL_FLAG_ANSWERED);
	call->outstanding = 0;
	return 0;
}
