// Ends a stream whose request has been refused. An answer cannot be put in and the connection go
// on, since the client would acknowledge bytes that the server never sent. So once the client has
// all earlier answers, it gets weir's with a FIN, and the server a reset. From then on weir plays
// the server's part.
#pragma once

#include "answers/reset.h"
#include "requests/drain.h"
#include "requests/outstanding.h"
#include "requests/resends.h"

// For so long the rest of an upload is acknowledged, so that its client comes to read the answer.
#define LINGER_S 30
// Where nothing else tells, a server that has sent nothing for so long has nothing more to send.
// It counts whole seconds of the clock, so the silence may be up to one shorter.
#define SERVER_SILENCE_S 3
#define MAX_ANSWER_BYTES (sizeof(struct http_answer) + MAX_RETRY_DIGITS + BLANK_LINE_BYTES)

// For the message that the reader has stopped in. Only its bytes in this segment are held back,
// which include the end of its head.
VERIFIED_ONCE int stream_refuse(const struct side *side, struct stream *stream,
				const struct reader *reader, const struct verdict *verdict)
{
	const struct refusal *refusal =
		verdict ? row_at(&refusals, verdict->refused_counter) : NULL;

	if (!side || !stream || !reader || !refusal)
		return 0;

	const struct message *message = &reader->message;
	__u32 start = message->flags & MESSAGE_IS_HTTP2 ? stream->request.next : message->start;

	stream->refusal = (struct stream_refusal){
		.cutoff =
			sequence_before(start, stream->request.next) ? stream->request.next : start,
		.retry_after_s = verdict->retry_after_s,
		.answer = refusal->answer,
		.kind = refusal->kind,
		.stage = REFUSAL_DUE,
		.omits_body = message->flags & MESSAGE_IS_HEAD,
	};
	if ((message->flags & MESSAGE_IS_HTTP2) && refusal->kind == REFUSE_BUSY)
		stream->refusal.kind = REFUSE_REJECT;
	// Its head has been admitted, and the server will wait in vain for the rest.
	if ((message->flags & MESSAGE_IN_BODY) && stream_outstanding(stream)) {
		stream->requests--;
		if (stream_may_hold_place(stream, stream->requests))
			place_leave(side, --stream->placed_end - stream->place_base);
	}
	return 0;
}

// Lets only the bytes before `cutoff` go on. `reader` has the segment.
VERIFIED_ONCE enum action stream_pass_before(struct __sk_buff *skb, struct side *side,
					     struct reader *reader, __u32 cutoff)
{
	if (!side || !reader || !side->packet.payload_bytes ||
	    !sequence_before(cutoff, reader->end))
		return ACTION_PASS;
	if (!sequence_before(reader->start, cutoff))
		return ACTION_SWALLOW;
	return trim_segment(skb, &side->packet, reader,
			    (__u32)least_of(cutoff - reader->start, skb_wire_bytes(skb)))
		       ? ACTION_PASS
		       : ACTION_DROP;
}

// An unsure stream may have counted requests that were none, and so may a wrong guess.
static __always_inline bool http_is_answered(const struct stream *stream)
{
	return !stream_outstanding(stream) ||
	       ((stream->request.flags & (MESSAGE_IS_UNSURE | MESSAGE_IS_UNPROVEN)) &&
		stream->answer.state == HTTP_START);
}

// For a client's segment. The time for which its window is shut is no silence of the server's.
static __always_inline bool stream_note_silence(struct __sk_buff *skb, const struct side *side,
						struct stream *stream)
{
	bool is_shut = segment_shuts_window(skb, &side->packet);

	if (is_shut || stream->refusal.was_window_shut)
		stream->active_s = (__u16)side->clock.coarse_s;
	stream->refusal.was_window_shut = is_shut;
	return (__u16)(side->clock.coarse_s - stream->active_s) >= SERVER_SILENCE_S;
}

// Whether the client has every earlier answer whole. A name server may ignore a query.
VERIFIED_ONCE int stream_is_quiet(struct __sk_buff *skb, const struct side *side,
				  struct stream *stream)
{
	if (!side || !stream)
		return false;

	__u32 acknowledgement = side->packet.acknowledgement;
	bool is_silent = stream_note_silence(skb, side, stream);

	if (sequence_before(acknowledgement, stream->server_next) ||
	    (stream_may_owe_answers(stream) &&
	     (!is_silent || acknowledgement != stream->server_next)))
		return false;
	return side_is_dns(side) ? is_silent || dns_is_answered(stream, acknowledgement)
				 : http_is_answered(stream);
}

static __always_inline bool stream_lingers(const struct stream *stream, const struct side *side)
{
	return side->clock.coarse_s - stream->refusal.made_s <= LINGER_S;
}

