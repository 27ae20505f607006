// Reads what a client sends on a stream, and decides on each request whose head it completes.
#pragma once

#include "answers/cut.h"
#include "requests/guesses.h"
#include "requests/hot_keys.h"
#include "requests/police_request.h"
#include "requests/sequence.h"

// A segment that has more is cut off.
#define MAX_HEADS_IN_SEGMENT 2048

static __always_inline bool stream_is_tunnel(const struct stream *stream)
{
	return stream->request.state == HTTP_TUNNEL;
}

// Whether its count of requests may be wrong, since some answers go unread or some were none.
static __always_inline bool stream_may_miscount(const struct stream *stream,
						const struct side *side)
{
	return side->is_passive || (stream->request.flags & MESSAGE_IS_UNSURE);
}

// Readies the reader for the segment's new bytes.
static __always_inline void stream_resume(struct __sk_buff *skb, const struct side *side,
					  struct stream *stream, struct reader *reader)
{
	const struct protocol_plan *plan = protocol_at(side->protocol);

	if (!plan)
		return;

	struct message *message = &reader->message;

	reader_set_protocol(reader, side->protocol, plan, false);
	reader->wire_bytes = side_is_doubted(side) ? skb_wire_bytes(skb) : 0;
	reader->is_from_proxy = side->direction == DIRECTION_IN &&
				(side->packet.traits & TRAIT_FROM_PROXY) &&
				!stream->may_hide_client;
	reader->proxied = stream->proxied;
	reader->has_read_proxy_header = false;
	reader_settle_client(reader);
	*message = stream->request;
	if (likely(message->state == HTTP_START))
		return;
	if (side_is_dns(side)) {
		dns_resume(reader, side);
		return;
	}
	if (message->state == HTTP_LOST)
		stream_guess_start(skb, side, stream, reader);
	else if ((message->flags & (MESSAGE_IS_UNSURE | MESSAGE_IN_FIELDS)) == MESSAGE_IS_UNSURE &&
		 http_starts_request(skb, reader))
		message_restart(message, HTTP_START);
	head_restore(reader, side->stream_key);
}

