// The request in hand, and the bytes that it is read from.
#pragma once

#include "core/maps.h"
#include "weir/hot_keys.h"
#include "weir/question.h"
#include "weir/streams.h"

enum { CHUNK_BYTES = 2048, CHUNK_SLACK_BYTES = 256 };

// What has made the reading stop.
enum reading {
	READ_ON,
	READ_ALL, // that the segment has
	READ_HEAD,
	READ_ANSWER, // to its end
	READ_MALFORMED,
	READ_OVERSIZED,
	READ_NO_SERVICE, // only of a question, whose service has no HTTP
};

struct address_reading {
	struct client_address head; // the groups before any `::`
	__u64 tail_high;
	__u64 tail_low;
	__u32 hex;
	__u32 decimal;
	__u32 digits;
	__u32 ipv4;
	__u32 dots;
	__u32 groups;
	bool has_gap;
	bool follows_colon;
	bool is_bad;
};

// It is in a map for the reasons that a workspace is.
struct reader {
	struct request_head request;
	struct message message;
	struct client_address proxied;
	__u64 header_filter;
	__u32 protocol; // the number of the service's plan
	__u32 reading;
	bool is_of_answers;
	bool is_from_proxy; // the connection is, and so any PROXY header is believed
	bool reads_query;
	bool may_name_client;
	bool has_read_proxy_header;

	// The segment, in sequence numbers.
	__u32 start;
	__u32 end;
	__u32 frame_offset; // of its start
	// The bytes of it that have been read and are no body, and a bit for each wire segment that
	// has some.
	__u32 framing_start;
	__u32 framing_end;
	__u32 wire_bytes;
	__u64 framed_wires;

	__u32 chunk_start;
	__u32 chunk_bytes;
	__u32 at;	  // in the chunk
	bool is_fragment; // of a datagram
	// A line feed follows its last byte, so that a scan need not test for the end.
	__u8 chunk[CHUNK_BYTES + CHUNK_SLACK_BYTES] __attribute__((aligned(8)));

	struct key_pace key_pace;

	// For want of room on the stack.
	struct inquiry inquiry;
	struct address_reading address;
	struct packet peer;
	__u32 pattern_sets[ROUTE_DIMENSIONS + 1];
	__u64 sum;
	__u64 sum_key;
	__u32 reply_words[8];
	struct question question;
};

// The hooks of tc share theirs, as they do their sides.
enum { READER_OF_HOOKS, READER_OF_XDP, READER_OF_USERSPACE, READER_COUNT };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, READER_COUNT);
	__type(key, __u32);
	__type(value, struct reader);
} readers SEC(".maps");

PLAN_TABLE(protocol_plans, struct protocol_plan);

static __always_inline const struct protocol_plan *protocol_at(__u32 number)
{
	return row_at(&protocol_plans, number - 1);
}

static __always_inline bool sequence_before(__u32 a, __u32 b)
{
	return (__s32)(a - b) < 0;
}

// Of a word that is not 0.
static __always_inline __u32 lowest_bit(__u64 word)
{
	__u64 below = (word & -word) - 1;

#if __clang_major__ == 18
	// It would take all this for an instruction that BPF lacks, and crash.
	barrier_var(below);
#endif
	below -= below >> 1 & 0x5555555555555555ULL;
	below = (below & 0x3333333333333333ULL) + (below >> 2 & 0x3333333333333333ULL);
	return (__u32)(((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >>
		       56);
}

// An index that the verifier can tell is below `count`, which is a power of two.
static __always_inline __u64 index_below(__u64 index, __u64 count)
{
	barrier_var(index);
	return index % count;
}

static __always_inline __u8 *chunk_at(struct reader *reader, __u64 at)
{
	// The line feed after a whole chunk is at CHUNK_BYTES.
	barrier_var(at);
	if (at > CHUNK_BYTES)
		at = CHUNK_BYTES;
	barrier_var(at);
	return &reader->chunk[at];
}

static __always_inline __u64 chunk_word_at(struct reader *reader, __u64 at)
{
	return *(const __u64 *)chunk_at(reader, at);
}

static __always_inline __u32 reader_position(const struct reader *reader)
{
	return reader->chunk_start + reader->at;
}

static __always_inline void reader_set_segment(struct reader *reader, __u32 start, __u32 bytes,
					       __u32 frame_offset)
{
	reader->start = start;
	reader->end = start + bytes;
	reader->frame_offset = frame_offset;
	reader->chunk_bytes = 0;
	reader->framed_wires = 0;
}

// Makes the chunk the segment's bytes from `start` on, or as many as fit. Returns false if the
// frame lacks them.
static __always_inline bool reader_load(struct __sk_buff *skb, struct reader *reader, __u32 start)
{
	__u64 last = least_of(reader->end - start, CHUNK_BYTES) - 1;

	reader->chunk_bytes = 0;
	barrier_var(last);
	if (last >= CHUNK_BYTES ||
	    bpf_skb_load_bytes(skb, reader->frame_offset + (start - reader->start), reader->chunk,
			       (__u32)last + 1))
		return false;
	reader->chunk[last + 1] = '\n';
	reader->chunk_start = start;
	reader->chunk_bytes = (__u32)last + 1;
	return true;
}

static __always_inline void request_clear(struct request_head *request)
{
	__builtin_memset(request, 0, offsetof(struct request_head, segment));
}

static __always_inline struct request_value *request_value(struct request_head *request,
							   __u64 number)
{
	return &request->value[index_below(number, VALUE_COUNT)];
}

// Servers differ on which of two values they take, so a request that has two has none.
static __always_inline void request_set_value(struct request_head *request, __u32 number,
					      struct request_value value)
{
	struct request_value *place = request_value(request, number);
	__u32 bit = 1U << number % VALUE_COUNT;

	if ((request->present & bit) && place->hash != value.hash)
		request->ambiguous |= bit;
	request->present |= bit;
	*place = value;
}

static __always_inline bool request_has_value(const struct request_head *request, __u32 number)
{
	return (request->present & ~request->ambiguous) >> number % VALUE_COUNT & 1;
}
