// Reads what a client sends on a stream, and decides on each request whose head it completes.
#pragma once

#include "answers/cut.h"
#include "requests/hot_keys.h"
#include "requests/police_request.h"
#include "requests/reassembly.h"
#include "requests/refusals.h"

// No client is so far behind the server, and few forgers come so near.
#define MAX_UNACKNOWLEDGED_BYTES (64U << 20)

static __always_inline bool stream_is_tunnel(const struct stream *stream)
{
	return stream->request.state == HTTP_TUNNEL;
}

// Nothing is kept of each DNS query, so any number may be outstanding.
static __always_inline bool stream_is_full(const struct stream *stream, const struct side *side)
{
	return unlikely(stream_outstanding(stream) >= MAX_OUTSTANDING) && !side_is_dns(side);
}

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
	stream->server_next = acknowledgement;
	stream_lose_answers(side, stream);
	return true;
}

// For bytes that are sent again and cannot be shown to be the same.
static __always_inline enum action
stream_refuse_resend(struct __sk_buff *skb, const struct side *side, struct stream *stream)
{
	if (side->clock.coarse_s - stream->read_s < RESEND_PATIENCE_S)
		return ACTION_DROP;
	return reject_tc(skb, &side->packet) ? ACTION_SEND_BACK : ACTION_DROP;
}

// Whether the reading can go on with this segment, as far as its sequence numbers tell.
static __always_inline bool stream_can_follow(struct stream *stream, const struct side *side,
					      const struct reader *reader)
{
	const struct message *request = &stream->request;

	if (sequence_before(request->next, reader->start))
		return false;
	if (!sequence_before(request->next, reader->end))
		return true;
	if (request->state == HTTP_BODY && request->body_bytes)
		return false;
	return !side_is_doubted(side) || pieces_retire(stream) < STREAM_PIECES;
}

