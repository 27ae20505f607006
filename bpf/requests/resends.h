// The stack may discard a segment that weir has read, for its checksum, its timestamp or a full
// queue. A client could then send other bytes in its place, which would pass unread. So until the
// server acknowledges them, bytes that were read may be sent again only as they were. Those of a
// body may differ, since nothing was made of them.
#pragma once

#include "requests/streams.h"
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

// Frees those that the server has. Returns the index of a free one, or STREAM_PIECES.
VERIFIED_ONCE __u32 pieces_retire(struct stream *stream)
{
	__u32 free = STREAM_PIECES;

	if (stream && !sequence_before(stream->confirmed,
				       stream->unrecorded.start + stream->unrecorded.bytes))
		stream->unrecorded.bytes = 0;
	for (__u32 i = STREAM_PIECES; stream && i--;) {
		struct piece *piece = &stream->pieces[i];

		if (piece->bytes && sequence_before(stream->confirmed, piece->start + piece->bytes))
			continue;
		piece->bytes = 0;
		free = (__u32)opaque(i);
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

// A fast sender can be many segments ahead of the server's socket. Heads that find no piece cannot
// be sent again at all. The lines of chunks can, and a request that is then hidden among them ends
// the connection at its answer.
static __always_inline void pieces_note_unrecorded(struct stream *stream, __u32 start)
{
	__u32 end = message_has_partial_head(&stream->request) ? stream->request.next
							       : stream->head_end;

	if (end - start - 1 >= MAX_PACKET_BYTES)
		return;
	if (!stream->unrecorded.bytes)
		stream->unrecorded.start = start;
	stream->unrecorded.bytes = end - stream->unrecorded.start;
}

// Adds one for the first wire segment that has been read. Returns false if none was free.
VERIFIED_ONCE int pieces_add_one(struct __sk_buff *skb, struct stream *stream,
				 struct reader *reader)
{
	__u64 index = pieces_retire(stream);

	if (!stream || !reader)
		return false;

	__u32 wire = lowest_bit(reader->framed_wires);
	__u32 start = reader->start + wire * reader->wire_bytes, end = start + reader->wire_bytes;

	if (sequence_before(start, reader->framing_start))
		start = reader->framing_start;
	barrier_var(index);
	if (index >= STREAM_PIECES) {
		pieces_note_unrecorded(stream, start);
		return false;
	}

	struct piece *piece = &stream->pieces[index];

	reader->framed_wires &= reader->framed_wires - 1;
	piece->start = start;
	piece->bytes = (reader->framed_wires ? end : reader->framing_end) - start;
	piece->digest = piece_digest(skb, reader, piece);
	return true;
}

// For a segment that has been read.
VERIFIED_ONCE int pieces_add(struct __sk_buff *skb, struct stream *stream, struct reader *reader)
{
	for (int i = 0; reader && i <= STREAM_PIECES && READ_ONCE(reader->framed_wires); i++)
		if (!pieces_add_one(skb, stream, reader))
			break;
	return 0;
}
