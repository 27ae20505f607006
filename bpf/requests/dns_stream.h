// Reads DNS messages from one direction of a stream (RFC 7766). A message's head is its length, its
// header and as many bytes as a question can have, and the rest is passed over as a body is.
#pragma once

#include "requests/dns.h"
#include "requests/http.h"

// The one state in which a message has a part of its head. Its token counts those bytes, and its
// status keeps the length.
#define DNS_IN_HEAD HTTP_METHOD

// Adds to the head all that the segment has and that could be part of it. Returns how many bytes
// that is, which is 0 if the frame lacks them.
static __always_inline __u32 dns_load_head(struct __sk_buff *skb, struct reader *reader)
{
	struct message *message = &reader->message;
	struct dns_message *dns = &reader->request.dns;
	const __u64 most = sizeof(dns->length) + DNS_MAX_HEAD_BYTES;
	__u64 held = message->token.bytes;
	__u64 last = opaque(least_of(reader->end - message->next, most - held) - 1);

	dns->length = message->status;
	barrier_var(held);
	barrier_var(last);
	if (held >= most || last >= most ||
	    bpf_skb_load_bytes(skb, reader->frame_offset + (message->next - reader->start),
			       (__u8 *)&dns->length + held, (__u32)last + 1))
		return 0;
	message->status = dns->length;
	return (__u32)last + 1;
}

// For a message of `length`, whose head has been loaded.
VERIFIED_ONCE enum reading dns_end_head(struct reader *reader, __u32 length)
{
	if (!reader)
		return READ_ALL;

	struct message *message = &reader->message;
	struct dns_message *dns = &reader->request.dns;
	__u32 bytes = message->token.bytes - (__u32)sizeof(dns->length);

	dns_read_question(dns, bytes, reader->is_of_answers);
	barrier();
	if (unlikely(reader->request.is_irregular)) {
		dns->name_bytes = 0;
		dns->has_question = true;
	}
	message->body_bytes = length - bytes;
	// It may have been taken up within a message, and the next segment is the better guess.
	if (unlikely(message->flags & MESSAGE_IS_UNSURE) && !dns->name_bytes)
		message->body_bytes = reader->end - message->next;
	reader->chunk_start = message->next;
	reader->chunk_bytes = reader->at = 0;
	return READ_HEAD;
}

// As http_read(). An answer's head is not kept between segments, so it ends with its first.
VERIFIED_ONCE enum reading dns_read(struct __sk_buff *skb, struct reader *reader)
{
	if (!reader)
		return READ_ALL;

	struct message *message = &reader->message;
	const __u32 prefix_bytes = sizeof(reader->request.dns.length);
	__u32 start = message->next;

	if (message->state == HTTP_BODY && !sequence_before(reader->end, start))
		message_restart(message, HTTP_START);
	if (message->state < HTTP_START || !sequence_before(start, reader->end))
		return READ_ALL;
	if (message->state == HTTP_START) {
		request_clear(&reader->request);
		message->state = DNS_IN_HEAD;
		message->token.bytes = 0;
	}

	__u32 loaded = dns_load_head(skb, reader), length = bpf_ntohs(message->status);
	__u32 wanted = prefix_bytes + (__u32)least_of(length, DNS_MAX_HEAD_BYTES);
	__u32 taken = (__u32)least_of(loaded, wanted - message->token.bytes);

	if (unlikely(!loaded))
		return READ_MALFORMED;
	message->token.bytes += taken;
	message->next += taken;
	reader_note_framing(reader, start, message->next);
	if (message->token.bytes == wanted ||
	    (reader->is_of_answers && message->token.bytes > prefix_bytes))
		return dns_end_head(reader, length);
	return READ_ALL;
}
