// Copies of a client's bytes, in pages of a pool that all streams share. They are of segments that
// came early, which is ahead of a hole, and of heads that found no piece. An early segment goes on
// to the stack, whose selective acknowledgement spares the client from sending it again, and its
// copy is read before the hole is let fill.
#pragma once

#include "requests/streams.h"

// How far ahead of the reading an early segment may end.
#define MAX_EARLY_BYTES (COPY_SETS * COPY_PAGE_BYTES)
// So that one client has at most a quarter of the pool.
#define CLIENT_COPY_WAYS 2
// After so long a page may go to another stream, though its own still needs it.
#define COPY_PATIENCE_S 30
// No frame has such an offset, so nothing is loaded from one while the reader has a copy.
#define COPY_FRAME_OFFSET (1U << 30)

ARRAY(copies, struct copy_set, COPY_SETS);

static __always_inline __u32 page_start(__u32 position)
{
	return position - position % COPY_PAGE_BYTES;
}

// Of the bytes from `start` to `end`, those that lie in the page of the first.
static __always_inline __u32 bytes_in_page(__u32 start, __u32 end)
{
	return (__u32)least_of(end - start, COPY_PAGE_BYTES - start % COPY_PAGE_BYTES);
}

static __always_inline struct copy_set *copy_set_of(const struct side *side, __u32 position)
{
	return array_at(&copies,
			(__u32)((side->stream_key >> 32) + position / COPY_PAGE_BYTES) % COPY_SETS);
}

// That word of a bitmap whose first `count` bits are set.
VERIFIED_ONCE __u64 bitmap_below(__u32 count, __u32 word)
{
	if (count / 64 == word)
		return (1ULL << count % 64) - 1;
	return count / 64 > word ? ~0ULL : 0;
}

// Returns the way of the stream's page for that byte, or COPY_WAYS.
VERIFIED_ONCE __u32 copy_find(const struct copy_set *set, const struct side *side,
			      const struct stream *stream, __u32 position)
{
	if (!set || !side || !stream)
		return COPY_WAYS;
#pragma nounroll
	for (__u32 way = 0; way < COPY_WAYS; way++) {
		const struct copy_page *page = &set->pages[way];

		if (page->stream_key == side->stream_key && page->start == page_start(position) &&
		    page->salt == stream->copy_salt)
			return way;
	}
	return COPY_WAYS;
}

// How many bytes its page has from that one on, without a gap.
VERIFIED_ONCE __u32 copy_run_bytes(const struct copy_set *set, __u32 way, __u32 position)
{
	if (!set || way >= COPY_WAYS)
		return 0;

	const struct copy_page *page = &set->pages[index_below(way, COPY_WAYS)];
	__u32 at = position % COPY_PAGE_BYTES;

#pragma nounroll
	for (__u32 word = 0; word < COPY_PAGE_BYTES / 64; word++) {
		__u64 gaps = ~(page->present[word] | bitmap_below(at, word));

		if (gaps)
			return 64 * word + lowest_bit(gaps) - at;
	}
	return COPY_PAGE_BYTES - at;
}

VERIFIED_ONCE int copies_have(const struct side *side, const struct stream *stream, __u32 position)
{
	const struct copy_set *set = side ? copy_set_of(side, position) : NULL;

	return stream && sequence_before(position, stream->copies_end) &&
	       copy_run_bytes(set, copy_find(set, side, stream, position), position);
}

// Returns the stream that still needs the page, if one does. Pages are never given back.
static __always_inline struct stream *copy_user(const struct copy_page *page)
{
	struct stream *stream = page->stream_key ? stream_find(page->stream_key) : NULL;

	if (!stream || !stream->copy_state || stream->copy_salt != page->salt ||
	    stream->refusal.stage == REFUSAL_MADE || !sequence_before(stream->confirmed, page->end))
		return NULL;
	return stream;
}

static __always_inline __u32 side_client_hash(const struct side *side)
{
	return (__u32)hash_mix(side->packet.field[FIELD_SOURCE_HIGH] ^ settings.flow_salt);
}

// The ways of a set, as three bitmaps in one word.
enum { WAYS_FREE = 0, WAYS_STALE = COPY_WAYS, WAYS_OF_CLIENT = 2 * COPY_WAYS };

// Returns its bit among those for the first way.
VERIFIED_ONCE __u32 copy_judge(const struct copy_page *page, const struct side *side)
{
	if (!page || !side || !copy_user(page))
		return 1U << WAYS_FREE;
	if (side->clock.coarse_s - page->kept_s >= COPY_PATIENCE_S)
		return 1U << WAYS_STALE;
	return page->client_hash == side_client_hash(side) ? 1U << WAYS_OF_CLIENT : 0;
}

