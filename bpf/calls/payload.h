// Reads just enough of a TCP segment's data to tell requests and answers from everything else.
#pragma once

#include "calls/calls.h"

#define WORD(a, b, c, d) bpf_htonl((__u32)(a) << 24 | (b) << 16 | (c) << 8 | (d))

enum {
	TLS_CHANGE_CIPHER = 20,
	TLS_ALERT = 21,
	TLS_HANDSHAKE = 22,
	TLS_DATA = 23,
	TLS_MAJOR_VERSION = 3,
	TLS_HEADER_BYTES = 5,
	MAX_TLS_RECORDS = 6, // that are read of one segment
	// TLS 1.3 encrypts every record as data, so these are known by their length alone.
	TLS13_ALERT_BYTES = 19,
	TLS13_HTTP2_ACK_BYTES = 26,
	TLS12_HTTP2_ACK_BYTES = 33,
	MAX_TLS12_FINISHED_BYTES = 96,
	MAX_TLS_TICKET_BYTES = 2048,
};

// The start of the data, zeroed past its end.
union opening {
	__u8 bytes[12];
	__be32 words[3];
};

static __always_inline __u32 payload_offset(const struct packet *packet)
{
	return packet->transport_offset + packet->transport_header_bytes;
}

static __always_inline union opening payload_opening(struct __sk_buff *skb,
						     const struct packet *packet)
{
	union opening opening = { 0 };
	__u64 last = (packet->payload_bytes < sizeof(opening) ? packet->payload_bytes
							      : sizeof(opening)) -
		     1;

	barrier_var(last);
	if (last < sizeof(opening))
		bpf_skb_load_bytes(skb, payload_offset(packet), &opening, (__u32)last + 1);
	return opening;
}

static __always_inline bool is_bodiless_method(__be32 word)
{
	return word == WORD('G', 'E', 'T', ' ') || word == WORD('H', 'E', 'A', 'D');
}

static __always_inline bool is_http_method(__be32 word)
{
	return is_bodiless_method(word) || word == WORD('P', 'O', 'S', 'T') ||
	       word == WORD('P', 'U', 'T', ' ') || word == WORD('D', 'E', 'L', 'E') ||
	       word == WORD('P', 'A', 'T', 'C') || word == WORD('O', 'P', 'T', 'I') ||
	       word == WORD('C', 'O', 'N', 'N') || word == WORD('P', 'R', 'O', 'P');
}

// Also true of fewer bytes than it takes to tell, and where a capture has left them out.
static __always_inline bool payload_ends_headers(struct __sk_buff *skb, const struct packet *packet)
{
	__u8 end[3] = { 0 };

	if (packet->payload_bytes < sizeof(end))
		return packet->payload_bytes == 2;
	bpf_skb_load_bytes(skb, payload_offset(packet) + packet->payload_bytes - sizeof(end), end,
			   sizeof(end));
	return !end[2] || (end[2] == '\n' && (end[1] == '\n' || end[0] == '\n'));
}

// A client's frame: final, of text, binary or control, masked, and as long as it says.
static __always_inline bool is_websocket_frame(const union opening *opening, __u32 bytes)
{
	enum {
		FINAL = 0x80,
		MASKED = 0x80,
		OPCODES = 0x706,
		FIRST_LONG_LENGTH = 126,
		HEADER_BYTES = 6
	};
	__u32 length = opening->bytes[1] & (MASKED - 1);

	return (opening->bytes[0] & FINAL) && (OPCODES >> (opening->bytes[0] & 0xf) & 1) &&
	       (opening->bytes[1] & MASKED) &&
	       (length < FIRST_LONG_LENGTH ? bytes == length + HEADER_BYTES : bytes > length);
}

static __always_inline bool is_tls_record(const __u8 *header)
{
	return header[0] >= TLS_CHANGE_CIPHER && header[0] <= TLS_DATA &&
	       header[1] == TLS_MAJOR_VERSION;
}

struct tls_walk {
	__u32 offset; // within the data
	__u32 type;   // 0 where no record starts
	__u32 bytes;
};

// Reads the record at the offset, and moves past it.
VERIFIED_ONCE int tls_next_record(struct __sk_buff *skb, const struct packet *packet,
				  struct tls_walk *walk)
{
	__u8 header[TLS_HEADER_BYTES] = { 0 };

