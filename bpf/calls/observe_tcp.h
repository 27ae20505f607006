// Finds the calls in a TCP connection: each turn from the initiator's data to the responder's.
#pragma once

#include "answers/divert.h"
#include "calls/breakers.h"
#include "calls/cut.h"
#include "calls/http.h"
#include "calls/tls.h"
#include "conntrack/open_flows.h"
#include "conntrack/sides.h"

#define CALL_FLAGS_OF_FRAMING (CALL_FLAG_ENDS_IN_BLANK_LINE | CALL_FLAG_SIZED)

static __always_inline bool is_tls(const struct call *call)
{
	return call->protocol >= PROTOCOL_TLS_HANDSHAKE && call->protocol <= PROTOCOL_TLS;
}

// Whether the side has data, of which no parser has told the calls.
static __always_inline bool observe_guesses_calls(const struct side *side)
{
	return side->packet.payload_bytes && !(side->packet.tcp_bits & TCP_BIT_RST) &&
	       !side->protocol;
}

static __always_inline void observe_syn(struct side *side, const struct service_plan *service,
					const struct call *earlier)
{
	if (earlier && (earlier->flags & CALL_FLAG_OPENING) &&
	    earlier->request_end == side->packet.sequence + 1)
		return;

	__u32 probe = earlier && (earlier->flags & CALL_FLAG_GRANTED) ? earlier->probe : 0;
	struct call *call = calls_take(side->tag, &side->packet, &side->clock);

	if (!call)
		return;
	call->probe = probe;
	call->breaker_id = service->breaker_id;
	call->flags |= CALL_FLAG_OPENING;
	call->request_end++;
	call_begin(call, clock_precise_ns(&side->clock), CALL_CONNECTING);
}

// Nothing more came after a record that could have been a ticket, so it was the answer.
static __always_inline void settle_provisional(struct call *call, const struct packet *packet)
{
	if (!(call->flags & CALL_FLAG_PROVISIONAL))
		return;
	call_end(call, packet,
		 call_started_ns(call->state) + (__u64)call->provisional_latency_us * NS_PER_US,
		 EVENT_TIMED);
	call->protocol = PROTOCOL_TLS;
}

static __always_inline void learn_protocol(struct call *call, const union opening *opening,
					   __u32 bytes)
{
	if (is_tls_record(opening->bytes) && opening->bytes[0] == TLS_HANDSHAKE)
		call->protocol = PROTOCOL_TLS_HANDSHAKE;
	else if (call->protocol == PROTOCOL_UNKNOWN && is_websocket_frame(opening, bytes))
		call->protocol = PROTOCOL_NO_CALLS;
	else if (call->protocol == PROTOCOL_UNKNOWN)
		call->protocol = is_tls_record(opening->bytes) ? PROTOCOL_TLS : PROTOCOL_OPAQUE;
}

static __always_inline enum request_part
observe_read_request(struct __sk_buff *skb, const struct packet *packet, struct call *call)
{
	union opening opening = payload_opening(skb, packet);

	// An opaque protocol may yet start TLS, as SMTP and PostgreSQL do.
	if (call->protocol == PROTOCOL_UNKNOWN ||
	    (call->protocol == PROTOCOL_OPAQUE && !(call->state & CALL_PENDING))) {
		if (opening.words[0] == WORD('P', 'R', 'I', ' '))
			return REQUEST_HIDDEN;
		learn_protocol(call, &opening, packet->payload_bytes);
		if (call->protocol == PROTOCOL_TLS_HANDSHAKE)
			return tls_read_hello(skb, packet, call, &opening);
	}
	if (is_tls(call))
		return tls_read_request(skb, packet, call);
	if (call->protocol == PROTOCOL_NO_CALLS)
		return REQUEST_NONE;
	// A request pipelined behind a whole one does not shorten that one's wait.
	if (call->state & (CALL_PENDING | CALL_FAILED))
		return (call->state & CALL_UNTIMED) || !(call->flags & CALL_FLAGS_OF_FRAMING) ||
				       !http_may_be_method(&opening)
			       ? REQUEST_SOME
			       : REQUEST_NONE;
	call_clear_flags(call, CALL_FLAGS_OF_FRAMING | CALL_FLAG_TUNNELS);
	if (http_is_plain_fetch(&opening)) {
		call->flags |= CALL_FLAG_ENDS_IN_BLANK_LINE;
		return REQUEST_SOME;
	}
	if (opening.words[0] == WORD('C', 'O', 'N', 'N'))
		call->flags |= CALL_FLAG_TUNNELS;
	if (http_may_be_method(&opening) && http_read_head(skb, packet, call))
		return REQUEST_SOME;
	// After an early answer, the rest of the body is no new request.
	return call->protocol == PROTOCOL_HTTP || is_mysql_close(&opening, packet->payload_bytes)
		       ? REQUEST_NONE
		       : REQUEST_SOME;
}

