// While a refusal waits for earlier answers, weir acknowledges the bytes that it holds back. Or
// else the client could give up on those answers, or never come to read them for an upload that
// cannot end. The two ends then differ on how far the client has come, so their segments are
// renumbered.
#pragma once

#include "answers/http_reply.h"
#include "answers/trim.h"
#include "requests/dns_tcp.h"

// No client is so far behind the server, and few forgers come so near.
#define MAX_UNACKNOWLEDGED_BYTES (64U << 20)

static __always_inline bool segment_shuts_window(struct __sk_buff *skb, const struct packet *packet)
{
	__be16 window = 1;

	bpf_skb_load_bytes(skb, packet->transport_offset + offsetof(struct tcphdr, window), &window,
			   sizeof(window));
	return !window;
}

// A DNS refusal is made of the query, which must come again.
static __always_inline bool stream_may_drain(const struct stream *stream, const struct side *side)
{
	return stream->sees_server && !side_is_dns(side);
}

// How far the client has been told that the server has its bytes.
static __always_inline __u32 stream_drained(const struct stream *stream)
{
	return stream->refusal.is_draining ? stream->drained : stream->refusal.cutoff;
}

static __always_inline void segment_omit_last(struct packet *packet)
{
	if (segment_has_fin(packet))
		packet->tcp_bits &= (__u8)~TCP_BIT_FIN;
	else
		packet->payload_bytes--;
}

// Makes the segment the acknowledgement of itself, once the server has all that it will get. One
// of its two numbers must be nearly right, so that it is hard to forge.
VERIFIED_ONCE enum action stream_drain(struct __sk_buff *skb, struct side *side,
				       struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return ACTION_DROP;

	struct stream_refusal *refusal = &stream->refusal;
	// No segment marks the end of a silence, so the client is left a byte to send again.
	bool omits_last = stream_may_owe_answers(stream);
	__u32 drained = stream_drained(stream), end = segment_end(&side->packet) - omits_last;
	__u32 lag = stream->server_next - side->packet.acknowledgement;
	bool comes_next = drained - reader->start <= end - reader->start;

	if (sequence_before(stream->confirmed, refusal->cutoff) ||
	    !sequence_before(refusal->cutoff, end) ||
	    sequence_before(drained + MAX_UNACKNOWLEDGED_BYTES, end) ||
	    lag >= (comes_next ? MAX_UNACKNOWLEDGED_BYTES : MAX_DATAGRAM_BYTES))
		return ACTION_NONE;
	stream->drained = sequence_before(drained, end) ? end : drained;
	refusal->is_draining = true;
	if (omits_last)
		segment_omit_last(&side->packet);
	return reply_http(skb, &side->packet, reader, refusal, false) ? ACTION_SEND_BACK
								      : ACTION_DROP;
}

// For a segment without data, of a stream that is draining: it would be out of the server's window.
// Also for one that may yet, since a server takes no news of the client's window from a segment
// with a lower number than the one that shut it.
VERIFIED_ONCE enum action stream_pass_drained(struct __sk_buff *skb, const struct side *side,
					      const struct stream *stream)
{
	if (!side || !stream)
		return ACTION_PASS;

	__u32 sequence = side->packet.sequence, cutoff = stream->refusal.cutoff;
	// As a keep-alive is, which must draw an acknowledgement.
	bool is_old = sequence - cutoff < stream_drained(stream) - cutoff;

	if (!is_old && sequence - stream_drained(stream) >= MAX_UNACKNOWLEDGED_BYTES)
		return ACTION_PASS;
	if (!segment_is_bare(&side->packet))
		return ACTION_SWALLOW;
	return segment_renumber(skb, &side->packet, offsetof(struct tcphdr, seq), cutoff - is_old)
		       ? ACTION_PASS
		       : ACTION_DROP;
}

// A client that is being drained would ignore a segment that acknowledges far less than weir has.
static __always_inline enum action stream_pass_to_client(struct __sk_buff *skb,
							 const struct packet *packet,
							 const struct stream *stream)
{
	return likely(!stream->refusal.is_draining) ||
			       segment_renumber(skb, packet, offsetof(struct tcphdr, ack_seq),
						stream->drained)
		       ? ACTION_PASS
		       : ACTION_DROP;
}