// Gives the workspace the connection's packet, from which a request's is made.
static __always_inline void request_start(const struct side *side, struct workspace *work)
{
	work->packet = side->packet;
	work->clock = side->clock;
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
	struct message *message = &reader->message;
	__u64 bit = request_bit(stream->requests);
	bool is_first = !stream_outstanding(stream);

	if (stream->answer.state == HTTP_LOST) {
		stream->answer.next = side->packet.acknowledgement;
		message_restart(&stream->answer, HTTP_START);
	}
	stream->active_s = (__u16)side->clock.coarse_s;
	if (is_first)
		message->flags &= (__u16)~MESSAGE_FORGETS_HEADS;
	else if (!stream_may_miscount(stream, side) && !side_is_dns(side))
		stream->has_pipelined = true;
	// In this order, since the server's side may be reading them.
	if (unlikely(stream_outstanding(stream) >= RECENT_REQUESTS) && (stream->bodiless & bit)) {
		stream->request.flags |= MESSAGE_FORGETS_HEADS;
		message->flags |= MESSAGE_FORGETS_HEADS;
	}
	barrier();
	stream->requests++;
	barrier();
	stream->bodiless = (stream->bodiless & ~bit) | (message->flags & MESSAGE_IS_HEAD ? bit : 0);
	if (message->flags & MESSAGE_IS_CONNECT)
		stream->connect_end = stream->requests;
	http_begin_body(reader);
	// An answer that goes round weir would seem never to come.
	if (side->is_observed && stream->sees_server && is_first && !work->verdict.refused_counter)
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

	if (settings.connection_sets && !work->verdict.refused_counter && !is_http2)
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

	if (message->state == HTTP_START && !sequence_before(message->next, reader->end) &&
	    likely(!stream->copy_state))
		return false;

	enum reading reading = side_is_dns(side) ? dns_read(skb, reader) : http_read(skb, reader);

	if (unlikely(stream->copy_state) && !side_is_dns(side)) {
#pragma nounroll
		for (int i = 0; i < MAX_COPIES_READ && early_read_on(side, stream, reader); i++)
			http_read(skb, reader);
		reading = reader->reading;
	}
	if (stream->is_call_unfinished && !(message->flags & MESSAGE_IN_BODY))
		request_finish_call(side, stream);
	if (reading == READ_ALL)
		return false;
	request_start(side, work);
	if (likely(reading == READ_HEAD)) {
		stream->head_end = message->next;
		if (unlikely(stream_outstanding(stream) >= RECENT_REQUESTS) &&
		    stream_may_miscount(stream, side) && !side_is_dns(side))
			stream_lose_answers(side, stream);
		request_prepare(work, reader, READER_OF_HOOKS);
		request_inherit_probe(side, work);
		return true;
	}
	if (side->is_passive) {
		message_lose(message, reader->end);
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
		__u64 until_ns = work->clock.precise_ns + side->verdict.wait_ns;

		if (stream->held_until_ns <= work->clock.precise_ns)
			stream->held_start = side->packet.sequence;
		if (stream->held_until_ns < until_ns)
			stream->held_until_ns = until_ns;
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
	if (unlikely(stream->copy_state))
		early_finish(skb, side, stream, reader);
	if (reader->message.state == HTTP_TUNNEL)
		reader->message.next = reader->end;
	if (unlikely(message_has_partial_head(&stream->request)) && !side_is_dns(side) &&
	    !message_has_partial_head(&reader->message))
		head_forget(side->stream_key);
	if (!side_is_dns(side))
		message_hide_secrets(&reader->message);
	stream->request = reader->message;
	stream->proxied = reader->proxied;
	if (reader->has_read_proxy_header)
		side_note_proxy_header(side);
	if (reader->framed_wires) {
		stream->read_s = side->clock.coarse_s;
		pieces_add(skb, side, stream, reader);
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

// Nothing of a tunnel is read but its first byte, which must not be sent again as HTTP/2's.
static __always_inline enum action stream_follow_tunnel(struct __sk_buff *skb,
							const struct side *side,
							struct stream *stream,
							struct reader *reader)
{
	struct message *request = &stream->request;

	if (unlikely(request->flags & MESSAGE_OPENS_TUNNEL)) {
		if (sequence_before(request->start, stream->confirmed))
			request->flags &= (__u16)~MESSAGE_OPENS_TUNNEL;
		else if (!pieces_allow(skb, stream, reader, reader->end) ||
			 !copies_agree(skb, side, stream, reader))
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
		return stream_follow_tunnel(skb, side, stream, reader);
	stream_check_guess(side, stream);
	if (side->packet.payload_bytes && stream->refusal.stage != REFUSAL_MADE) {
		enum action action = stream_holds(stream, side, reader)
					     ? ACTION_SWALLOW
					     : stream_check_place(skb, side, stream, reader);
		// That is ahead of the reading, and can still become the refusal.
		bool follows_refused = stream->refusal.stage &&
				       !sequence_before(reader->start, stream->refusal.cutoff);

		if (action != ACTION_PASS && !follows_refused)
			return action == ACTION_GO_ON ? ACTION_PASS : action;
	}
	if (unlikely(stream->refusal.stage))
		return stream_carry_out_refusal(skb, side, stream, reader);
	if (!side->packet.payload_bytes || sequence_before(reader->end, stream->request.next) ||
	    (reader->end == stream->request.next && stream->request.state != HTTP_BODY))
		return ACTION_PASS;
	if (unlikely(stream->request.flags & MESSAGE_IS_UNSURE))
		stream_note_version(skb, side, stream, reader);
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

	if (unlikely(!stream) && side->packet.payload_bytes && stream_adopt(skb, side)) {
		places_leave_all(side);
		stream = stream_find(side->stream_key);
	}
	if (unlikely(!stream || !work))
		return stream_pass_stranger(skb, side, reader);
	if (settings.cuts_calls && !side->packet.payload_bytes) {
		action = cut_stream(skb, side, stream, reader);
		if (action != ACTION_NONE)
			return action;
	}
	if (!side->packet.payload_bytes && !stream->refusal.stage) {
		// In a capture of one direction, nothing else tells of a connection's last answer.
		// Nor does it of a server's segment that has gone round weir, for which later ones
		// wait.
		if (env_is_recording() ||
		    (unlikely(stream->has_pipelined) &&
		     sequence_before(stream->server_next, side->packet.acknowledgement)))
			stream_catch_up(skb, side, stream);
		return ACTION_PASS;
	}
	// Only a client that means to sends to two CPUs at once.
	if (__sync_lock_test_and_set(&stream->lock, 1))
		return side->is_passive ? ACTION_PASS : ACTION_DROP;
	action = stream_admit_segment(skb, side, stream, reader);
	if (action == ACTION_NONE) {
#pragma nounroll
		for (int i = 0; i < MAX_HEADS_IN_SEGMENT; i++) {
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
