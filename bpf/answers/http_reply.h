// Turns a client's segment into one from its server: an answer that ends the connection, or a
// bare acknowledgement after that.
#pragma once

#include "answers/dns_reply.h"
#include "requests/sums.h"

enum {
	TCP_OPTION_END = 0,
	TCP_OPTION_NOP = 1,
	TCP_OPTION_TIMESTAMPS = 8,
	TIMESTAMPS_BYTES = 10,
	MAX_TCP_OPTION_BYTES = 40,
	TIMESTAMP_WORDS = 3,
	TCP_HEADER_WORDS = 5,
	MAX_RETRY_DIGITS = 10,
	BLANK_LINE_BYTES = 4, // with the end of the line before it
};

PLAN_TABLE(http_answers, struct http_answer);

static __always_inline bool segment_has_fin(const struct packet *packet)
{
	return packet->tcp_bits & TCP_BIT_FIN;
}

// Whether it takes up no sequence number, and so is never sent again.
static __always_inline bool segment_is_bare(const struct packet *packet)
{
	return !packet->payload_bytes && !segment_has_fin(packet);
}

static __always_inline __u32 segment_end(const struct packet *packet)
{
	return packet->sequence + packet->payload_bytes + segment_has_fin(packet);
}

// Returns the place of the segment's timestamps among its options, or -1. It leaves the options in
// the chunk.
VERIFIED_ONCE int reply_find_timestamps(struct __sk_buff *skb, const struct packet *packet,
					struct reader *reader)
{
	if (!packet || !reader)
		return -1;

	__u64 last = packet->transport_header_bytes - sizeof(struct tcphdr) - 1, at = 0;

	reader->chunk_bytes = 0;
	barrier_var(last);
	if (last >= MAX_TCP_OPTION_BYTES ||
	    bpf_skb_load_bytes(skb, packet->transport_offset + sizeof(struct tcphdr), reader->chunk,
			       (__u32)last + 1))
		return -1;
	for (int i = 0; i < MAX_TCP_OPTION_BYTES && at + TIMESTAMPS_BYTES - 1 <= opaque(last);
	     i++) {
		const __u8 *option = chunk_at(reader, at);

		if (option[0] == TCP_OPTION_TIMESTAMPS)
			return (int)at;
		if (option[0] == TCP_OPTION_END)
			break;
		at = opaque(at + (option[0] == TCP_OPTION_NOP ? 1 : option[1]));
	}
	return -1;
}

// Writes the value of any Retry-After and the blank line, so that they end at the chunk's
// MAX_RETRY_DIGITS + BLANK_LINE_BYTES. Returns where they start.
VERIFIED_ONCE __u32 reply_draft_head_end(struct reader *reader, __u32 retry_after_s)
{
	__u32 start = MAX_RETRY_DIGITS;

	if (!reader)
		return start;
	reader->chunk[start] = reader->chunk[start + 2] = '\r';
	reader->chunk[start + 1] = reader->chunk[start + 3] = '\n';
	for (; start && retry_after_s; retry_after_s = (__u32)opaque(retry_after_s / 10))
		reader->chunk[--start] = (__u8)('0' + retry_after_s % 10);
	return start;
}

// `most_bytes` is a constant. Returns 0 on success.
static __always_inline long reply_store_text(struct __sk_buff *skb, __u32 offset, const void *text,
					     __u64 bytes, __u64 most_bytes)
{
	__u64 last = bytes - 1;

	barrier_var(last);
	if (last >= most_bytes)
		return bytes != 0;
	return bpf_skb_store_bytes(skb, offset, text, (__u32)last + 1, BPF_F_RECOMPUTE_CSUM);
}

// Makes the frame end with the answer, if there is one, from `offset` on. Returns its length, or
// -1.
VERIFIED_ONCE int reply_put_answer(struct __sk_buff *skb, struct reader *reader,
				   const struct stream_refusal *refusal, __u32 offset,
				   bool has_answer)
{
	const struct http_answer *answer =
		refusal && has_answer ? row_at(&http_answers, refusal->answer - 1U) : NULL;

	if (settings.has_dns && reader && refusal && has_answer && !refusal->answer)
		return reply_put_refused(skb, reader, offset);
	if (!answer || !reader)
		return has_answer || bpf_skb_change_tail(skb, offset, 0) ? -1 : 0;

	__u32 start =
		reply_draft_head_end(reader, answer->has_retry_after ? refusal->retry_after_s : 0);
	__u32 end_bytes = MAX_RETRY_DIGITS + BLANK_LINE_BYTES - start;
	__u32 body_bytes = refusal->omits_body ? 0 : answer->body_bytes;
	__u32 body_offset = offset + answer->head_bytes + end_bytes;

	if (bpf_skb_change_tail(skb, body_offset + body_bytes, 0) ||
	    reply_store_text(skb, offset, answer->head, answer->head_bytes, ANSWER_HEAD_BYTES) ||
	    reply_store_text(skb, offset + answer->head_bytes, chunk_at(reader, start), end_bytes,
			     MAX_RETRY_DIGITS + BLANK_LINE_BYTES) ||
	    reply_store_text(skb, body_offset, answer->body, body_bytes, MAX_FALLBACK_BYTES))
		return -1;
	return (int)(body_offset + body_bytes - offset);
}

