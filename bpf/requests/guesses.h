// Finds the next request of a stream that is lost, which may be in the middle of an upload that
// quotes requests. A client starts one only where weir first hears it, or once it has an answer.
// That is a guess, which the server's answers then bear out or not.
#pragma once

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

// Takes the segment for a part of a body, which lasts until the server answers.
static __always_inline void reader_pass_upload(struct reader *reader)
{
	message_lose(&reader->message, reader->end);
	reader->message.flags = MESSAGE_IN_BODY;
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
		message->flags = MESSAGE_IS_GUESSED | (is_answered ? 0 : MESSAGE_MAY_BE_QUOTED);
		message_restart(message, HTTP_START);
	} else if (is_answered && side_may_lie(side)) {
		message_doubt(message, message->next);
	} else {
		reader_pass_upload(reader);
	}
	return 0;
}

// Whether what cannot be read is more likely the rest of an upload than a bad request.
static __always_inline bool stream_is_unproven(const struct stream *stream,
					       const struct message *request)
{
	return (request->flags & MESSAGE_MAY_BE_QUOTED) && !stream->answered;
}

// For a stream that is unproven, at what cannot be read.
static __always_inline void stream_take_back_guess(struct side *side, struct stream *stream,
						   struct reader *reader)
{
	request_end_call(side, stream, 0);
	stream_lose_answers(side, stream);
	reader_pass_upload(reader);
}

// A guess was wrong if the server has answered a request that weir took for part of a body.
static __always_inline void stream_check_guess(const struct side *side, struct stream *stream)
{
	struct message *request = &stream->request;

	if (unlikely(stream->has_unasked_answer) && (request->flags & MESSAGE_IS_GUESSED) &&
	    !stream->refusal.stage)
		stream_lose_requests(request, side,
				     request->state == HTTP_BODY ? stream->confirmed
								 : request->next);
}