// For a set that is locked. Returns the way of a page that is now the stream's, or COPY_WAYS.
VERIFIED_ONCE __u32 copy_claim(struct copy_set *set, const struct side *side,
			       const struct stream *stream, __u32 position)
{
	__u32 ways = 0;

	if (!set || !side || !stream)
		return COPY_WAYS;
#pragma nounroll
	for (__u32 way = 0; way < COPY_WAYS; way++)
		ways |= copy_judge(&set->pages[way], side) << way;

	__u32 own = ways >> WAYS_OF_CLIENT;

	for (int i = 1; i < CLIENT_COPY_WAYS; i++)
		own &= own - 1;
	if (own || !(ways % (1U << WAYS_OF_CLIENT)))
		return COPY_WAYS;

	__u64 way = index_below(lowest_bit(ways), COPY_WAYS);
	struct copy_page *page = &set->pages[way];
	struct stream *user = copy_user(page);

	if (user)
		user->copy_state = COPIES_LOST;
	barrier();
	__builtin_memset(page->present, 0, sizeof(page->present));
	page->stream_key = side->stream_key;
	page->salt = stream->copy_salt;
	page->client_hash = side_client_hash(side);
	page->start = page->end = page_start(position);
	return (__u32)way;
}

// Notes that the page has those bytes.
VERIFIED_ONCE int copy_mark(struct copy_page *page, __u32 start, __u32 bytes, __u32 now_s)
{
	__u32 at = start % COPY_PAGE_BYTES;

	if (!page)
		return 0;
#pragma nounroll
	for (__u32 word = 0; word < COPY_PAGE_BYTES / 64; word++)
		page->present[word] |= bitmap_below(at + bytes, word) ^ bitmap_below(at, word);
	if (sequence_before(page->end, start + bytes))
		page->end = start + bytes;
	page->kept_s = now_s;
	return 0;
}

// Keeps some of the segment's bytes, which lie in one page. Returns false if there is no room.
VERIFIED_ONCE int copy_keep(struct __sk_buff *skb, const struct side *side,
			    const struct stream *stream, __u32 start, __u32 bytes)
{
	struct copy_set *set = side ? copy_set_of(side, start) : NULL;

	if (!set || __sync_lock_test_and_set(&set->lock, 1))
		return false;

	__u32 way = copy_find(set, side, stream, start);

	if (way >= COPY_WAYS)
		way = copy_claim(set, side, stream, start);

	__u32 offset = payload_offset(&side->packet) + (start - side->packet.sequence);
	__u8 *text = (__u8 *)set->text[index_below(way, COPY_WAYS)];
	bool is_kept = way < COPY_WAYS &&
		       !bpf_skb_load_bytes(skb, offset, text + index_below(start, COPY_PAGE_BYTES),
					   (__u32)index_below(bytes - 1, COPY_PAGE_BYTES) + 1);

	if (is_kept)
		copy_mark(&set->pages[index_below(way, COPY_WAYS)], start, bytes,
			  side->clock.coarse_s);
	__sync_lock_test_and_set(&set->lock, 0);
	return is_kept;
}

// A turn for each page of some of a segment's bytes.
struct page_turns {
	struct __sk_buff *skb;
	const struct side *side;
	const struct stream *stream;
	struct reader *reader;
	__u32 start;
	__u32 end;
};

static __always_inline __u32 turn_start(const struct page_turns *turns, __u32 number)
{
	return number ? page_start(turns->start) + number * COPY_PAGE_BYTES : turns->start;
}

// One more than there are pages, so that bpf_loop() returns it only if none of them has stopped it.
static __always_inline __u32 turn_count(const struct page_turns *turns)
{
	return (turns->end - 1 - page_start(turns->start)) / COPY_PAGE_BYTES + 2;
}

static long copy_keep_turn(__u32 number, const struct page_turns *turns)
{
	__u32 start = turn_start(turns, number);

	return (long)index_below(sequence_before(start, turns->end) &&
					 !copy_keep(turns->skb, turns->side, turns->stream, start,
						    bytes_in_page(start, turns->end)),
				 2);
}