// For a stream whose server has bytes that were never read. If a client that is doubted may have
// hidden a part of a head among them, the next blank line ends a request. One byte, as a stranger
// gets through, hides nothing unless it lies within a head or a version.
VERIFIED_ONCE int stream_skip_unread(const struct side *side, struct stream *stream)
{
	if (!side || !stream)
		return 0;

	struct message *request = &stream->request;
	bool is_junk = request->state == HTTP_JUNK;
	bool may_hide = stream->confirmed - request->next > 1 ||
			message_has_partial_head(request) ||
			(is_junk && (__u8)request->token.first_eight == 'H');

	stream_lose_requests(request, side, stream->confirmed);
	if (!side_is_doubted(side))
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

// For a segment with data. Returns ACTION_PASS if what it has that is new may be read.
VERIFIED_ONCE enum action stream_check_place(struct __sk_buff *skb, struct side *side,
					     struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return ACTION_DROP;

	struct message *request = &stream->request;
	__u32 lag = stream->server_next - side->packet.acknowledgement;
	bool is_doubted = side_is_doubted(side);

	message_follow_body(request, stream->confirmed);
	if (unlikely(lag > MAX_UNACKNOWLEDGED_BYTES || !stream_can_follow(stream, side, reader) ||
		     (is_doubted && !pieces_allow(skb, stream, reader, request->next)) ||
		     sequence_before(request->next, stream->confirmed))) {
		if (!stream_catch_up(skb, side, stream) ||
		    stream->server_next - side->packet.acknowledgement > MAX_UNACKNOWLEDGED_BYTES)
			return side->is_passive ? ACTION_GO_ON : ACTION_DROP;
		message_follow_body(request, stream->confirmed);
		if (sequence_before(request->next, stream->confirmed))
			stream_skip_unread(side, stream);
		if (env_is_recording() && !stream_can_follow(stream, side, reader))
			stream_lose_requests(request, side, reader->start);
		if (!stream_can_follow(stream, side, reader))
			return side->is_passive || request->state == HTTP_LOST ? ACTION_GO_ON
									       : ACTION_DROP;
		if (is_doubted && !stream_align_resend(skb, side, stream, reader))
			return ACTION_DROP;
		if (is_doubted &&
		    !pieces_allow(skb, stream, reader,
				  stream->refusal.stage ? stream->refusal.cutoff : request->next))
			return stream_refuse_resend(skb, side, stream);
	}
	return ACTION_PASS;
}

// Readies the reader for the segment's new bytes.
VERIFIED_ONCE int stream_resume(struct __sk_buff *skb, const struct side *side,
				const struct stream *stream, struct reader *reader)
{
	const struct protocol_plan *plan = side ? protocol_at(side->protocol) : NULL;

	if (!plan || !stream || !reader)
		return 0;

	struct message *message = &reader->message;

	reader_set_protocol(reader, side->protocol, plan, false);
	reader->wire_bytes = side_is_doubted(side) ? skb_wire_bytes(skb) : 0;
	reader->is_from_proxy =
		side->direction == DIRECTION_IN && (side->packet.traits & TRAIT_FROM_PROXY);
	reader->proxied = stream->proxied;
	reader_settle_client(reader);
	*message = stream->request;
	if (likely(message->state == HTTP_START))
		return 0;
	if (side_is_dns(side))
		return dns_resume(reader, side);
	if ((message->state == HTTP_LOST ||
	     (message->flags & (MESSAGE_IS_UNSURE | MESSAGE_IN_FIELDS)) == MESSAGE_IS_UNSURE) &&
	    http_starts_request(skb, reader))
		message_restart(message, HTTP_START);
	else if (message->state == HTTP_LOST)
		message->next = reader->end;
	return head_restore(reader, side->stream_key);
}

// Gives the workspace the connection's packet, from which a request's is made.
VERIFIED_ONCE int request_start(const struct side *side, struct workspace *work)
{
	if (side && work) {
		work->packet = side->packet;
		work->clock = side->clock;
	}
	return 0;
}

// A connection that a half-open breaker has let this host make needs no second probe.
static __always_inline void request_inherit_probe(const struct side *side, struct workspace *work)
{
	const struct call *call = side->direction == DIRECTION_OUT && settings.observes
					  ? calls_find(side->tag)
					  : NULL;

	if (call && !(call->state & CALL_PENDING))
		work->packet.granted_probe = call->probe;
}

// For a request that goes on to the server.
static __always_inline void stream_add_request(struct side *side, struct stream *stream,
					       struct reader *reader, const struct workspace *work)
{
	const struct message *message = &reader->message;
	__u64 bit = request_bit(stream->requests);
	bool is_first = !stream_outstanding(stream);

	if (stream->answer.state == HTTP_LOST) {
		stream->answer.next = side->packet.acknowledgement;
		message_restart(&stream->answer, HTTP_START);
	}
	stream->bodiless = (stream->bodiless & ~bit) | (message->flags & MESSAGE_IS_HEAD ? bit : 0);
	stream->tunnelling =
		(stream->tunnelling & ~bit) | (message->flags & MESSAGE_IS_CONNECT ? bit : 0);
	stream->requests++;
	http_begin_body(reader);
	if (is_first && !work->verdict.refused_counter)
		request_begin_call(side, stream, work, message->flags & MESSAGE_IN_BODY);
	if (work->verdict.wait_ns > side->verdict.wait_ns)
		side->verdict.wait_ns = work->verdict.wait_ns;
}

// For a request that police() has decided on. Returns whether the reading goes on. A recording goes
// on after a refusal, as its client did.
VERIFIED_ONCE int stream_conclude(struct __sk_buff *skb, struct side *side, struct stream *stream,
				  struct reader *reader, struct workspace *work)
{
	if (!side || !stream || !reader || !work)
		return false;

	bool is_http2 = reader->message.flags & MESSAGE_IS_HTTP2;

	if (!work->verdict.refused_counter && !is_http2)
		place_take(skb, side, stream, work);
	request_record(work);
	if (side_is_dns(side))
		dns_note_query(side, stream, reader, work);
	else
		hot_keys_note(skb, reader, work);
	side->verdict.refused_counter |= work->verdict.refused_counter;
	if (work->verdict.refused_counter && !side->is_passive) {
		stream_refuse(side, stream, reader, &work->verdict);
		return false;
	}
	if (is_http2)
		stream->answer.state = HTTP_TUNNEL;
	else
		stream_add_request(side, stream, reader, work);
	return true;
}

// Reads up to the end of the next head, and readies the workspace for police(). Returns false if
// there is none to decide on.
VERIFIED_ONCE int stream_read_head(struct __sk_buff *skb, struct side *side, struct stream *stream,
				   struct reader *reader, struct workspace *work)
{
	if (!side || !stream || !reader || !work)
		return false;

	struct message *message = &reader->message;

	if (stream_is_full(stream, side) && message->state == HTTP_START) {
		if (!side->is_passive && !(message->flags & MESSAGE_IS_UNSURE))
			return false;
		stream_lose_answers(side, stream);
	}
	if (message->state == HTTP_START && !sequence_before(message->next, reader->end))
		return false;

	enum reading reading = side_is_dns(side) ? dns_read(skb, reader) : http_read(skb, reader);

	if (stream->is_call_unfinished && !(message->flags & MESSAGE_IN_BODY))
		request_finish_call(side, stream);
	if (reading == READ_ALL)
		return false;
	request_start(side, work);
	if (likely(reading == READ_HEAD)) {
		if (stream_is_full(stream, side))
			stream_retire_request(side, stream);
		request_prepare(work, reader, READER_OF_HOOKS);
		request_inherit_probe(side, work);
		return true;
	}
	if (side->is_passive) {
		stream_lose_requests(message, side, reader->end);
		return false;
	}
	request_refuse_unread(work, reader, READER_OF_HOOKS);
	stream_refuse(side, stream, reader, &work->verdict);
	return false;
}

// A segment that a queue holds must not be overtaken by a copy of itself.
static __always_inline enum action stream_hold(struct __sk_buff *skb, struct side *side,
					       struct stream *stream, struct workspace *work)
{
	request_start(side, work);
	work->verdict.wait_ns = side->verdict.wait_ns;

	enum action action = queue_hold(skb, work, side->direction);

	if (action == ACTION_HOLD) {
		stream->held_until_ns = work->clock.precise_ns + side->verdict.wait_ns;
		stream->held_start = side->packet.sequence;
		stream->held_end = side->packet.sequence + side->packet.payload_bytes;
	}
	return action;
}

static __always_inline bool stream_holds(const struct stream *stream, struct side *side,
					 const struct reader *reader)
{
	return settings.has_queues && unlikely(stream->held_until_ns) &&
	       sequence_before(reader->start, stream->held_end) &&
	       sequence_before(stream->held_start, reader->end) && !side->was_queued &&
	       clock_precise_ns(&side->clock) < stream->held_until_ns;
}

// Keeps where the reading stands, and lets on only what has been read.
VERIFIED_ONCE enum action stream_suspend(struct __sk_buff *skb, struct side *side,
					 struct stream *stream, struct reader *reader,
					 struct workspace *work)
{
	if (!side || !stream || !reader || !work)
		return ACTION_DROP;
	if (reader->message.state == HTTP_TUNNEL)
		reader->message.next = reader->end;
	stream->request = reader->message;
	stream->proxied = reader->proxied;
	if (reader->framed_wires) {
		stream->read_s = side->clock.coarse_s;
		pieces_add(skb, stream, reader);
	}

	enum action action = ACTION_PASS;

	if (stream->refusal.stage) {
		action = stream_carry_out_refusal(skb, side, stream, reader);
	} else {
		head_save(READER_OF_HOOKS, side->stream_key);
		if (side->verdict.refused_counter && env_is_recording())
			return ACTION_DROP;
		if (!side->is_passive)
			action = stream_pass_before(skb, side, reader, stream->request.next);
	}
	return action == ACTION_PASS && settings.has_queues && side->verdict.wait_ns
		       ? stream_hold(skb, side, stream, work)
		       : action;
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
	if (side->direction == DIRECTION_OUT || env_is_recording())
		stream_end(side);
	return side->is_passive || trim_segment(skb, &side->packet, reader, 0) ? ACTION_PASS
									       : ACTION_DROP;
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
	if (unlikely(packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST)) && !packet_is_fragment(packet))
		return stream_note_edge(skb, side, reader);
	if (side->completes_handshake)
		stream_begin(side, side->first_sequence, side->first_server_sequence, true);
	if (unlikely(packet_is_fragment(packet)))
		return reassembly_begin(skb, side);
	// The stack ignores one without an acknowledgement, and takes urgent data out of the
	// stream.
	if (unlikely((packet->tcp_bits & (TCP_BIT_ACK | TCP_BIT_URG)) != TCP_BIT_ACK))
		return side->is_passive ? ACTION_PASS : ACTION_DROP;
	return ACTION_NONE;
}

