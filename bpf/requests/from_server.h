// Reads what a server sends on a stream, to know how each request has fared and when its answer has
// ended. It is held back only where a refusal may depend on reading it in order.
#pragma once

#include "requests/guesses.h"
#include "requests/refusals.h"

// Two for each answer, and no server's are shorter than 64 bytes.
#define MAX_ANSWER_STOPS (2 * MAX_DATAGRAM_BYTES / 64)

enum {
	STATUS_SWITCHING_PROTOCOLS = 101,
	STATUS_OK = 200,
	STATUS_NO_CONTENT = 204,
	STATUS_NOT_MODIFIED = 304,
};

// What a client sends next is another protocol's, unless it has gone on with HTTP already.
static __always_inline void stream_switch(const struct side *side, struct stream *stream,
					  struct reader *reader, enum http_state client_state)
{
	reader->message.state = HTTP_TUNNEL;
	stream_retire_requests(side, stream);
	if (stream->request.state == HTTP_START && !(stream->request.flags & MESSAGE_IS_UNSURE))
		stream->request.state = (__u8)client_state;
}

// Whether the server has had bytes that went round weir, as they do while its hooks are taken off
// one by one. A FIN takes a number too.
static __always_inline bool stream_was_bypassed(const struct stream *stream)
{
	return sequence_before(stream->request.next + 1, stream->confirmed);
}

// Returns false if the server has answered a request that weir never saw, which it has found where
// weir saw a body. One error may come before the end of a head, or with no request at all.
static __always_inline bool stream_note_answer(struct side *side, struct stream *stream,
					       struct reader *reader)
{
	struct message *message = &reader->message;
	__u32 status = message->status;
	bool has_framing = message->flags & (MESSAGE_HAS_LENGTH | MESSAGE_IS_CHUNKED);

	if (!stream_outstanding(stream) && stream->request.state != HTTP_LOST) {
		if (stream->has_missed_answers || !side_may_lie(side) ||
		    stream_was_bypassed(stream))
			stream->has_unasked_answer = true;
		else if (status < STATUS_MALFORMED || stream->has_unasked_error)
			return false;
		else
			stream->has_unasked_error = true;
	}
	if (status < STATUS_OK && status != STATUS_SWITCHING_PROTOCOLS) {
		message_restart(message, HTTP_START);
		return true;
	}
	if (side->is_observed)
		request_end_call(side, stream, status);
	if (status == STATUS_SWITCHING_PROTOCOLS) {
		stream_switch(side, stream, reader, HTTP_SWITCHED);
	} else if (stream->connect_end == stream->answered + 1 && status / 100 == STATUS_OK / 100 &&
		   !has_framing) {
		// One that has a body comes from a server that took CONNECT for any other method.
		stream_switch(side, stream, reader, HTTP_TUNNEL);
	} else if (stream_awaits_bodiless(stream) || status == STATUS_NO_CONTENT ||
		   status == STATUS_NOT_MODIFIED) {
		http_pass_over(reader, 0, HTTP_ANSWER_END);
	} else if (stream_is_deep(stream) && (stream->request.flags & MESSAGE_FORGETS_HEADS)) {
		message->state = HTTP_BODY_OR_ANSWER;
		// A new chunk has all that the segment has of a version.
		reader->chunk_bytes = 0;
	} else {
		http_begin_body(reader);
	}
	return true;
}

// Acts on what has made the reading stop. Returns whether it goes on. If not, the reader is left
// with READ_ALL if the segment has been read, and READ_HEAD if stream_note_answer() has objected.
VERIFIED_ONCE int stream_take_stop(struct side *side, struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return false;
	if (reader->reading == READ_ANSWER) {
		stream_retire_request(side, stream);
		if (reader->message.next != reader->end)
			return true;
		reader->reading = READ_ALL;
	}
	if (reader->reading != READ_HEAD || !stream_note_answer(side, stream, reader))
		return false;
	reader->reading = READ_ON;
	return true;
}

// Returns false as stream_note_answer() does.
static __always_inline bool stream_read_answers(struct __sk_buff *skb, struct side *side,
						struct stream *stream, struct reader *reader)
{
	const struct protocol_plan *plan = protocol_at(side->protocol);

	if (!plan)
		return true;

	struct message *message = &reader->message;

	reader_set_protocol(reader, side->protocol, plan, true);
	*message = stream->answer;
	reader->reading = READ_MALFORMED;
	if (!sequence_before(message->next, reader->start)) {
#pragma nounroll
		for (int i = 0; i < MAX_ANSWER_STOPS; i++) {
			http_read(skb, reader);
			if (!stream_take_stop(side, stream, reader))
				break;
		}
	}
	if (reader->reading == READ_HEAD)
		return false;
	stream->answer = *message;
	if (reader->reading != READ_ALL) {
		request_end_call(side, stream, 0);
		stream_lose_answers(side, stream);
	}
	return true;
}

// Makes the frame a reset for the server that sent it.
static __always_inline enum action stream_reset_server(struct __sk_buff *skb, struct side *side)
{
	packet_reverse(&side->packet);
	return reject_tc(skb, &side->packet) ? ACTION_SEND_BACK : ACTION_DROP;
}

// Anyone could have sent what arrives, but few can guess what it has to acknowledge.
static __always_inline bool stream_believes(const struct stream *stream, const struct side *side)
{
	__u32 earliest = stream->confirmed - MAX_DATAGRAM_BYTES;
	__u32 latest = stream->request.next + MAX_DATAGRAM_BYTES;

	return !side_arrives(side) || env_is_recording() ||
	       ((side->packet.tcp_bits & TCP_BIT_ACK) &&
		side->packet.acknowledgement - earliest <= latest - earliest);
}

