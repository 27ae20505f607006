// Follows the records of TLS, to tell its handshake from the turns that come after it.
#pragma once

#include "calls/payload.h"

enum {
	TLS_CHANGE_CIPHER = 20,
	TLS_ALERT = 21,
	TLS_HANDSHAKE = 22,
	TLS_DATA = 23,
	TLS_MAJOR_VERSION = 3,
	TLS_HEADER_BYTES = 5,
	TLS_SESSION_ID_OFFSET = 43, // in a hello
	TLS_ALPN = 16,
	MAX_TLS_RECORDS = 6, // that are read of one segment
	MAX_TLS_EXTENSIONS = 32,
	MAX_ALPN_NAMES = 4,
	// Certificate, CertificateVerify and Finished.
	TLS13_CERTIFIED_RECORDS = 3,
	TLS13_ALERT_BYTES = 19,
	// Of the shortest request of HTTP/1.1, which any cipher or padding only lengthens.
	MIN_HTTP1_RECORD_BYTES = 44,
	MAX_TLS12_FINISHED_BYTES = 96,
	MAX_TLS_TICKET_BYTES = 2048,
};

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

// `offset` is that of the first name.
static __always_inline bool tls_names_http2(struct __sk_buff *skb, const struct packet *packet,
					    __u32 offset, __u32 end)
{
	for (int i = 0; i < MAX_ALPN_NAMES && offset < end; i++) {
		// From a byte before, since the name may end the hello.
		__s64 word = payload_word_at(skb, packet, offset - 1);

		if (word < 0 || (word & 0xffffff) == bpf_ntohl(WORD(0, 2, 'h', '2')))
			return true;
		offset = (__u32)opaque(offset + 1 + (word >> 16 & 0xff));
	}
	return false;
}

// For a client's hello. Also true if the segment ends before that can be told.
VERIFIED_ONCE int tls_offers_http2(struct __sk_buff *skb, const struct packet *packet)
{
	__u32 offset = TLS_SESSION_ID_OFFSET;

	// Past the session, the ciphers and the compressions.
	offset += 1 + (__u8)(payload_word_at(skb, packet, offset) >> 24);
	offset += 2 + (__u16)(payload_word_at(skb, packet, offset) >> 16);
	offset += 1 + (__u8)(payload_word_at(skb, packet, offset) >> 24);

	__u32 end = offset + 2 + (__u16)(payload_word_at(skb, packet, offset) >> 16);

	offset += 2;
	for (int i = 0; i < MAX_TLS_EXTENSIONS && offset < end; i++) {
		__s64 word = payload_word_at(skb, packet, offset);
		__u32 next = (__u32)opaque(offset + 4 + (__u16)word);

		if (word < 0)
			return true;
		if (word >> 16 == TLS_ALPN)
			return tls_names_http2(skb, packet, offset + 6, next);
		offset = next;
	}
	return false;
}

// Follows the handshake through one of the initiator's records.
static __always_inline enum request_part tls_note_sent(struct call *call,
						       const struct tls_walk *record)
{
	if (call->protocol != PROTOCOL_TLS_HANDSHAKE) {
		if (record->type != TLS_DATA)
			return REQUEST_NONE;
		return (call->flags & CALL_FLAG_OFFERS_HTTP2) &&
				       record->bytes < MIN_HTTP1_RECORD_BYTES
			       ? REQUEST_HIDDEN
			       : REQUEST_SOME;
	}
	if (record->type == TLS_CHANGE_CIPHER)
		call->flags |= CALL_FLAG_CIPHER_CHANGED;
	else if (record->type == TLS_DATA)
		call->protocol = PROTOCOL_TLS_TICKETS;
	else if ((call->flags & CALL_FLAG_CIPHER_CHANGED) &&
		 record->bytes <= MAX_TLS12_FINISHED_BYTES)
		call->protocol = PROTOCOL_TLS;
	return REQUEST_NONE;
}

VERIFIED_ONCE enum request_part tls_read_request(struct __sk_buff *skb, const struct packet *packet,
						 struct call *call)
{
	struct tls_walk walk = { 0 };
	__u64 requests = 0;

	if (!call)
		return REQUEST_NONE;

	bool was_in_handshake = call->protocol == PROTOCOL_TLS_HANDSHAKE;

	for (int i = 0; i < MAX_TLS_RECORDS && tls_next_record(skb, packet, &walk); i++) {
		enum request_part part = tls_note_sent(call, &walk);

		if (part == REQUEST_HIDDEN)
			return part;
		requests = opaque(requests + (part == REQUEST_SOME));
	}
	// Where no record starts, one goes on.
	if (!walk.offset)
		return call->state & CALL_PENDING ? REQUEST_SOME : REQUEST_NONE;
	if (was_in_handshake && call->protocol == PROTOCOL_TLS_TICKETS &&
	    requests == TLS13_CERTIFIED_RECORDS - 1)
		return REQUEST_NONE;
	return requests ? REQUEST_SOME : REQUEST_NONE;
}

// A hung server never gets past the hello, so that is waited on like a request.
static __always_inline enum request_part tls_read_hello(struct __sk_buff *skb,
							const struct packet *packet,
							struct call *call,
							const union opening *opening)
{
	__u32 bytes = TLS_HEADER_BYTES + ((__u32)opening->bytes[3] << 8 | opening->bytes[4]);

	if (tls_offers_http2(skb, packet))
		call->flags |= CALL_FLAG_OFFERS_HTTP2;
	call->body_end = packet->sequence + bytes;
	call->flags |= CALL_FLAG_SIZED;
	return tls_read_request(skb, packet, call) == REQUEST_HIDDEN ? REQUEST_HIDDEN
								     : REQUEST_SOME;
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
		call_clear_flags(call, CALL_FLAG_PROVISIONAL);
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
