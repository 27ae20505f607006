// Finds the calls in a TCP connection: each turn from the initiator's data to the responder's.
// As in watch.h, a packet's fields run from the initiator to the responder.
#pragma once

#include "divert.h"
#include "gates.h"
#include "payload.h"

// MySQL's, PostgreSQL's and memcached's goodbyes get no answer but a close.
#define MAX_FAREWELL_BYTES 6
#define NS_PER_US 1000

static __always_inline bool is_tls(const struct call *call)
{
	return call->protocol >= PROTOCOL_TLS_HANDSHAKE && call->protocol <= PROTOCOL_TLS;
}

VERIFIED_ONCE int observe_syn(struct packet *packet, const struct service_plan *service, __u64 tag)
{
	struct call *call = calls_find(tag);

	if (!packet || !service ||
	    (call && (call->marks & MARK_OPENING) && call->request_end == packet->sequence + 1))
		return 0;

	__u32 probe = call && (call->marks & MARK_GRANTED) ? call->probe : 0;

	call = calls_take(tag, packet);
	if (!call)
		return 0;
	call->probe = probe;
	call->gate_id = service->gate_id;
	call->marks = MARK_OPENING;
	call->request_end++;
	call_begin(call, clock_precise_ns(packet), CALL_CONNECTING);
	return 0;
}

// Nothing more came after a record that could have been a ticket, so it was the answer.
static __always_inline void settle_provisional(struct call *call)
{
	if (!(call->marks & MARK_PROVISIONAL))
		return;
	call_end(call,
		 call_started_ns(call->state) + (__u64)call->provisional_latency_us * NS_PER_US,
		 EVENT_TIMED);
	call->protocol = PROTOCOL_TLS;
}

static __always_inline void learn_protocol(struct call *call, const union opening *opening)
{
	if (opening->words[0] == WORD('P', 'R', 'I', ' '))
		call_hide(call);
	else if (is_tls_record(opening->bytes) && opening->bytes[0] == TLS_HANDSHAKE)
		call->protocol = PROTOCOL_TLS_HANDSHAKE;
	else if (call->protocol == PROTOCOL_UNKNOWN)
		call->protocol = is_tls_record(opening->bytes) ? PROTOCOL_TLS : PROTOCOL_OPAQUE;
}

// Returns whether the data starts a request, or goes on with one.
VERIFIED_ONCE int observe_reads_request(struct __sk_buff *skb, const struct packet *packet,
					struct call *call)
{
	if (!packet || !call)
		return false;

	union opening opening = payload_opening(skb, packet);

	// An opaque protocol may yet start TLS, as SMTP and PostgreSQL do.
	if (call->protocol == PROTOCOL_UNKNOWN ||
	    (call->protocol == PROTOCOL_OPAQUE && !(call->state & CALL_PENDING)))
		learn_protocol(call, &opening);
	if (is_tls(call))
		return tls_carries_request(skb, packet, call);
	if (call->protocol == PROTOCOL_NO_CALLS)
		return false;
	if (call->state & (CALL_PENDING | CALL_FAILED))
		return true;
	call_unmark(call, MARK_HEADERS_ONLY | MARK_TUNNELS);
	if (is_bodiless_method(opening.words[0]) &&
	    (opening.bytes[4] == '/' || opening.bytes[5] == '/'))
		call->marks |= MARK_HEADERS_ONLY;
	if (opening.words[0] == WORD('C', 'O', 'N', 'N'))
		call->marks |= MARK_TUNNELS;
	// After an early answer, the rest of the body is no new request.
	return call->protocol != PROTOCOL_HTTP || is_http_method(opening.words[0]);
}

// The wait runs from the request's last byte, so a slow upload is not a slow call.
VERIFIED_ONCE int observe_request(struct __sk_buff *skb, struct packet *packet,
				  const struct service_plan *service, struct call *call,
				  struct verdict *verdict)
{
	if (!packet || !service || !call)
		return 0;

	__u32 end = packet->sequence + packet->payload_bytes;

	if ((__s32)(end - call->request_end) <= 0)
		return 0;
	settle_provisional(call);

	bool is_request = observe_reads_request(skb, packet, call);
	bool is_next = !(call->state & CALL_PENDING) && (call->marks & MARK_ANSWERED);

	if (is_next && (service->cuts || (is_request && call->protocol == PROTOCOL_HTTP)) &&
	    verdict && !(packet->traits & TRAIT_ALLOWED) &&
	    gates_consult_breaker(packet, service, verdict, true) == ADMISSION_REFUSE &&
	    verdict->refused_counter)
		return 0;
	call->request_end = end;
	if (!is_request || ((call->state & CALL_FAILED) && call->protocol == PROTOCOL_HTTP))
		return 0;
	call->gate_id = service->gate_id;
	call_unmark(call, MARK_FAREWELL);
	if (is_next && call->protocol == PROTOCOL_OPAQUE &&
	    packet->payload_bytes <= MAX_FAREWELL_BYTES)
		call->marks |= MARK_FAREWELL;

	bool is_unfinished =
		(call->marks & MARK_HEADERS_ONLY) && !payload_ends_headers(skb, packet);

	call_begin(call, clock_precise_ns(packet),
		   (call->state & CALL_PENDING ? call->state & CALL_COUNTED : 0) |
			   (is_unfinished ? CALL_UNTIMED : 0));
	return 0;
}