// Whether the segment has overtaken framing that must be read, since a refusal may have to wait for
// the end of its answer. Those of a server on this host pass weir in order, or not at all.
static __always_inline bool stream_awaits_earlier_bytes(const struct __sk_buff *skb,
							const struct stream *stream,
							const struct side *side)
{
	return unlikely(sequence_before(stream->answer.next, side->packet.sequence)) &&
	       side->packet.payload_bytes && stream->answer.state >= HTTP_BODY &&
	       (stream->refusal.stage == REFUSAL_DUE ||
		(stream->has_pipelined && !side->is_passive)) &&
	       (side_arrives(side) || skb_is_forwarded(skb));
}

// For a server's segment that follows the refusal. Its reset may have been lost, or have come
// before bytes that were on their way. If that is yet to come, the client gets only what it has
// already.
VERIFIED_ONCE enum action stream_dismiss_server(struct __sk_buff *skb, struct side *side,
						const struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader || (side->packet.tcp_bits & TCP_BIT_RST))
		return ACTION_DROP;
	if (!stream->refusal.is_draining || !stream_lingers(stream, side))
		return stream_reset_server(skb, side);

	struct packet *packet = &side->packet;

	reader_set_segment(reader, packet->sequence, packet->payload_bytes, payload_offset(packet));
	if (sequence_before(stream->server_next, segment_end(packet)) &&
	    !(sequence_before(packet->sequence, stream->server_next) &&
	      trim_segment(skb, packet, reader, 0)))
		return ACTION_SWALLOW;
	return stream_pass_to_client(skb, packet, stream);
}

static __always_inline enum action stream_follow_server(struct __sk_buff *skb, struct side *side,
							struct stream *stream,
							struct reader *reader)
{
	const struct packet *packet = &side->packet;
	bool is_fin = segment_has_fin(packet);
	__u32 end = packet->sequence + packet->payload_bytes;

	message_follow_body(&stream->answer, packet->sequence);
	if (stream_awaits_earlier_bytes(skb, stream, side))
		return ACTION_DROP;
	stream->sees_server = true;
	stream_confirm(stream, packet->acknowledgement);
	if (sequence_before(stream->server_next, segment_end(packet)))
		stream->server_next = segment_end(packet);
	if (packet->payload_bytes)
		stream->active_s = (__u16)side->clock.coarse_s;
	if (stream_seeks_answer(stream) && !side_is_dns(side) && segment_starts_answer(skb, packet))
		stream->has_unasked_answer = true;
	if (packet->payload_bytes && stream->answer.state >= HTTP_BODY &&
	    !sequence_before(end, stream->answer.next)) {
		reader_set_segment(reader, packet->sequence, packet->payload_bytes,
				   payload_offset(packet));
		if (!(side_is_dns(side) ? dns_read_answers(skb, side, stream, reader)
					: stream_read_answers(skb, side, stream, reader))) {
			stream_retire_requests(side, stream);
			stream->refusal = (struct stream_refusal){ .kind = REFUSE_REJECT,
								   .stage = REFUSAL_MADE };
			stream->server_next = packet->sequence;
			return stream_reset_server(skb, side);
		}
	}
	if (is_fin) {
		stream->is_server_closed = true;
		stream_retire_requests(side, stream);
	}
	if (stream->is_server_closed && packet->acknowledgement == stream->request.next + 1)
		stream_forget(side->stream_key);
	return stream_pass_to_client(skb, packet, stream);
}

// Forged segments can draw one from a socket that is half open or has closed. A connection that is
// forwarded has no socket here.
VERIFIED_ONCE int stream_adopt_for_server(struct __sk_buff *skb, const struct side *side)
{
	if (!side)
		return 0;

	const struct packet *packet = &side->packet;
	int state = sockets_ask_tc(skb, packet, DIRECTION_IN);

	if (state == BPF_TCP_NEW_SYN_RECV || state == BPF_TCP_TIME_WAIT)
		return 0;
	places_leave_all(side);

	struct socket_progress progress = { 0 };

	stream_ask_socket(skb, side, &progress);
	return stream_begin(side, packet->acknowledgement, packet->sequence + packet->payload_bytes,
			    progress.entry);
}

VERIFIED_ONCE enum action stream_from_server(struct __sk_buff *skb, struct side *side,
					     struct reader *reader)
{
	if (!side || !reader)
		return ACTION_PASS;

	const struct packet *packet = &side->packet;
	struct stream *stream = stream_find(side->stream_key);
	__u32 bits = packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST | TCP_BIT_FIN);

	if (!stream) {
		if (!bits && !side_arrives(side) && !env_is_recording())
			stream_adopt_for_server(skb, side);
		return ACTION_PASS;
	}
	// An earlier connection had the same ports.
	if ((bits & TCP_BIT_SYN) && !side_arrives(side) &&
	    packet->acknowledgement != stream->confirmed)
		stream_end(side);
	if ((bits & TCP_BIT_SYN) || !stream_believes(stream, side))
		return ACTION_PASS;
	if (unlikely(stream->refusal.stage == REFUSAL_MADE))
		return stream_dismiss_server(skb, side, stream, reader);
	if (!(bits & TCP_BIT_RST))
		return stream_follow_server(skb, side, stream, reader);
	stream_end(side);
	return ACTION_PASS;
}
