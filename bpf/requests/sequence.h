// Finds where a client's segment stands in its stream: whether it opens or ends one, is of none, is
// ahead of a hole, is sent again, or comes next.
#pragma once

#include "requests/early.h"
#include "requests/guesses.h"
#include "requests/reassembly.h"
#include "requests/refusals.h"

// The server's segments may leave by an interface that weir is not on. Returns false if the segment
// acknowledges bytes that were never sent.
static __always_inline bool stream_catch_up(struct __sk_buff *skb, const struct side *side,
					    struct stream *stream)
{
	struct socket_progress progress = { 0 };
	__u32 acknowledgement = side->packet.acknowledgement;
	bool has_socket = stream_ask_socket(skb, side, &progress);

	if (has_socket)
		stream_confirm(stream, progress.confirmed);
	if (!sequence_before(stream->server_next, acknowledgement))
		return true;
	if (side->direction == DIRECTION_IN && !env_is_recording() &&
	    (has_socket ? sequence_before(progress.server_next, acknowledgement)
			: stream->sees_server))
		return false;
	// Under SYN cookies a client can complete another handshake than the one that weir took it
	// for, and so choose where the reading starts.
	if (side_is_doubted(side) && stream->sees_server && !stream->answered &&
	    !stream->has_missed_answers)
		stream_lose_requests(&stream->request, side, stream->confirmed);
	stream->server_next = acknowledgement;
	stream->active_s = (__u16)side->clock.coarse_s;
	stream->has_unasked_answer |= stream->request.state == HTTP_LOST;
	stream_lose_answers(side, stream);
	return true;
}

// For bytes that are sent again and cannot be shown to be the same.
static __always_inline enum action
stream_refuse_resend(struct __sk_buff *skb, const struct side *side, struct stream *stream)
{
	if (side->clock.coarse_s - stream->read_s < RESEND_PATIENCE_S)
		return ACTION_DROP;
	stream_retire_requests(side, stream);
	return reject_tc(skb, &side->packet) ? ACTION_SEND_BACK : ACTION_DROP;
}

// Whether the reading can go on with this segment, as far as its sequence numbers tell.
static __always_inline bool stream_can_follow(const struct stream *stream,
					      const struct reader *reader)
{
	const struct message *request = &stream->request;

	return !sequence_before(request->next, reader->start) &&
	       (!sequence_before(request->next, reader->end) || request->state != HTTP_BODY ||
		!request->body_bytes);
}

// Whether the segment has new bytes, while earlier ones have found neither a piece nor a copy.
static __always_inline bool stream_lacks_room(const struct stream *stream,
					      const struct reader *reader)
{
	return unlikely(stream->unrecorded.bytes) &&
	       sequence_before(stream->request.next, reader->end);
}

// For a segment that is about to be read, of a stream that is unsure.
VERIFIED_ONCE int stream_note_version(struct __sk_buff *skb, const struct side *side,
				      struct stream *stream, struct reader *reader)
{
	if (side && stream && side_is_doubted(side) && !side_is_dns(side) &&
	    !stream->has_read_version)
		stream->has_read_version = segment_may_have_version(skb, reader);
	return 0;
}

// For bytes that are skipped within a head. If its version has been read, they may have its end: as
// when a stream was crowded out, and the stack still has its early segments. Chance can bring that
// about once, but a client that does it again is sending requests that cannot be counted.
static __always_inline void stream_note_hidden_end(struct stream *stream)
{
	if (!stream->has_read_version || !stream->hidden_ends++)
		return;
	stream->copy_state = COPIES_LOST;
	stream->copies_end = stream->confirmed + MAX_EARLY_BYTES;
}