	if (!packet || !walk)
		return false;
	walk->type = 0;
	if (walk->offset + sizeof(header) > packet->payload_bytes ||
	    bpf_skb_load_bytes(skb, payload_offset(packet) + walk->offset, header,
			       sizeof(header)) ||
	    !is_tls_record(header))
		return false;
	walk->bytes = (__u32)header[3] << 8 | header[4];
	walk->type =
		header[0] == TLS_DATA && walk->bytes == TLS13_ALERT_BYTES ? TLS_ALERT : header[0];
	walk->offset += sizeof(header) + walk->bytes;
	return true;
}

enum request_part {
	REQUEST_NONE,
	REQUEST_SOME,	   // it starts one, or goes on with one
	REQUEST_WITH_BODY, // it starts one of HTTP/1 that may have a body
	REQUEST_HIDDEN,	   // it shows that the protocol hides its calls
};

// Follows the handshake through one of the initiator's records.
static __always_inline enum request_part tls_note_sent(struct call *call,
						       const struct tls_walk *record)
{
	if (call->protocol != PROTOCOL_TLS_HANDSHAKE) {
		if (record->type != TLS_DATA)
			return REQUEST_NONE;
		// No request is as short as HTTP/2's acknowledgement of the settings.
		return record->bytes == (call->marks & MARK_CIPHER_CHANGED ? TLS12_HTTP2_ACK_BYTES
									   : TLS13_HTTP2_ACK_BYTES)
			       ? REQUEST_HIDDEN
			       : REQUEST_SOME;
	}
	if (record->type == TLS_CHANGE_CIPHER) {
		call->marks |= MARK_CIPHER_CHANGED;
	} else if (record->type == TLS_DATA) {
		call->protocol = PROTOCOL_TLS_TICKETS;
		call_unmark(call, MARK_CIPHER_CHANGED);
	} else if ((call->marks & MARK_CIPHER_CHANGED) &&
		   record->bytes <= MAX_TLS12_FINISHED_BYTES) {
		call->protocol = PROTOCOL_TLS;
	}
	return REQUEST_NONE;
}

VERIFIED_ONCE enum request_part tls_read_request(struct __sk_buff *skb, const struct packet *packet,
						 struct call *call)
{
	struct tls_walk walk = { 0 };
	enum request_part most = REQUEST_NONE;

	if (!call)
		return REQUEST_NONE;
	for (int i = 0; i < MAX_TLS_RECORDS && tls_next_record(skb, packet, &walk); i++) {
		enum request_part part = tls_note_sent(call, &walk);

		if (part == REQUEST_HIDDEN)
			return part;
		most |= part;
	}
	// Where no record starts, one goes on.
	if (!walk.offset)
		return call->state & CALL_PENDING ? REQUEST_SOME : REQUEST_NONE;
	return most;
}

enum tls_answer { TLS_NO_ANSWER, TLS_PERHAPS_ANSWER, TLS_ANSWER };

// A TLS 1.3 server's first records may be session tickets, which look like data. Tickets are
// small, and where there are several they are of one length.
static __always_inline enum tls_answer tls_note_received(struct call *call,
							 const struct tls_walk *record)
{
	if (call->protocol != PROTOCOL_TLS_TICKETS)
		return TLS_ANSWER;
	if (record->bytes == call->remembered) {
		call_unmark(call, MARK_PROVISIONAL);
		return TLS_NO_ANSWER;
	}
	if (call->remembered || record->bytes > MAX_TLS_TICKET_BYTES)
		return TLS_ANSWER;
	call->remembered = (__u16)record->bytes;
	return TLS_PERHAPS_ANSWER;
}

// What the segment's last word is.
VERIFIED_ONCE enum tls_answer tls_carries_answer(struct __sk_buff *skb, const struct packet *packet,
						 struct call *call)
{
	struct tls_walk walk = { 0 };
	enum tls_answer answer = TLS_NO_ANSWER;

	for (int i = 0; call && i < MAX_TLS_RECORDS && answer != TLS_ANSWER &&
			tls_next_record(skb, packet, &walk);
	     i++)
		if (walk.type == TLS_DATA)
			answer = tls_note_received(call, &walk);
	return answer;
}