static __always_inline bool refusal_reply(struct __sk_buff *skb, const struct side *side,
					  const struct stream_refusal *refusal,
					  struct reader *reader, bool has_answer)
{
	return refusal->kind == REFUSE_BUSY
		       ? reply_http(skb, &side->packet, reader, refusal, has_answer)
		       : reject_tc(skb, &side->packet);
}

// The frame is a reply to the client, which this sends if it `tells_client`.
static __always_inline enum action stream_end_server(struct __sk_buff *skb, const struct side *side,
						     struct stream *stream, bool tells_client)
{
	stream->refusal.is_draining = false;
	if (!env_has_interfaces())
		return tells_client ? ACTION_SEND_BACK : ACTION_DROP;
	return reset_other_end(skb, side, stream->refusal.cutoff, tells_client) ? ACTION_GO_ON
										: ACTION_DROP;
}

// Makes a client's segment the refusal, or else only the server's reset. A client that has been
// drained has nothing to send again if the refusal is lost. So its server is reset only once it has
// the refusal, and until then draws this acknowledgement afresh by sending its last bytes again.
static __always_inline enum action stream_make_refusal(struct __sk_buff *skb, struct side *side,
						       struct stream *stream, struct reader *reader)
{
	struct stream_refusal *refusal = &stream->refusal;

	if (stream->is_server_closed && refusal->kind == REFUSE_BUSY)
		refusal->kind = REFUSE_REJECT;
	refusal->stage = REFUSAL_MADE;
	refusal->made_s = side->clock.coarse_s;
	stream->server_next = side->packet.acknowledgement;
	stream_retire_requests(side, stream);
	if (!refusal_reply(skb, side, refusal, reader, true))
		return ACTION_DROP;
	if (refusal->is_draining && refusal->kind != REFUSE_DROP &&
	    (segment_is_bare(&side->packet) ||
	     !sequence_before(stream->drained, segment_end(&side->packet))))
		return ACTION_SEND_BACK;
	return stream_end_server(skb, side, stream, refusal->kind != REFUSE_DROP);
}

// The answer is sent again for as long as the client sends anything without having it.
static __always_inline enum action stream_play_server(struct __sk_buff *skb, struct side *side,
						      struct stream *stream, struct reader *reader)
{
	const struct packet *packet = &side->packet;
	struct stream_refusal *refusal = &stream->refusal;
	__u32 answered_bytes = packet->acknowledgement - stream->server_next;
	bool is_bare = segment_is_bare(packet);

	if (refusal->kind == REFUSE_DROP || answered_bytes > MAX_ANSWER_BYTES ||
	    (is_bare && !refusal->is_draining))
		return ACTION_SWALLOW;
	// It would only say the same again.
	if (is_bare && !answered_bytes && segment_shuts_window(skb, packet))
		return ACTION_SWALLOW;
	if (!stream_lingers(stream, side))
		refusal->kind = REFUSE_REJECT;
	side->ends_stream = segment_has_fin(packet) && answered_bytes;
	if (!refusal_reply(skb, side, refusal, reader, !answered_bytes))
		return ACTION_DROP;
	return refusal->is_draining && answered_bytes
		       ? stream_end_server(skb, side, stream, !is_bare)
		       : ACTION_SEND_BACK;
}

// In other streams the count of what is outstanding tells this.
static __always_inline bool segment_has_earlier_requests(const struct stream *stream,
							 const struct side *side,
							 const struct reader *reader)
{
	__u32 cutoff = stream->refusal.cutoff;

	return (stream->request.flags & (MESSAGE_IS_UNSURE | MESSAGE_IS_HTTP2)) &&
	       side->packet.payload_bytes && sequence_before(reader->start, cutoff) &&
	       sequence_before(stream->confirmed, cutoff);
}

// For a client's segment of a stream that has a refusal.
VERIFIED_ONCE enum action stream_carry_out_refusal(struct __sk_buff *skb, struct side *side,
						   struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return ACTION_DROP;
	if (side_is_dns(side))
		dns_recall_query(side, stream, reader);
	if (stream->refusal.stage == REFUSAL_MADE)
		return stream_play_server(skb, side, stream, reader);
	if (stream_is_quiet(skb, side, stream) &&
	    side->packet.acknowledgement - stream->server_next < MAX_DATAGRAM_BYTES &&
	    !segment_has_earlier_requests(stream, side, reader))
		return stream_make_refusal(skb, side, stream, reader);
	if (!stream_may_drain(stream, side))
		return stream_pass_before(skb, side, reader, stream->refusal.cutoff);

	enum action action = segment_is_bare(&side->packet)
				     ? ACTION_NONE
				     : stream_drain(skb, side, stream, reader);

	if (action != ACTION_NONE)
		return action;
	return side->packet.payload_bytes
		       ? stream_pass_before(skb, side, reader, stream->refusal.cutoff)
		       : stream_pass_drained(skb, side, stream);
}
