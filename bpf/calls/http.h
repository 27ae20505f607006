// Finds where an HTTP/1 request begins and ends, so that a pause in an upload is not taken for a
// wait for the answer. Also finds the end of a PROXY header.
#pragma once

#include "calls/payload.h"

#define MAX_HEADER_SCAN_BYTES 4096
#define HEADER_CHUNK_BYTES 32
#define MAX_BODY_BYTES (1U << 30)
#define LOWER_CASE_BITS 0x2020202020202020ULL
#define LAST_EIGHT(a, b, c, d, e, f, g, h) \
	((__u64)bpf_ntohl(WORD(a, b, c, d)) << 32 | bpf_ntohl(WORD(e, f, g, h)))

enum { PROXY2_HEADER_BYTES = 16, PROXY2_LAST_WORD_OFFSET = 12 };

struct header_reading {
	// The last sixteen bytes, the newest lowest.
	__u64 older;
	__u64 recent;
	__u32 body_bytes;
	__u16 line_start;
	__u16 header_bytes; // 0 until their end is found, or that of a first line that is not
			    // HTTP's
	bool is_http;
	bool is_in_length;
	bool is_chunked;
	__u8 chunk[HEADER_CHUNK_BYTES];
};

struct header_scan {
	struct __sk_buff *skb;
	__u32 offset;
	__u32 bytes;
	struct header_reading reading;
};

static __always_inline void http_read_first_line(struct header_reading *reading, __u8 byte,
						 __u16 bytes)
{
	// Its target is all that shows of a request line that outlasts the segment.
	if ((__u16)reading->recent == (' ' << 8 | '/'))
		reading->is_http = true;
	if (byte != '\n')
		return;
	reading->is_http = (reading->recent | 1ULL << 16) ==
			   LAST_EIGHT('T', 'P', '/', '1', '.', '1', '\r', '\n');
	if (!reading->is_http)
		reading->header_bytes = bytes;
}

static __always_inline void http_read_field(struct header_reading *reading, __u8 byte, __u16 bytes)
{
	__u64 older = reading->older | LOWER_CASE_BITS, recent = reading->recent | LOWER_CASE_BITS;
	__u16 column = bytes - reading->line_start;

	if (reading->is_in_length && byte >= '0' && byte <= '9')
		reading->body_bytes = reading->body_bytes < MAX_BODY_BYTES / 10
					      ? reading->body_bytes * 10 + (byte - '0')
					      : MAX_BODY_BYTES;
	else if (byte != ' ')
		reading->is_in_length =
			column == sizeof("content-length") && !reading->body_bytes &&
			older << 8 == LAST_EIGHT('c', 'o', 'n', 't', 'e', 'n', 't', 0) &&
			recent == LAST_EIGHT('-', 'l', 'e', 'n', 'g', 't', 'h', ':');
	if (column == sizeof("transfer-encoding") &&
	    older == LAST_EIGHT('a', 'n', 's', 'f', 'e', 'r', '-', 'e') &&
	    recent == LAST_EIGHT('n', 'c', 'o', 'd', 'i', 'n', 'g', ':'))
		reading->is_chunked = true;
	if ((__u32)reading->recent == bpf_ntohl(WORD('\r', '\n', '\r', '\n')))
		reading->header_bytes = bytes;
}

VERIFIED_ONCE int http_read_header_byte(struct header_reading *reading, __u64 index)
{
	if (!reading)
		return 0;

	__u8 byte = reading->chunk[index % HEADER_CHUNK_BYTES];
	__u16 bytes = (__u16)(index + 1);

	reading->older = reading->older << 8 | reading->recent >> 56;
	reading->recent = reading->recent << 8 | byte;
	if (reading->line_start)
		http_read_field(reading, byte, bytes);
	else
		http_read_first_line(reading, byte, bytes);
	if (byte == '\n')
		reading->line_start = bytes;
	return 0;
}