static __always_inline void observe_tls_answer(struct __sk_buff *skb, struct packet *packet,
					       struct call *call)
{
	enum tls_answer answer = tls_carries_answer(skb, packet, call);
	__u64 state = call->state;

	if (answer == TLS_ANSWER && (state & CALL_PENDING)) {
		call_end(call, clock_precise_ns(packet), EVENT_TIMED);
		call->protocol = PROTOCOL_TLS;
	} else if (answer == TLS_PERHAPS_ANSWER && (state & CALL_PENDING) &&
		   packet->acknowledgement == call->request_end) {
		call->provisional_latency_us =
			(__u32)((clock_precise_ns(packet) - call_started_ns(state)) / NS_PER_US);
		call->marks |= MARK_PROVISIONAL;
		__sync_fetch_and_or(&call->state, CALL_UNTIMED);
	} else if (!(call->marks & MARK_PROVISIONAL) && (state & CALL_PENDING) &&
		   !(call->marks & MARK_ABANDONED)) {
		call_begin(call, state, state & CALL_COUNTED);
	}
}

VERIFIED_ONCE int observe_answer(struct __sk_buff *skb, struct packet *packet, struct call *call)
{
	if (!packet || !call)
		return 0;
	if (call->state & CALL_FAILED) {
		call->state = 0;
		call->marks |= MARK_ANSWERED;
	}
	if (call->protocol == PROTOCOL_TLS_TICKETS ||
	    (call->protocol == PROTOCOL_TLS && (call->state & CALL_PENDING))) {
		observe_tls_answer(skb, packet, call);
		return 0;
	}
	if (!(call->state & CALL_PENDING))
		return 0;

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
		    : call->protocol == PROTOCOL_HTTP && opening.words[0])
		return 0;
	call_end(call, clock_precise_ns(packet),
		 EVENT_TIMED | (is_http && status[0] == '5' ? EVENT_ERROR : 0));
	if (is_http)
		call->protocol = switches || ((call->marks & MARK_TUNNELS) && status[0] == '2')
					 ? PROTOCOL_NO_CALLS
					 : PROTOCOL_HTTP;
	return 0;
}

static __always_inline void observe_handshake_reply(struct packet *packet, struct call *call)
{
	if (!(packet->tcp_bits & TCP_BIT_ACK) ||
	    packet->acknowledgement - call->request_end >= MAX_DATAGRAM_BYTES)
		return;
	if (packet->tcp_bits & TCP_BIT_RST) {
		call_end(call, clock_precise_ns(packet), EVENT_ERROR | EVENT_UNREACHABLE);
	} else if (packet->tcp_bits & TCP_BIT_SYN) {
		call->state = 0;
		call->expected_ack = packet->sequence + 1;
		if (call->probe)
			call_report(call, 0, 0, EVENT_REACHED, 1);
	}
}

VERIFIED_ONCE int observe_responder(struct __sk_buff *skb, struct packet *packet, __u64 tag)
{
	struct call *call = calls_find(tag);

	if (!packet || !call)
		return 0;
	if (call->marks & MARK_OPENING) {
		observe_handshake_reply(packet, call);
		return 0;
	}
	if (packet->payload_bytes && !(packet->tcp_bits & TCP_BIT_RST))
		observe_answer(skb, packet, call);
	if (!(packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)))
		return 0;
	settle_provisional(call);
	if (!(call->state & CALL_UNTIMED) && !(call->marks & MARK_FAREWELL))
		call_end(call, clock_precise_ns(packet), EVENT_ERROR);
	call->state = 0;
	call->protocol = PROTOCOL_NO_CALLS;
	return 0;
}

// A connection whose SYN went unseen is taken up only if it is real, or else a forged segment
// and the reset that it draws would be an error.
VERIFIED_ONCE int observe_can_adopt(struct __sk_buff *skb, const struct packet *packet,
				    enum direction direction)
{
	return packet && packet->payload_bytes && !divert_knows(packet, direction) &&
	       (settings.simulated ||
		sockets_has_role(skb, packet, direction, sockets_state_of(skb, packet, direction)));
}

VERIFIED_ONCE int observe_initiator(struct __sk_buff *skb, struct packet *packet,
				    const struct service_plan *service, __u64 tag,
				    struct verdict *verdict)
{
	if (!packet || !service)
		return 0;
	if (packet->tcp_bits & TCP_BIT_SYN)
		return observe_syn(packet, service, tag);

	struct call *call = calls_find(tag);

	if (!call && observe_can_adopt(skb, packet, service->direction))
		call = calls_take(tag, packet);
	if (!call)
		return 0;
	if (call->marks & MARK_OPENING) {
		if (call->state ||
		    packet->acknowledgement - call->expected_ack >= MAX_GREETING_BYTES)
			return 0;
		call_unmark(call, MARK_OPENING);
	}
	if (packet->payload_bytes && !(packet->tcp_bits & TCP_BIT_RST))
		observe_request(skb, packet, service, call, verdict);
	if (!(packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)))
		return 0;
	// The initiator has given up, or has only finished sending: an answer still counts.
	settle_provisional(call);
	call->marks |= MARK_ABANDONED;
	if (packet->tcp_bits & TCP_BIT_RST)
		call->state = 0;
	else if (call->state)
		__sync_fetch_and_or(&call->state, CALL_UNTIMED);
	return 0;
}