// Nothing of a tunnel is read but its first byte, which must not be sent again as HTTP/2's.
static __always_inline enum action
stream_follow_tunnel(struct __sk_buff *skb, struct stream *stream, struct reader *reader)
{
	struct message *request = &stream->request;

	if (unlikely(request->flags & MESSAGE_OPENS_TUNNEL)) {
		if (sequence_before(request->start, stream->confirmed))
			request->flags &= (__u16)~MESSAGE_OPENS_TUNNEL;
		else if (!pieces_allow(skb, stream, reader, reader->end))
			return ACTION_DROP;
	}
	if (reader->start - request->next < MAX_UNACKNOWLEDGED_BYTES)
		request->next = reader->end;
	return ACTION_PASS;
}

// All that comes before the reading. Returns ACTION_NONE if the segment has bytes to read.
VERIFIED_ONCE enum action stream_admit_segment(struct __sk_buff *skb, struct side *side,
					       struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return ACTION_PASS;
	if (stream_is_tunnel(stream))
		return stream_follow_tunnel(skb, stream, reader);
	if (side->packet.payload_bytes && stream->refusal.stage != REFUSAL_MADE) {
		enum action action = stream_holds(stream, side, reader)
					     ? ACTION_SWALLOW
					     : stream_check_place(skb, side, stream, reader);

		// What follows a refused request is ahead of the reading.
		if (action != ACTION_PASS &&
		    !(stream->refusal.stage &&
		      !sequence_before(reader->start, stream->refusal.cutoff)))
			return action == ACTION_GO_ON ? ACTION_PASS : action;
	}
	if (unlikely(stream->refusal.stage))
		return stream_carry_out_refusal(skb, side, stream, reader);
	if (!side->packet.payload_bytes || sequence_before(reader->end, stream->request.next) ||
	    (reader->end == stream->request.next && stream->request.state != HTTP_BODY))
		return ACTION_PASS;
	stream_resume(skb, side, stream, reader);
	return ACTION_NONE;
}