// Keeps the segment's bytes between two sequence numbers. Returns false if there is no room.
VERIFIED_ONCE int copies_keep(struct __sk_buff *skb, const struct side *side, struct stream *stream,
			      __u32 start, __u32 end)
{
	struct page_turns turns = { skb, side, stream, NULL, start, end };

	if (!stream)
		return false;
	if (!stream->copy_state) {
		stream->copy_salt = (__u16)bpf_get_prandom_u32();
		stream->copies_end = end;
		stream->copy_state = COPIES_KEPT;
	}
	if (sequence_before(stream->copies_end, end))
		stream->copies_end = end;
	return bpf_loop(turn_count(&turns), copy_keep_turn, &turns, 0) == turn_count(&turns);
}

// Whether any of up to 64 bytes of the chunk, from that one on, differs from its copy.
VERIFIED_ONCE int copy_differs(const struct copy_set *set, __u32 way, struct reader *reader,
			       __u32 position, __u32 bytes)
{
	if (!set || !reader)
		return true;

	const __u8 *text = (const __u8 *)set->text[index_below(way, COPY_WAYS)];
	const __u64 *present = set->pages[index_below(way, COPY_WAYS)].present;
	const __u8 *sent = chunk_at(reader, position - reader->chunk_start);

#pragma nounroll
	for (__u32 i = 0; i < 64 && i < opaque(bytes); i++) {
		__u64 at = index_below(position + i, COPY_PAGE_BYTES);

		if (opaque((sent[i] ^ text[at]) * (present[at / 64] >> at % 64 & 1)))
			return true;
	}
	return false;
}

// For the segment's bytes from `start` to the end of their page.
VERIFIED_ONCE int copy_agrees(struct __sk_buff *skb, const struct side *side,
			      const struct stream *stream, struct reader *reader, __u32 start)
{
	const struct copy_set *set = side ? copy_set_of(side, start) : NULL;
	__u32 way = copy_find(set, side, stream, start);

	if (!set || !reader || way >= COPY_WAYS ||
	    !sequence_before(start, set->pages[index_below(way, COPY_WAYS)].end))
		return true;
	if (!reader_load(skb, reader, start))
		return false;

	__u32 bytes = bytes_in_page(start, reader->end);

#pragma nounroll
	for (__u32 done = 0; done < COPY_PAGE_BYTES && done < opaque(bytes); done += 64)
		if (copy_differs(set, way, reader, start + done, bytes - done))
			return false;
	return true;
}

static long copy_agrees_turn(__u32 number, const struct page_turns *turns)
{
	__u32 start = turn_start(turns, number);

	return (long)index_below(
		sequence_before(start, turns->end) &&
			!copy_agrees(turns->skb, turns->side, turns->stream, turns->reader, start),
		2);
}

// Whether the segment has the same bytes as the copies that it overlaps. The stack may take either.
VERIFIED_ONCE int copies_agree(struct __sk_buff *skb, const struct side *side,
			       const struct stream *stream, struct reader *reader)
{
	if (!stream || !reader || !stream->copy_state || reader->start == reader->end)
		return true;

	struct page_turns turns = { skb, side, stream, reader, reader->start, reader->end };

	return bpf_loop(turn_count(&turns), copy_agrees_turn, &turns, 0) == turn_count(&turns);
}

// Forgets them once the server has all of their bytes.
static __always_inline void copies_retire(struct stream *stream)
{
	if (stream->copy_state && !sequence_before(stream->confirmed, stream->copies_end))
		stream->copy_state = COPIES_NONE;
}

// Makes the reader's segment the copied bytes from that one on, as far as its page has them.
// Returns false if it has none.
VERIFIED_ONCE int copy_load(const struct side *side, const struct stream *stream,
			    struct reader *reader, __u32 position)
{
	const struct copy_set *set = side ? copy_set_of(side, position) : NULL;

	if (!set || !stream || !reader || !sequence_before(position, stream->copies_end))
		return false;

	__u32 way = copy_find(set, side, stream, position);
	__u32 bytes = copy_run_bytes(set, way, position);
	const __u64 *text = set->text[index_below(way, COPY_WAYS)];

	if (!bytes)
		return false;
#pragma nounroll
	for (__u32 word = 0; word < COPY_PAGE_BYTES / sizeof(*text); word++)
		((__u64 *)reader->chunk)[word] = READ_ONCE(text[word]);
	reader->start = position;
	reader->end = position + bytes;
	reader->frame_offset = COPY_FRAME_OFFSET;
	reader->wire_bytes = 0;
	reader->chunk_start = page_start(position);
	reader->chunk_bytes = reader->end - reader->chunk_start;
	*chunk_at(reader, reader->chunk_bytes) = '\n';
	return true;
}
