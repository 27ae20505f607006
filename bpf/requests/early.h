// A client's segments that are ahead of a hole. The stack hands them to the server the moment that
// the hole is filled, so none may have the start of a request line's version. Then every request
// has a byte that comes in order, and that a refusal can hold back.
#pragma once

#include "requests/dns_tcp.h"
#include "requests/resends.h"

// A page may be read in more than one part.
#define MAX_COPIES_READ (COPY_SETS + COPY_SETS / 4)

// Whether a version starts at any of the chunk's eight bytes from that one on. No server takes one
// that is quoted, as in an access log.
VERIFIED_ONCE int word_starts_version(struct reader *reader, __u32 at)
{
	enum { VERSION_BYTES = sizeof("HTTP/1.1") - 1 };

#pragma nounroll
	for (__u32 i = 0; reader && i < sizeof(__u64); i++) {
		__u8 next =
			*chunk_at(reader, least_of(at + i + VERSION_BYTES, reader->chunk_bytes));

		if (chunk_starts_version(reader, at + i) && next != '"' && next != '\\')
			return true;
	}
	return false;
}

// A turn for each word of the segment. Only half of a chunk is searched, so that it has what
// follows.
static long version_turn(__u32 number, const struct turns *turns)
{
	const __u64 ones = 0x0101010101010101ULL;
	struct reader *reader = turns->reader;
	__u32 offset = number * (__u32)sizeof(__u64), at = offset % (CHUNK_BYTES / 2);

	if (offset >= reader->end - reader->start)
		return 0;
	if (!at && !reader_load(turns->skb, reader, reader->start + offset))
		return 1;

	__u64 others = chunk_word_at(reader, at) ^ 'H' * ones;

	return (long)index_below(
		((others - ones) & ~others & 0x80 * ones) && word_starts_version(reader, at), 2);
}

VERIFIED_ONCE int segment_may_have_version(struct __sk_buff *skb, struct reader *reader)
{
	struct turns turns = { skb, reader };

	if (!reader)
		return true;

	// The last is past the end, and is reached only if none has stopped the loop.
	__u32 count = (reader->end - reader->start) / sizeof(__u64) + 2;

	return bpf_loop(count, version_turn, &turns, 0) != count;
}

// For a segment that the reading cannot go on with. Returns whether it has been kept, and so may
// pass. What it must acknowledge makes it as hard to forge as one that comes next.
static __always_inline bool early_keep(struct __sk_buff *skb, const struct side *side,
				       struct stream *stream, struct reader *reader)
{
	const struct message *request = &stream->request;

	if (side_is_dns(side) || (request->flags & MESSAGE_IS_HTTP2) || stream->refusal.stage ||
	    (request->state == HTTP_BODY && request->body_bytes) ||
	    reader->end - request->next > MAX_EARLY_BYTES ||
	    stream->server_next - side->packet.acknowledgement > MAX_DATAGRAM_BYTES)
		return false;
	return !segment_may_have_version(skb, reader) &&
	       copies_keep(skb, side, stream, reader->start, reader->end);
}

// If the reader has read all of its segment, gives it the copy that comes next, or that has the end
// of its body. Returns whether it has.
VERIFIED_ONCE int early_read_on(const struct side *side, const struct stream *stream,
				struct reader *reader)
{
	if (!side || !stream || !reader || reader->reading != READ_ALL)
		return false;

	const struct message *message = &reader->message;
	bool is_in_body = message->state == HTTP_BODY;

	if (is_in_body ? message->body_bytes : message->state < HTTP_START)
		return false;
	return copy_load(side, stream, reader, message->next) ||
	       (is_in_body && copy_load(side, stream, reader, message->next - 1));
}

// For a reader that may have been in copies. Gives it the segment back. If it has stopped at a byte
// that the stack already has, only the hole can keep that from the server, so the stream ends
// there.
VERIFIED_ONCE int early_finish(struct __sk_buff *skb, const struct side *side,
			       struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return 0;

	struct stream_refusal *refusal = &stream->refusal;

	reader->start = side->packet.sequence;
	reader->end = reader->start + side->packet.payload_bytes;
	reader->frame_offset = payload_offset(&side->packet);
	reader->wire_bytes = side_is_doubted(side) ? skb_wire_bytes(skb) : 0;
	reader->chunk_bytes = 0;
	if (side->is_passive || reader->message.state == HTTP_TUNNEL ||
	    reader->message.state == HTTP_LOST ||
	    (stream->copy_state != COPIES_LOST &&
	     !copies_have(side, stream, refusal->stage ? refusal->cutoff : reader->message.next)))
		return 0;
	if (!refusal->stage)
		*refusal = (struct stream_refusal){ .kind = REFUSE_REJECT, .stage = REFUSAL_DUE };
	refusal->cutoff = stream->request.next;
	return stream_retire_requests(side, stream);
}