// Leaves in the side's packet only the data that has not been read, and that follows any PROXY
// header. Returns whether there is some.
static __always_inline bool observe_skip_to_news(struct __sk_buff *skb, struct packet *packet,
						 struct call *call)
{
	if (unlikely(call->protocol == PROTOCOL_UNKNOWN) && packet->sequence == call->request_end)
		call->request_end += proxy_header_bytes(skb, packet);

	__s32 old_bytes = (__s32)(call->request_end - packet->sequence);

	if (old_bytes >= (__s32)packet->payload_bytes)
		return false;
	if (unlikely(old_bytes > 0) && call->protocol == PROTOCOL_UNKNOWN) {
		packet->sequence += (__u32)old_bytes;
		packet->payload_bytes -= (__u32)old_bytes;
		packet->transport_offset += (__u16)old_bytes;
	}
	return true;
}

// The wait runs from the request's last byte, so a slow upload is not a slow call.
static __always_inline void observe_request(struct __sk_buff *skb, struct side *side,
					    const struct service_plan *service, struct call *call)
{
	struct packet *packet = &side->packet;

	if (!observe_skip_to_news(skb, packet, call))
		return;
	settle_provisional(call, packet);

	enum request_part part = observe_read_request(skb, packet, call);

	if (part == REQUEST_HIDDEN)
		call_hide(call, packet);

	bool is_request = part == REQUEST_SOME;
	bool is_next = !(call->state & CALL_PENDING) && (call->flags & CALL_FLAG_ANSWERED);

	if (is_next && (service->cuts || (is_request && call->protocol == PROTOCOL_HTTP)) &&
	    !(packet->traits & TRAIT_ALLOWED))
		breakers_consult(packet, &side->clock, service, &side->verdict, true);
	if (side->verdict.refused_counter)
		return;
	call->request_end = packet->sequence + packet->payload_bytes;
	if (!is_request || ((call->state & CALL_FAILED) && call->protocol == PROTOCOL_HTTP))
		return;
	call->breaker_id = service->breaker_id;

	bool is_framed = call->flags & CALL_FLAGS_OF_FRAMING;
	bool is_unfinished = http_request_is_unfinished(skb, packet, call);

	call_begin(call, clock_precise_ns(&side->clock),
		   (call->state & CALL_PENDING ? call->state & CALL_COUNTED : 0) |
			   (is_unfinished ? CALL_UNTIMED : 0) | (is_framed ? 0 : CALL_UNFRAMED));
}

static __always_inline void observe_tls_answer(struct __sk_buff *skb, struct side *side,
					       struct call *call)
{
	const struct packet *packet = &side->packet;
	enum tls_answer answer = tls_carries_answer(skb, packet, call);
	__u64 state = call->state;

	if (answer == TLS_ANSWER && (state & CALL_PENDING)) {
		call_end(call, packet, clock_precise_ns(&side->clock), EVENT_TIMED);
		call->protocol = PROTOCOL_TLS;
	} else if (answer == TLS_PERHAPS_ANSWER && (state & CALL_PENDING) &&
		   packet->acknowledgement == call->request_end) {
		call->provisional_latency_us =
			(__u32)((clock_precise_ns(&side->clock) - call_started_ns(state)) /
				NS_PER_US);
		call->flags |= CALL_FLAG_PROVISIONAL;
		__sync_fetch_and_or(&call->state, CALL_UNTIMED);
	} else if (!(call->flags & CALL_FLAG_PROVISIONAL) && (state & CALL_PENDING) &&
		   !(call->flags & CALL_FLAG_ABANDONED)) {
		call_begin(call, state, state & (CALL_COUNTED | CALL_UNFRAMED));
	}
}

static __always_inline void observe_answer(struct __sk_buff *skb, struct side *side,
					   struct call *call)
{
	const struct packet *packet = &side->packet;

	if (call->state & CALL_FAILED) {
		call->state = 0;
		call->flags |= CALL_FLAG_ANSWERED;
	}
	// Only its hello is framed.
	if (is_tls(call))
		call_clear_flags(call, CALL_FLAG_SIZED);
	if (call->protocol == PROTOCOL_TLS_HANDSHAKE)
		call->state = 0;
	if (call->protocol == PROTOCOL_TLS_TICKETS ||
	    (call->protocol == PROTOCOL_TLS && (call->state & CALL_PENDING))) {
		observe_tls_answer(skb, side, call);
		return;
	}
	if (!(call->state & CALL_PENDING))
		return;

	union opening opening = payload_opening(skb, packet);
	const __u8 *status = &opening.bytes[sizeof("HTTP/1.1")];
	bool is_http = opening.words[0] == WORD('H', 'T', 'T', 'P') && opening.bytes[4] == '/';
	bool switches = status[0] == '1' && status[2] == '1';

