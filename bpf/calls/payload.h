// Reads just enough of a TCP segment's data to tell requests and answers from everything else.
#pragma once

#include "calls/calls.h"

#define WORD(a, b, c, d) bpf_htonl((__u32)(a) << 24 | (b) << 16 | (c) << 8 | (d))

// The start of the data, zeroed past its end.
union opening {
	__u8 bytes[12];
	__be32 words[3];
};

static __always_inline __u32 payload_offset(const struct packet *packet)
{
	return packet->transport_offset + packet->transport_header_bytes;
}

static __always_inline union opening payload_opening(struct __sk_buff *skb,
						     const struct packet *packet)
{
	union opening opening = { 0 };
	__u64 last = (packet->payload_bytes < sizeof(opening) ? packet->payload_bytes
							      : sizeof(opening)) -
		     1;

	barrier_var(last);
	if (last < sizeof(opening))
		bpf_skb_load_bytes(skb, payload_offset(packet), &opening, (__u32)last + 1);
	return opening;
}

// Also true of fewer bytes than it takes to tell, and where a capture has left them out.
static __always_inline bool payload_ends_headers(struct __sk_buff *skb, const struct packet *packet)
{
	__u8 end[3] = { 0 };

	if (packet->payload_bytes < sizeof(end))
		return packet->payload_bytes == 2;
	bpf_skb_load_bytes(skb, payload_offset(packet) + packet->payload_bytes - sizeof(end), end,
			   sizeof(end));
	return !end[2] || (end[2] == '\n' && (end[1] == '\n' || end[0] == '\n'));
}

// A client's frame: final, of text, binary or control, masked, and as long as it says.
static __always_inline bool is_websocket_frame(const union opening *opening, __u32 bytes)
{
	enum {
		FINAL = 0x80,
		MASKED = 0x80,
		OPCODES = 0x706,
		FIRST_LONG_LENGTH = 126,
		HEADER_BYTES = 6
	};
	__u32 length = opening->bytes[1] & (MASKED - 1);

	return (opening->bytes[0] & FINAL) && (OPCODES >> (opening->bytes[0] & 0xf) & 1) &&
	       (opening->bytes[1] & MASKED) &&
	       (length < FIRST_LONG_LENGTH ? bytes == length + HEADER_BYTES : bytes > length);
}

// Closes a prepared statement, and is never answered.
static __always_inline bool is_mysql_close(const union opening *opening, __u32 bytes)
{
	enum { PACKET_BYTES = 9, COM_STMT_CLOSE = 0x19 };

	return opening->words[0] == WORD(5, 0, 0, 0) && opening->bytes[4] == COM_STMT_CLOSE &&
	       bytes == PACKET_BYTES;
}

// The four bytes at an offset of the data, the first highest, or -1 if they are not there.
VERIFIED_ONCE __s64 payload_word_at(struct __sk_buff *skb, const struct packet *packet,
				    __u32 offset)
{
	__be32 word = 0;

	if (!packet || offset + sizeof(word) > packet->payload_bytes ||
	    bpf_skb_load_bytes(skb, payload_offset(packet) + offset, &word, sizeof(word)))
		return -1;
	return bpf_ntohl(word);
}

enum request_part {
	REQUEST_NONE,
	REQUEST_SOME,	// it starts one, or goes on with one
	REQUEST_HIDDEN, // it shows that the protocol hides its calls
};