// For a stream whose server has bytes that were never read. If a client that may lie may have
// hidden a part of a head among them, the next blank line ends a request. One byte, as a stranger
// gets through, hides nothing unless it lies within a head or a version.
VERIFIED_ONCE int stream_skip_unread(const struct side *side, struct stream *stream)
{
	if (!side || !stream)
		return 0;

	struct message *request = &stream->request;
	bool is_junk = request->state == HTTP_JUNK;
	bool is_in_head = message_has_partial_head(request) ||
			  (is_junk && (__u8)request->token.first_eight == 'H');
	bool may_hide = is_in_head || stream->confirmed - request->next > 1;

	if (!side_is_dns(side)) {
		if (is_in_head)
			stream_note_hidden_end(stream);
		stream->has_read_version = false;
	}
	stream_lose_requests(request, side, stream->confirmed);
	if (request->state == HTTP_LOST)
		return 0;
	if (may_hide) {
		request->state = HTTP_LINE;
		request->flags |= MESSAGE_IN_FIELDS;
		head_forget(side->stream_key);
	} else if (is_junk) {
		request->state = HTTP_JUNK;
		request->token.first_eight = request->token.bytes = 0;
	}
	return 0;
}

// Some senders resend as much as fits in a segment, which may end within a piece. Cut back to that
// piece's start, it can be checked, and the next begins with the piece.
VERIFIED_ONCE int stream_align_resend(struct __sk_buff *skb, struct side *side,
				      const struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return false;

	__u32 bytes = pieces_align_end(stream, reader) - reader->start;

	if (!trim_segment(skb, &side->packet, reader, bytes))
		return false;
	reader_set_segment(reader, reader->start, bytes, reader->frame_offset);
	return true;
}

// For a segment that does not simply come next. It may yet, by what the socket knows.
static __always_inline enum action stream_regain_step(struct __sk_buff *skb, struct side *side,
						      struct stream *stream, struct reader *reader)
{
	struct message *request = &stream->request;
	bool is_doubted = side_is_doubted(side);

	if (!stream_catch_up(skb, side, stream) ||
	    stream->server_next - side->packet.acknowledgement > MAX_UNACKNOWLEDGED_BYTES)
		return side->is_passive ? ACTION_GO_ON : ACTION_DROP;
	copies_retire(stream);
	message_follow_body(request, stream->confirmed);
	if (sequence_before(request->next, stream->confirmed))
		stream_skip_unread(side, stream);
	if (!side->is_passive && (stream->copy_state == COPIES_LOST ||
				  (is_doubted && !copies_agree(skb, side, stream, reader))))
		return stream_refuse_resend(skb, side, stream);
	if (env_is_recording() && !stream_can_follow(stream, reader))
		stream_lose_requests(request, side, reader->start);
	if (!stream_can_follow(stream, reader)) {
		if (side->is_passive || stream_is_in_upload(stream) ||
		    early_keep(skb, side, stream, reader))
			return ACTION_GO_ON;
		if (!stream->refusal.stage)
			count(COUNTER_OUT_OF_ORDER, side->packet.segments, 0);
		return ACTION_DROP;
	}
	// A head waits for the server to catch up.
	if (!(request->flags & MESSAGE_IN_BODY) && stream_lacks_room(stream, reader) &&
	    !pieces_retire(stream))
		return ACTION_DROP;
	if (is_doubted && !stream_align_resend(skb, side, stream, reader))
		return ACTION_DROP;
	if (is_doubted &&
	    !pieces_allow(skb, stream, reader,
			  stream->refusal.stage ? stream->refusal.cutoff : request->next))
		return stream_refuse_resend(skb, side, stream);
	return ACTION_PASS;
}

// For a segment with data. Returns ACTION_PASS if what it has that is new may be read.
VERIFIED_ONCE enum action stream_check_place(struct __sk_buff *skb, struct side *side,
					     struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return ACTION_DROP;

	struct message *request = &stream->request;
	__u32 lag = stream->server_next - side->packet.acknowledgement;
	bool is_doubted = side_is_doubted(side);

	if (is_doubted && stream->is_unacknowledged &&
	    sequence_before(reader->start, stream->confirmed))
		return ACTION_DROP;
	message_follow_body(request, stream->confirmed);

	bool is_in_step = lag <= MAX_UNACKNOWLEDGED_BYTES && !stream->copy_state &&
			  !stream_lacks_room(stream, reader) && stream_can_follow(stream, reader) &&
			  !sequence_before(request->next, stream->confirmed) &&
			  (!is_doubted || pieces_allow(skb, stream, reader, request->next));

	return likely(is_in_step) ? ACTION_PASS : stream_regain_step(skb, side, stream, reader);
}