static long http_scan_step(__u32 index, struct header_scan *scan)
{
	__u64 last = scan->bytes - index - 1;

	if (last >= HEADER_CHUNK_BYTES)
		last = HEADER_CHUNK_BYTES - 1;
	barrier_var(last);
	if (index % HEADER_CHUNK_BYTES == 0 && last < HEADER_CHUNK_BYTES)
		bpf_skb_load_bytes(scan->skb, scan->offset + index, scan->reading.chunk,
				   (__u32)last + 1);
	http_read_header_byte(&scan->reading, index);
	return scan->reading.header_bytes != 0;
}

static __always_inline void http_scan(struct __sk_buff *skb, const struct packet *packet,
				      struct header_scan *scan)
{
	*scan = (struct header_scan){ .skb = skb,
				      .offset = payload_offset(packet),
				      .bytes = packet->payload_bytes };
	bpf_loop(scan->bytes < MAX_HEADER_SCAN_BYTES ? scan->bytes : MAX_HEADER_SCAN_BYTES,
		 http_scan_step, scan, 0);
}

// Returns whether the segment starts a request. If its headers end there, notes how the rest of it
// will.
VERIFIED_ONCE int http_read_head(struct __sk_buff *skb, const struct packet *packet,
				 struct call *call)
{
	struct header_scan scan;

	if (!packet || !call)
		return false;
	http_scan(skb, packet, &scan);
	if (!scan.reading.is_http || !scan.reading.header_bytes)
		return scan.reading.is_http;
	call->body_end = packet->sequence + scan.reading.header_bytes +
			 (scan.reading.is_chunked ? 1 : scan.reading.body_bytes);
	call->flags |=
		CALL_FLAG_SIZED | (scan.reading.is_chunked ? CALL_FLAG_ENDS_IN_BLANK_LINE : 0);
	return true;
}

// For a connection's first data. Returns 0 unless that starts with a PROXY header.
VERIFIED_ONCE __u32 proxy_header_bytes(struct __sk_buff *skb, const struct packet *packet)
{
	struct header_scan scan;

	if (!packet)
		return 0;

	union opening opening = payload_opening(skb, packet);

	if (opening.words[0] == WORD('\r', '\n', '\r', '\n') &&
	    opening.words[1] == WORD(0, '\r', '\n', 'Q') &&
	    opening.words[2] == WORD('U', 'I', 'T', '\n')) {
		__s64 word = payload_word_at(skb, packet, PROXY2_LAST_WORD_OFFSET);

		return word < 0 ? 0 : PROXY2_HEADER_BYTES + (__u16)word;
	}
	if (opening.words[0] != WORD('P', 'R', 'O', 'X') || opening.bytes[4] != 'Y' ||
	    opening.bytes[5] != ' ')
		return 0;
	http_scan(skb, packet, &scan);
	return scan.reading.is_http ? 0 : scan.reading.header_bytes;
}

// Every method starts with a capital, and has capitals or hyphens for its next two letters.
static __always_inline bool http_may_be_method(const union opening *opening)
{
	return (__u8)(opening->bytes[0] - 'A') <= 'Z' - 'A' &&
	       (__u8)(opening->bytes[1] - '-') <= 'Z' - '-' &&
	       (__u8)(opening->bytes[2] - '-') <= 'Z' - '-';
}

// The commonest requests have no body, so their headers need not be read.
static __always_inline bool http_is_plain_fetch(const union opening *opening)
{
	return (opening->words[0] == WORD('G', 'E', 'T', ' ') && opening->bytes[4] == '/') ||
	       (opening->words[0] == WORD('H', 'E', 'A', 'D') && opening->bytes[5] == '/');
}

static __always_inline bool http_request_is_unfinished(struct __sk_buff *skb,
						       const struct packet *packet,
						       const struct call *call)
{
	return ((call->flags & CALL_FLAG_SIZED) &&
		(__s32)(call->body_end - call->request_end) > 0) ||
	       ((call->flags & CALL_FLAG_ENDS_IN_BLANK_LINE) && !payload_ends_headers(skb, packet));
}
