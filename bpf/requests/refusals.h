// Ends a stream whose request has been refused. An answer cannot be put in and the connection go
// on, since the client would acknowledge bytes that the server never sent. So once the client has
// all earlier answers, it gets weir's with a FIN, and the server a reset. From then on weir plays
// the server's part.
#pragma once

#include "answers/http_reply.h"
#include "answers/reset.h"
#include "answers/trim.h"
#include "requests/dns_tcp.h"
#include "requests/outstanding.h"
#include "requests/resends.h"

// No client is so far behind the server, and few forgers come so near.
#define MAX_UNACKNOWLEDGED_BYTES (64U << 20)
// For so long the rest of an upload is acknowledged, so that its client comes to read the answer.
#define LINGER_S 30
#define MAX_ANSWER_BYTES (sizeof(struct http_answer) + MAX_RETRY_DIGITS + BLANK_LINE_BYTES)

// For the message that the reader has stopped in. Only its bytes in this segment are held back,
// which include the end of its head.
VERIFIED_ONCE int stream_refuse(const struct side *side, struct stream *stream,
				const struct reader *reader, const struct verdict *verdict)
{
	const struct refusal *refusal =
		verdict ? array_at(&refusals, verdict->refused_counter) : NULL;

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
		place_leave(side, stream->requests);
		__sync_fetch_and_and(&stream->placed, ~request_bit(stream->requests));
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

// Whether the client has every earlier answer whole. An unsure stream may have counted requests
// that were none.
static __always_inline bool stream_is_quiet(const struct stream *stream,
					    const struct packet *packet)
{
	bool is_between_answers = stream->answer.state == HTTP_START;

	return (!stream_outstanding(stream) ||
		((stream->request.flags & MESSAGE_IS_UNSURE) && is_between_answers)) &&
	       !sequence_before(packet->acknowledgement, stream->server_next);
}

// Makes a client's segment the refusal, or else only the server's reset.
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
	if (!(refusal->kind == REFUSE_BUSY ? reply_http(skb, &side->packet, reader, refusal, true)
					   : reject_tc(skb, &side->packet)))
		return ACTION_DROP;
	if (!env_has_interfaces())
		return refusal->kind == REFUSE_DROP ? ACTION_DROP : ACTION_SEND_BACK;
	return reset_other_end(skb, side, refusal->cutoff, refusal->kind != REFUSE_DROP)
		       ? ACTION_GO_ON
		       : ACTION_DROP;
}

// The answer is sent again for as long as the client sends anything without having it.
static __always_inline enum action stream_play_server(struct __sk_buff *skb, struct side *side,
						      struct stream *stream, struct reader *reader)
{
	const struct packet *packet = &side->packet;
	const struct stream_refusal *refusal = &stream->refusal;
	__u32 answered_bytes = packet->acknowledgement - stream->server_next;
	bool is_fin = packet->tcp_bits & TCP_BIT_FIN;

	if (refusal->kind == REFUSE_DROP || answered_bytes > MAX_ANSWER_BYTES ||
	    (!packet->payload_bytes && !is_fin))
		return ACTION_SWALLOW;
	if (refusal->kind != REFUSE_BUSY || side->clock.coarse_s - refusal->made_s > LINGER_S)
		return reject_tc(skb, packet) ? ACTION_SEND_BACK : ACTION_DROP;
	side->ends_stream = is_fin && answered_bytes;
	return reply_http(skb, packet, reader, refusal, !answered_bytes) ? ACTION_SEND_BACK
									 : ACTION_DROP;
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

// Whether the segment's sender has no room for more of the earlier answers, while the server has
// all that it will get. Such a client may not read until it has written the refused request.
static __always_inline bool stream_is_jammed(struct __sk_buff *skb, const struct side *side,
					     const struct stream *stream)
{
	const struct packet *packet = &side->packet;
	__be16 window = 1;

	bpf_skb_load_bytes(skb, packet->transport_offset + offsetof(struct tcphdr, window), &window,
			   sizeof(window));
	return !window && stream->refusal.kind == REFUSE_BUSY && !side_is_dns(side) &&
	       !sequence_before(stream->confirmed, stream->refusal.cutoff) &&
	       stream->server_next - packet->acknowledgement < MAX_DATAGRAM_BYTES;
}

// How far the client has been told that the server has its bytes.
static __always_inline __u32 stream_drained(const struct stream *stream)
{
	return stream->refusal.is_draining ? stream->drained : stream->refusal.cutoff;
}

// Makes the segment the acknowledgement of itself, if its stream is jammed. If it may be the last,
// that leaves out a byte, so that the client has something to send again should the refusal be
// lost. It does so only once, since the byte may be all that the congestion window has room for.
VERIFIED_ONCE enum action stream_drain(struct __sk_buff *skb, struct side *side,
				       struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return ACTION_DROP;

	struct stream_refusal *refusal = &stream->refusal;
	__u32 drained = stream_drained(stream), end = reader->end;

	if (!sequence_before(refusal->cutoff, end) ||
	    sequence_before(drained + MAX_UNACKNOWLEDGED_BYTES, end) ||
	    !stream_is_jammed(skb, side, stream))
		return ACTION_NONE;
	if ((side->packet.tcp_bits & TCP_BIT_PSH) && sequence_before(drained, end - 1)) {
		side->packet.payload_bytes--;
		end--;
	}
	stream->drained = sequence_before(drained, end) ? end : drained;
	refusal->is_draining = true;
	side->packet.tcp_bits &= (__u8)~TCP_BIT_FIN;
	return reply_http(skb, &side->packet, reader, refusal, false) ? ACTION_SEND_BACK
								      : ACTION_DROP;
}

// For a segment without data, of a stream that is draining: it would be out of the server's window.
// Also for one that is about to, since a server takes no news of the client's window from a segment
// with a lower number than the one that shut it.
VERIFIED_ONCE enum action stream_pass_drained(struct __sk_buff *skb, const struct side *side,
					      const struct stream *stream)
{
	if (!side || !stream ||
	    side->packet.sequence - stream_drained(stream) >= MAX_UNACKNOWLEDGED_BYTES)
		return ACTION_PASS;
	if (side->packet.payload_bytes || (side->packet.tcp_bits & TCP_BIT_FIN))
		return ACTION_SWALLOW;
	return segment_renumber(skb, &side->packet, offsetof(struct tcphdr, seq),
				stream->refusal.cutoff)
		       ? ACTION_PASS
		       : ACTION_DROP;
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
	if ((side_is_dns(side) ? dns_is_quiet(stream, side)
			       : stream_is_quiet(stream, &side->packet)) &&
	    side->packet.acknowledgement - stream->server_next < MAX_DATAGRAM_BYTES &&
	    !segment_has_earlier_requests(stream, side, reader))
		return stream_make_refusal(skb, side, stream, reader);
	if (!side->packet.payload_bytes)
		return stream->refusal.is_draining || stream_is_jammed(skb, side, stream)
			       ? stream_pass_drained(skb, side, stream)
			       : ACTION_PASS;

	enum action action = stream_drain(skb, side, stream, reader);

	return action == ACTION_NONE ? stream_pass_before(skb, side, reader, stream->refusal.cutoff)
				     : action;
}
