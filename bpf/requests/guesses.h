// Finds the next request of a stream that weir did not see begin, or has lost, and that may be in
// the middle of an upload that quotes requests. Its first line tells which, and an upload lasts
// until the server answers. That is a guess, which the server's answers then bear out or not.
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

// Whether no request has been found yet, so that any answer is to one that went unread.
static __always_inline bool stream_awaits_any_answer(const struct stream *stream)
{
	return unlikely(stream->request.state == HTTP_LOST ||
			((stream->request.flags & MESSAGE_MAY_BE_UPLOAD) && !stream->requests));
}

// Whether the server's segments are to be searched for the start of an answer. A guess is checked
// that way too, if its answers cannot be followed.
static __always_inline bool stream_seeks_answer(const struct stream *stream)
{
	return stream_awaits_any_answer(stream) ||
	       unlikely((stream->request.flags & MESSAGE_IS_GUESSED) &&
			stream->answer.state == HTTP_LOST);
}

// For a reader that has been given a lost message.
VERIFIED_ONCE int stream_guess_start(struct __sk_buff *skb, const struct side *side,
				     struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return 0;

	struct message *message = &reader->message;
	bool is_answered = stream->has_unasked_answer;

	if ((is_answered || !(message->flags & MESSAGE_IN_BODY)) &&
	    http_starts_request(skb, reader)) {
		stream->has_unasked_answer = false;
		stream->has_missed_answers = true;
		message->flags = MESSAGE_IS_GUESSED | (is_answered ? 0 : MESSAGE_MAY_BE_UPLOAD);
		message_restart(message, HTTP_START);
	} else if (is_answered && side_may_lie(side)) {
		message_doubt(message, message->next);
	} else {
		message_pass_upload(message, reader->end);
	}
	return 0;
}

// For a message that may be an upload, and has turned out to be no request.
static __always_inline void stream_take_back_guess(struct side *side, struct stream *stream,
						   struct reader *reader)
{
	request_end_call(side, stream, 0);
	stream_lose_answers(side, stream);
	message_pass_upload(&reader->message, reader->end);
}

static __always_inline bool stream_is_unread(const struct stream *stream)
{
	const struct message *request = &stream->request;

	return stream_awaits_any_answer(stream) && !(request->flags & MESSAGE_IN_BODY) &&
	       (request->state == HTTP_LOST || request->start == request->next);
}

// For a stream that is unread. A socket here shows if its server has yet to answer anything, and
// then whatever comes is a part of the first request.
VERIFIED_ONCE int stream_ask_for_upload(struct __sk_buff *skb, const struct side *side,
					struct stream *stream)
{
	struct socket_progress progress = { 0 };

	if (stream && side && !side_is_dns(side) && stream_ask_socket(skb, side, &progress) &&
	    progress.is_in_first_request)
		message_pass_upload(&stream->request, stream->request.next);
	return 0;
}

// A guess was wrong if the server has answered a request that weir took for part of a body.
static __always_inline void stream_check_guess(const struct side *side, struct stream *stream)
{
	struct message *request = &stream->request;

	if (likely(!(request->flags & MESSAGE_IS_GUESSED)) || stream->refusal.stage)
		return;
	if (!stream->has_unasked_answer) {
		if (stream->answered)
			request->flags &= (__u16)~MESSAGE_MAY_BE_UPLOAD;
	} else if (stream_awaits_any_answer(stream)) {
		message_lose(request, request->next);
	} else if (request->flags & MESSAGE_IN_BODY) {
		stream_lose_requests(request, side,
				     request->state == HTTP_BODY ? stream->confirmed
								 : request->next);
	} else if (side_may_lie(side)) {
		request->flags |= MESSAGE_IS_UNSURE;
	} else {
		stream->has_unasked_answer = false;
	}
}
