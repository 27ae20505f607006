// The stack may discard a segment that weir has read, for its checksum, its timestamp or a full
// queue. A client could then send other bytes in its place, which would pass unread. So until the
// server acknowledges them, bytes that were read may be sent again only as they were. Those of a
// body may differ, since nothing was made of them.
#pragma once

#include "requests/copies.h"
#include "requests/sums.h"

// The most that a trimmed segment keeps: the kernel will not make a longer one linear.
#define MAX_WIRE_BYTES 8192
// For so long, the server's acknowledgement may yet come.
#define RESEND_PATIENCE_S 2

// An aggregate is sent again in the segments that it was made of.
static __always_inline __u32 skb_wire_bytes(const struct __sk_buff *skb)
{
	__u32 bytes = skb->gso_size;

	return bytes && bytes < MAX_WIRE_BYTES ? bytes : MAX_WIRE_BYTES;
}

static __always_inline __u32 piece_digest(struct __sk_buff *skb, struct reader *reader,
					  const struct piece *piece)
{
	return (__u32)(hash_mix(sum_of_bytes(skb, reader, piece->start, piece->start + piece->bytes,
					     SUM_DIGEST)) >>
		       32);
}

// Frees those that the server has. Returns a bit for each that is free.
VERIFIED_ONCE __u32 pieces_retire(struct stream *stream)
{
	__u32 free = 0;

	if (stream && !sequence_before(stream->confirmed,
				       stream->unrecorded.start + stream->unrecorded.bytes))
		stream->unrecorded.bytes = 0;
	for (__u32 i = STREAM_PIECES; stream && i--;) {
		struct piece *piece = &stream->pieces[i];

		if (piece->bytes && sequence_before(stream->confirmed, piece->start + piece->bytes))
			continue;
		piece->bytes = 0;
		free = (__u32)opaque(free | 1U << i);
	}
	return free;
}

// Returns whether the segment's bytes before `read_end` agree with the piece, or are no part of it.
VERIFIED_ONCE int piece_allows(struct __sk_buff *skb, struct reader *reader,
			       const struct piece *piece, __u32 read_end)
{
	if (!reader || !piece || !piece->bytes)
		return true;

	__u32 end = piece->start + piece->bytes;

	if (!sequence_before(reader->start, end) || !sequence_before(piece->start, read_end))
		return true;
	return !sequence_before(piece->start, reader->start) &&
	       !sequence_before(reader->end, end) &&
	       piece_digest(skb, reader, piece) == piece->digest;
}

// For a segment that has bytes from before `read_end`, which is where the reading stands.
VERIFIED_ONCE int pieces_allow(struct __sk_buff *skb, struct stream *stream, struct reader *reader,
			       __u32 read_end)
{
	if (!stream || !reader || !sequence_before(reader->start, read_end))
		return true;
	pieces_retire(stream);
	if (sequence_before(reader->end, read_end))
		read_end = reader->end;
	if (stream->unrecorded.bytes &&
	    sequence_before(reader->start, stream->unrecorded.start + stream->unrecorded.bytes) &&
	    sequence_before(stream->unrecorded.start, read_end) &&
	    sequence_before(stream->confirmed, read_end))
		return false;
	for (int i = 0; i < STREAM_PIECES; i++)
		if (!piece_allows(skb, reader, &stream->pieces[i], read_end))
			return false;
	return true;
}

// The start of a later piece that the segment ends within, or else the segment's end.
VERIFIED_ONCE __u32 pieces_align_end(const struct stream *stream, const struct reader *reader)
{
	for (int i = 0; stream && reader && i < STREAM_PIECES; i++) {
		const struct piece *piece = &stream->pieces[i];

		if (reader->end - piece->start < piece->bytes &&
		    piece->start - reader->start - 1 < MAX_WIRE_BYTES)
			return piece->start;
	}
	return reader ? reader->end : 0;
}

// Of the first wire segment that is left to record.
static __always_inline __u32 reader_wire_start(const struct reader *reader)
{
	return reader->start + lowest_bit(reader->framed_wires) * reader->wire_bytes;
}

// Where that has been read from.
static __always_inline __u32 reader_unrecorded_start(const struct reader *reader)
{
	__u32 start = reader_wire_start(reader);

	return sequence_before(start, reader->framing_start) ? reader->framing_start : start;
}

// A fast sender can be many segments ahead of the server's socket. Heads that find no piece are
// copied, and failing that cannot be sent again at all. The lines of chunks can, and a request that
// is then hidden among them ends the connection at its answer.
static __always_inline int pieces_overflow(struct __sk_buff *skb, const struct side *side,
					   struct stream *stream, const struct reader *reader)
{
	__u32 start = reader_unrecorded_start(reader), end = reader->framing_end;

	if (stream->request.flags & MESSAGE_IN_BODY) {
		if (stream->head_end - start - 1 >= MAX_PACKET_BYTES + MAX_EARLY_BYTES)
			return 0;
		end = start + (__u32)least_of(end - start, stream->head_end - start);
	}
	if (copies_keep(skb, side, stream, start, end))
		return 0;
	if (!stream->unrecorded.bytes)
		stream->unrecorded.start = start;
	stream->unrecorded.bytes = end - stream->unrecorded.start;
	return 0;
}

// Makes it that of the first wire segment that is left to record.
VERIFIED_ONCE int piece_fill(struct __sk_buff *skb, struct piece *piece, struct reader *reader)
{
	if (!piece || !reader)
		return 0;

	__u32 start = reader_unrecorded_start(reader);
	__u32 end = reader_wire_start(reader) + reader->wire_bytes;

	reader->framed_wires &= reader->framed_wires - 1;
	piece->start = start;
	piece->bytes = (reader->framed_wires ? end : reader->framing_end) - start;
	piece->digest = piece_digest(skb, reader, piece);
	return 0;
}

// A client that has lost an answer makes room for a selective acknowledgement in what it sends
// again, which then ends within a piece. Only one that pipelines can have both outstanding.
static __always_inline bool stream_may_shorten_resends(const struct stream *stream)
{
	__u32 outstanding = stream_outstanding(stream);

	return outstanding > 1 ||
	       (outstanding && (stream->refusal.stage || message_is_in_head(&stream->request)));
}

// For a segment that has been read. Copies cost more than pieces, but fit a resend of any length.
VERIFIED_ONCE int pieces_add(struct __sk_buff *skb, const struct side *side, struct stream *stream,
			     struct reader *reader)
{
	if (!side || !stream || !reader)
		return 0;
	if (unlikely(stream_may_shorten_resends(stream)) &&
	    copies_keep(skb, side, stream, reader->framing_start, reader->framing_end))
		return 0;

	__u32 free = pieces_retire(stream);

	if (unlikely(!free) && stream_confirm_by_socket(skb, side, stream))
		free = pieces_retire(stream);
	for (int i = 0; i < STREAM_PIECES && READ_ONCE(reader->framed_wires); i++)
		if (opaque(free >> i) & 1)
			piece_fill(skb, &stream->pieces[i], reader);
	return unlikely(reader->framed_wires) ? pieces_overflow(skb, side, stream, reader) : 0;
}
