// Finds the next request of a stream that weir did not see begin, or has lost. That may be in the
// middle of an upload that quotes requests, so all passes until the server answers. The next
// segment is then guessed to start a request, which the server's answers bear out or not.
#pragma once

#include "requests/dns_tcp.h"
#include "requests/outstanding.h"

// Whether a server's segment begins with the status line of a final answer.
VERIFIED_ONCE int segment_starts_answer(struct __sk_buff *skb, const struct packet *packet)
{
	struct {
		__u64 version;
		__u8 space;
		__u8 status_class;
	} line = { 0 };
	const __u32 bytes = offsetof(typeof(line), status_class) + 1;

	return packet && packet->payload_bytes >= bytes &&
	       !bpf_skb_load_bytes(skb, payload_offset(packet), &line, bytes) &&
	       eight_starts_version(line.version) && line.status_class != '1';
}

// Whether the server's segments are to be searched for the start of an answer. A guess is checked
// that way too, if its answers cannot be followed.
static __always_inline bool stream_seeks_answer(const struct stream *stream)
{
	return unlikely(stream->request.state == HTTP_LOST ||
			((stream->request.flags & MESSAGE_IS_GUESSED) &&
			 stream->answer.state == HTTP_LOST));
}

// Whether what the client sends passes unread.
static __always_inline bool stream_is_in_upload(const struct stream *stream)
{
	return stream->request.state == HTTP_LOST && (stream->request.flags & MESSAGE_IN_BODY) &&
	       !stream->has_unasked_answer;
}

// For a reader that has been given a lost message.
VERIFIED_ONCE int stream_guess_start(struct __sk_buff *skb, const struct side *side,
				     struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return 0;

	struct message *message = &reader->message;

	if (stream_is_in_upload(stream)) {
		message->next = reader->end;
		return 0;
	}
	stream->has_unasked_answer = false;
	if (http_starts_request(skb, reader)) {
		stream->has_missed_answers = true;
		message->flags = MESSAGE_IS_GUESSED | MESSAGE_IS_UNPROVEN;
		message_restart(message, HTTP_START);
	} else if (side_may_lie(side)) {
		message_doubt(message, message->next);
	} else {
		message_pass_upload(message, reader->end);
	}
	return 0;
}

// A guess was wrong if the server has answered a request that weir took for part of a body.
static __always_inline void stream_check_guess(const struct side *side, struct stream *stream)
{
	struct message *request = &stream->request;

	if (likely(!(request->flags & MESSAGE_IS_GUESSED)) || stream->refusal.stage)
		return;
	if (!stream_outstanding(stream) && !message_is_in_head(request))
		request->flags &= (__u16)~MESSAGE_IS_UNPROVEN;
	if (!stream->has_unasked_answer)
		return;
	if (request->flags & MESSAGE_IN_BODY)
		stream_lose_requests(request, side,
				     request->state == HTTP_BODY ? stream->confirmed
								 : request->next);
	else if (side_may_lie(side))
		request->flags |= MESSAGE_IS_UNSURE;
	else
		stream->has_unasked_answer = false;
}