	// After 100 Continue it is the initiator's turn, unless it has gone on already.
	if (is_http && opening.words[2] == WORD(' ', '1', '0', '0') &&
	    packet->acknowledgement == call->request_end)
		__sync_fetch_and_or(&call->state, CALL_UNTIMED);
	// Neither an interim response nor the end of the last one is the answer.
	if (is_http ? status[0] == '1' && !switches
		    : call->protocol == PROTOCOL_HTTP && opening.words[0]) {
		if (settings.cuts_calls && !is_http)
			cut_note_earlier_answer(call, packet);
		return;
	}
	call_end(call, packet, clock_precise_ns(&side->clock),
		 EVENT_TIMED | (is_http && status[0] == '5' ? EVENT_ERROR : 0));
	if (is_http)
		call->protocol = switches || ((call->flags & CALL_FLAG_TUNNELS) && status[0] == '2')
					 ? PROTOCOL_NO_CALLS
					 : PROTOCOL_HTTP;
}

static __always_inline void observe_handshake_reply(struct side *side, struct call *call)
{
	const struct packet *packet = &side->packet;

	if (!(packet->tcp_bits & TCP_BIT_ACK) ||
	    packet->acknowledgement - call->request_end >= MAX_DATAGRAM_BYTES)
		return;
	if (packet->tcp_bits & TCP_BIT_RST) {
		call_end(call, packet, clock_precise_ns(&side->clock),
			 EVENT_ERROR | EVENT_UNREACHABLE);
	} else if (packet->tcp_bits & TCP_BIT_SYN) {
		call->state = 0;
		call->expected_ack = packet->sequence + 1;
	}
}

static __always_inline void observe_responder(struct __sk_buff *skb, struct side *side,
					      struct call *call)
{
	const struct packet *packet = &side->packet;

	if (call->flags & CALL_FLAG_OPENING) {
		observe_handshake_reply(side, call);
		return;
	}
	if (observe_guesses_calls(side))
		observe_answer(skb, side, call);
	if (!(packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)))
		return;
	settle_provisional(call, packet);
	// The last words of a conversation, such as a goodbye, need no answer.
	if (!(call->state & (CALL_UNTIMED | CALL_ABANDONED)) &&
	    !((call->state & CALL_UNFRAMED) && (call->flags & CALL_FLAG_ANSWERED)))
		call_end(call, packet, clock_precise_ns(&side->clock), EVENT_ERROR);
	call->state = 0;
	call->protocol = PROTOCOL_NO_CALLS;
	call->seen_s = 1; // the first to be given up
}

// A connection whose SYN went unseen is taken up only if it is real, or else a forged segment
// and the reset that it draws would be an error.
VERIFIED_ONCE int observe_can_adopt(struct __sk_buff *skb, const struct side *side)
{
	if (!side)
		return false;

	const struct packet *packet = &side->packet;

	return !divert_knows(packet, side->direction, &side->clock) &&
	       (!env_has_sockets() || is_forwarded_inbound(packet, side->direction, &side->clock) ||
		sockets_has_role(skb, packet, side->direction,
				 sockets_state_of(skb, packet, side->direction)));
}

// For the ACK that completes the handshake of what a half-open breaker has let in. A refused one
// stays as it is, so that the initiator's next packet is refused too.
VERIFIED_ONCE int observe_admit_probe(struct side *side, const struct service_plan *service,
				      struct call *call)
{
	if (!side || !service || !call)
		return false;
	if (service->direction == DIRECTION_IN) {
		breakers_consult(&side->packet, &side->clock, service, &side->verdict, true);
		if (side->verdict.refused_counter)
			return false;
		if (!side->verdict.awaits_probe)
			call->probe = 0;
	}
	if (call->probe)
		call_report_untimed(call, &side->packet, 0, EVENT_REACHED);
	return true;
}

// `call` may be null.
static __always_inline void observe_initiator(struct __sk_buff *skb, struct side *side,
					      const struct service_plan *service, struct call *call)
{
	const struct packet *packet = &side->packet;

	if (packet_opens_connection(packet)) {
		observe_syn(side, service, call);
		return;
	}
	if (!call && observe_guesses_calls(side) && observe_can_adopt(skb, side))
		call = calls_take(side->tag, packet, &side->clock);
	if (!call)
		return;
	if (call->flags & CALL_FLAG_OPENING) {
		if (call->state ||
		    packet->acknowledgement - call->expected_ack >= MAX_GREETING_BYTES)
			return;
		if (unlikely(call->probe) && !observe_admit_probe(side, service, call))
			return;
		call_clear_flags(call, CALL_FLAG_OPENING);
	}
	if (observe_guesses_calls(side))
		observe_request(skb, side, service, call);
	if (!(packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)))
		return;
	// The initiator has given up, or has only finished sending: an answer still counts.
	// This host's callers often give up sooner than the timeout, which must not hide a hang.
	settle_provisional(call, packet);
	call->flags |= CALL_FLAG_ABANDONED;
	if (packet->tcp_bits & TCP_BIT_RST)
		call->state = 0;
	else if (call->state)
		__sync_fetch_and_or(&call->state, service->direction == DIRECTION_OUT
							  ? CALL_ABANDONED
							  : CALL_UNTIMED);
}