// For a segment of no stream. Its first byte is no request, and draws the acknowledgement by which
// a connection that is real comes to be known. It may lie ahead of a hole, where a line feed could
// end a head unseen.
VERIFIED_ONCE enum action stream_pass_stranger(struct __sk_buff *skb, struct side *side,
					       struct reader *reader)
{
	if (!side || !reader || side->is_passive || !side->packet.payload_bytes)
		return ACTION_PASS;
	return reader_load(skb, reader, reader->start) &&
			       trim_segment(skb, &side->packet, reader, reader->chunk[0] != '\n')
		       ? ACTION_PASS
		       : ACTION_DROP;
}

// For a SYN. Where weir does not see the server's segments, nothing else ends the stream of an
// earlier connection that had the same ports.
VERIFIED_ONCE int stream_is_stale(struct __sk_buff *skb, const struct side *side)
{
	const struct stream *stream = side ? stream_find(side->stream_key) : NULL;

	return stream && !stream->sees_server && env_has_sockets() &&
	       sockets_ask_tc(skb, &side->packet, DIRECTION_IN) != BPF_TCP_ESTABLISHED;
}

// For a reset, or a segment that opens a connection. A server with Fast Open would take the data of
// that one before anything has proved its sender.
static __always_inline enum action stream_note_edge(struct __sk_buff *skb, struct side *side,
						    struct reader *reader)
{
	const struct packet *packet = &side->packet;

	if (packet->tcp_bits & TCP_BIT_RST) {
		struct stream *stream = stream_find(side->stream_key);

		if (!stream)
			return ACTION_PASS;
		if (unlikely(stream->refusal.is_draining) &&
		    packet->sequence - stream->drained < MAX_EARLY_BYTES) {
			stream_retire_requests(side, stream);
			return stream_pass_drained(skb, side, stream);
		}
		// The stack may discard it, so a doubted stream is read on. An answer to a request
		// that has been given up then ends the connection.
		if (side_is_doubted(side) && (packet->sequence == stream->confirmed ||
					      packet->sequence == stream->request.next))
			stream_retire_requests(side, stream);
		if (!side_is_doubted(side) &&
		    packet->sequence - stream->confirmed < MAX_DATAGRAM_BYTES)
			stream_end(side);
		return ACTION_PASS;
	}
	if (side->direction == DIRECTION_OUT || env_is_recording() || stream_is_stale(skb, side))
		stream_end(side);
	return side->is_passive || trim_segment(skb, &side->packet, reader, 0) ? ACTION_PASS
									       : ACTION_DROP;
}

// For a side of a first fragment, which is not read.
VERIFIED_ONCE enum action stream_take_fragment(struct __sk_buff *skb, const struct side *side)
{
	if (!side || !side->protocol)
		return ACTION_PASS;
	if (side->from_initiator && side->completes_handshake)
		stream_begin(side, side->first_sequence, side->first_server_sequence,
			     ENTRY_AT_START);
	return reassembly_begin(skb, side);
}

// Gives the reader the segment, and makes any stream that it begins. Returns ACTION_NONE if it is
// for its stream to decide.
VERIFIED_ONCE enum action stream_open_segment(struct __sk_buff *skb, struct side *side,
					      struct reader *reader)
{
	if (!side || !reader)
		return ACTION_PASS;

	const struct packet *packet = &side->packet;

	reader_set_segment(reader, packet->sequence, packet->payload_bytes, payload_offset(packet));
	if (unlikely(packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST)))
		return stream_note_edge(skb, side, reader);
	if (side->completes_handshake)
		stream_begin(side, side->first_sequence, side->first_server_sequence,
			     ENTRY_AT_START);
	// The stack ignores one without an acknowledgement, and takes urgent data out of the
	// stream.
	if (unlikely((packet->tcp_bits & (TCP_BIT_ACK | TCP_BIT_URG)) != TCP_BIT_ACK))
		return side->is_passive ? ACTION_PASS : ACTION_DROP;
	return ACTION_NONE;
}