// It is inline, since police() leaves the stack room for only one small frame above it.
static __always_inline enum action stream_from_client(struct __sk_buff *skb, struct side *side,
						      struct reader *reader)
{
	enum action action = stream_open_segment(skb, side, reader);

	if (action != ACTION_NONE)
		return action;

	struct workspace *work = array_at(&workspaces, WORKSPACE_REQUEST);
	struct stream *stream = stream_find(side->stream_key);

	if (unlikely(!stream) && side->packet.payload_bytes && stream_adopt(skb, side))
		stream = stream_find(side->stream_key);
	if (unlikely(!stream || !work))
		return stream_pass_stranger(skb, side, reader);
	if (settings.cuts_calls && !side->packet.payload_bytes) {
		action = cut_stream(skb, side, stream, reader);
		if (action != ACTION_NONE)
			return action;
	}
	if (!side->packet.payload_bytes && !stream->refusal.stage) {
		// In a capture of one direction, nothing else tells of a connection's last answer.
		if (env_is_recording())
			stream_catch_up(skb, side, stream);
		return ACTION_PASS;
	}
	// Only a client that means to sends to two CPUs at once.
	if (__sync_lock_test_and_set(&stream->lock, 1))
		return side->is_passive ? ACTION_PASS : ACTION_DROP;
	action = stream_admit_segment(skb, side, stream, reader);
	if (action == ACTION_NONE) {
#pragma nounroll
		for (int i = 0; i <= MAX_OUTSTANDING; i++) {
			if (!stream_read_head(skb, side, stream, reader, work))
				break;
			request_police(skb, work);
			if (!stream_conclude(skb, side, stream, reader, work))
				break;
		}
		action = stream_suspend(skb, side, stream, reader, work);
	}
	__sync_lock_test_and_set(&stream->lock, 0);
	if (unlikely(side->ends_stream))
		stream_forget(side->stream_key);
	return action;
}