// The reader's segment is the data that is in the frame. The urgent pointer, which means nothing
// without its flag, makes the segment valid, for the reason at reply_put_tcp().
VERIFIED_ONCE int reply_put_headers(struct __sk_buff *skb, const struct packet *packet,
				    struct reader *reader, __u32 tcp_bytes)
{
	if (!packet || !reader)
		return false;

	enum family family = packet->field[FIELD_FAMILY] == FAMILY_V4 ? FAMILY_V4 : FAMILY_V6;
	__u32 *words = reader->reply_words, bytes = tcp_bytes + (reader->end - reader->start);
	__u32 ip[sizeof(struct ipv6hdr) / sizeof(__u32)] = { 0 };
	__u64 pseudo_header = sum_fold(sum_of_addresses(packet, family) + bytes + IPPROTO_TCP);
	__u64 sum = 2 * pseudo_header + bpf_ntohs(sum_fold(reader->sum));

	words[TCP_HEADER_WORDS - 1] = 0;
#pragma unroll
	for (int i = 0; i < TCP_HEADER_WORDS + TIMESTAMP_WORDS; i++)
		sum += bpf_ntohl(words[i]);
	words[TCP_HEADER_WORDS - 1] = bpf_htonl((__u32)pseudo_header << 16 | (__u16)~sum_fold(sum));
	reply_put_ip(ip, packet, family, IPPROTO_TCP, bytes);
	return !reply_store_text(skb, packet->network_offset, ip, ip_header_bytes(family),
				 sizeof(ip)) &&
	       !reply_store_text(skb, packet->network_offset + ip_header_bytes(family), words,
				 tcp_bytes, sizeof(reader->reply_words));
}

// Leaves all of TCP's header but its checksum in the reader, and returns its length. The window is
// wide open, since a client may not read until it has sent a whole upload.
VERIFIED_ONCE __u32 reply_draft_tcp(struct __sk_buff *skb, const struct packet *packet,
				    struct reader *reader, bool has_answer)
{
	if (!packet || !reader)
		return 0;

	__u32 *words = reader->reply_words;
	int place = reply_find_timestamps(skb, packet, reader);
	__u32 word_count = TCP_HEADER_WORDS + (place < 0 ? 0 : TIMESTAMP_WORDS);
	__u32 bits = TCP_BIT_ACK | (has_answer ? TCP_BIT_PSH | TCP_BIT_FIN : 0);

	words[0] = bpf_htonl((__u32)(packet->field[FIELD_DESTINATION_PORT] << 16 |
				     packet->field[FIELD_SOURCE_PORT]));
	words[1] = bpf_htonl(packet->acknowledgement);
	words[2] = bpf_htonl(segment_end(packet));
	words[3] = bpf_htonl(word_count << 28 | bits << 16 | 0xffff);
	words[5] = words[6] = words[7] = 0;
	if (place >= 0) {
		const __u32 *stamps = (const __u32 *)(chunk_at(reader, (__u32)place) + 2);

		words[5] = bpf_htonl(TCP_OPTION_NOP << 24 | TCP_OPTION_NOP << 16 |
				     TCP_OPTION_TIMESTAMPS << 8 | TIMESTAMPS_BYTES);
		words[6] = stamps[1];
		words[7] = stamps[0];
	}
	return word_count * sizeof(*words);
}

// The reply starts where the segment says that the server's bytes end. Returns whether the frame is
// now the reply.
VERIFIED_ONCE int reply_http(struct __sk_buff *skb, const struct packet *packet,
			     struct reader *reader, const struct stream_refusal *refusal,
			     bool has_answer)
{
	if (!packet || !reader)
		return false;

	struct frame frame = { .context = skb, .hook = HOOK_TC };
	__u32 tcp_bytes = reply_draft_tcp(skb, packet, reader, has_answer);
	__u32 offset =
		packet->network_offset + tcp_bytes +
		ip_header_bytes(packet->field[FIELD_FAMILY] == FAMILY_V4 ? FAMILY_V4 : FAMILY_V6);
	int bytes = reply_put_answer(skb, reader, refusal, offset, has_answer);

	if (bytes < 0)
		return false;
	reader_set_segment(reader, 0, (__u32)bytes, offset);
	sum_of_bytes(skb, reader, 0, (__u32)bytes, SUM_CHECKSUM);
	return reply_put_headers(skb, packet, reader, tcp_bytes) &&
	       !reply_turn_link(&frame, packet);
}
