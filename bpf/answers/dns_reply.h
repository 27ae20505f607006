// Turns a DNS query into its refusal, which is the query cut to its question.
#pragma once

#include "answers/reply.h"
#include "requests/dns.h"

// To cut a frame costs as much as the rest of an answer. So a few bytes, such as those of an EDNS
// record, are left after the end of the IP packet, where they are the link's padding.
#define MAX_PADDING_BYTES 64

// Whether it has been read, and has no more than its question and EDNS. The sender of a NOTIFY or
// an UPDATE takes a truncated answer for success, and that of a signed query for a forgery.
static __always_inline bool dns_is_plain_query(const struct dns_message *message)
{
	const __be16 *records = message->header.records;
	const __u8 *record = &message->question[index_below(message->name_bytes, 256) +
						DNS_TYPE_AND_CLASS_BYTES];

	if (!message->name_bytes ||
	    ((message->header.flags & bpf_htons(DNS_OPCODE)) | records[0] | records[1]))
		return false;
	return !records[2] || (records[2] == bpf_htons(1) && !(record[0] | record[1]) &&
			       record[2] == DNS_TYPE_OPT);
}

static __always_inline __u32 dns_answer_bytes(const struct dns_message *message)
{
	return (__u32)sizeof(message->header) + message->name_bytes + DNS_TYPE_AND_CLASS_BYTES;
}

// The header of an answer that has only the query's question. The GNU C library ignores an empty
// answer that is neither authoritative nor from a server that recurses, even a truncated one.
static __always_inline struct dns_header dns_answer_header(const struct dns_message *query,
							   __u16 outcome)
{
	__u16 flags =
		dns_flags(query) & (DNS_OPCODE | DNS_RECURSION_DESIRED | DNS_CHECKING_DISABLED);

	flags |= flags & DNS_RECURSION_DESIRED ? DNS_RECURSION_AVAILABLE : 0;
	return (struct dns_header){ .id = query->header.id,
				    .flags = bpf_htons(flags | DNS_IS_ANSWER | outcome),
				    .questions = bpf_htons(1) };
}

// In one's complement, to swap the bytes of a sum is to multiply it by 256.
static __always_inline __u64 dns_sum_question(const struct dns_message *message)
{
	const __u32 *words = (const __u32 *)message->question_words;
	__u64 bytes = message->name_bytes + DNS_TYPE_AND_CLASS_BYTES;
	__u64 whole = index_below(bytes / sizeof(__u64), 2 * DNS_NAME_WORDS);

	if (unlikely(whole >= DNS_QUESTION_WORDS))
		return 0;

	__u64 rest = message->question_words[whole] & ((1ULL << 8 * (bytes % sizeof(__u64))) - 1);
	__u64 sum = (rest >> 32) + (__u32)rest;

#pragma nounroll
	for (__u64 i = 0; i < DNS_QUESTION_WORDS - 1 && i < whole; i++) {
		sum += (__u64)words[2 * i] + words[2 * i + 1];
		// Or the two bounds become one, which older verifiers cannot follow.
		barrier_var(whole);
	}
	return opaque(sum) * bpf_ntohs(1);
}

// For a reply of `bytes` at generic XDP, which may still be marked for a device to finish its UDP
// checksum. A device sums to the end of the frame, and a receiver to the end of the datagram. So a
// word of padding can make the device write the checksum that is there already.
VERIFIED_ONCE int reply_pad_for_offload(struct xdp_md *xdp, __u32 bytes, __u64 pseudo_header,
					__u32 check)
{
	__be16 word = bpf_htons(sum_fold((pseudo_header + (__u16)~check) << 8 * (bytes % 2)));

	return bpf_xdp_adjust_tail(xdp,
				   (int)(bytes + sizeof(word)) - (int)bpf_xdp_get_buff_len(xdp)) ||
	       bpf_xdp_store_bytes(xdp, bytes, &word, sizeof(word));
}

// An unfinished checksum is the sum of the pseudo-header alone.
static __always_inline bool udp_looks_unfinished(const struct udphdr *udp, __u64 address_sum)
{
	return sum_fold(address_sum + IPPROTO_UDP + bpf_ntohs(udp->len)) == bpf_ntohs(udp->check);
}

// The question stays where it is, so the packet must have no IP options or extension headers.
static __always_inline bool reply_put_truncated(const struct frame *frame,
						const struct packet *packet, enum family family,
						const struct dns_message *query, __u64 question_sum)
{
	const __u32 ip_bytes = ip_header_bytes(family);
	const __u32 head_bytes = ip_bytes + sizeof(struct udphdr) + sizeof(struct dns_header);
	__u32 buffer[(sizeof(struct ipv6hdr) + sizeof(struct udphdr) + sizeof(struct dns_header)) /
		     sizeof(__u32)];
	bool is_unfinished = frame_awaits_checksum(
		frame, packet->transport_offset + (__u32)offsetof(struct udphdr, check));
	void *ip = frame_draft(frame, packet->network_offset, head_bytes, buffer);

	if (unlikely(!ip || packet->transport_offset != packet->network_offset + ip_bytes))
		return false;

	struct dns_header header = dns_answer_header(query, DNS_TRUNCATED);
	__u32 *words = ip + ip_bytes, bytes = sizeof(struct udphdr) + dns_answer_bytes(query);
	__u32 ports = (__u32)(packet->field[FIELD_DESTINATION_PORT] << 16 |
			      packet->field[FIELD_SOURCE_PORT]);
	__u32 id_and_flags = (__u32)bpf_ntohs(header.id) << 16 | bpf_ntohs(header.flags);
	__u32 counts = (__u32)bpf_ntohs(header.questions) << 16;
	__u64 pseudo_header = sum_of_addresses(packet, family) + IPPROTO_UDP + bytes;
	__u16 check = is_unfinished ? sum_fold(pseudo_header)
				    : (__u16)~sum_fold(pseudo_header + bytes + ports +
						       id_and_flags + counts + question_sum);
	bool may_be_offloaded =
		frame->hook == HOOK_XDP &&
		udp_looks_unfinished((const void *)words, sum_of_addresses(packet, family));

	reply_put_ip(ip, packet, family, IPPROTO_UDP, bytes);
	words[0] = bpf_htonl(ports);
	words[1] = bpf_htonl(bytes << 16 | (check ? check : 0xffff));
	words[2] = bpf_htonl(id_and_flags);
	words[3] = bpf_htonl(counts);
	words[4] = 0;
	if (unlikely(may_be_offloaded))
		reply_pad_for_offload(frame->context, packet->transport_offset + bytes,
				      pseudo_header, check);
	return !frame_finish(frame, packet->network_offset, head_bytes, buffer);
}

// Returns 0 on success. At tc it also makes one datagram of an aggregate.
static __always_inline long dns_cut_frame(const struct frame *frame, const struct packet *packet,
					  long bytes)
{
	if (frame->hook == HOOK_TC)
		return frame_resize(frame, packet, bytes, false);
	return unlikely(packet->network_offset + packet->bytes - bytes > MAX_PADDING_BYTES) &&
	       bpf_xdp_adjust_tail(frame->context,
				   (int)bytes - (int)bpf_xdp_get_buff_len(frame->context));
}

static __always_inline bool reply_truncated_in_frame(const struct frame *frame,
						     const struct packet *packet,
						     const struct dns_message *query)
{
	__u64 sum = dns_sum_question(query);
	long bytes =
		packet->transport_offset + (long)sizeof(struct udphdr) + dns_answer_bytes(query);

	if (dns_cut_frame(frame, packet, bytes))
		return false;
	return (packet->field[FIELD_FAMILY] == FAMILY_V4
			? reply_put_truncated(frame, packet, FAMILY_V4, query, sum)
			: reply_put_truncated(frame, packet, FAMILY_V6, query, sum)) &&
	       !reply_turn_link(frame, packet);
}

// A function of its own keeps the draft's stack apart from the limits'.
VERIFIED_ONCE int reply_truncated_at_tc(struct __sk_buff *skb, const struct packet *packet,
					const struct dns_message *query)
{
	struct frame frame = { .context = skb, .hook = HOOK_TC };

	return packet && query && reply_truncated_in_frame(&frame, packet, query);
}

// For a datagram whose question has been read. Returns whether the frame is now the reply.
static __always_inline bool reply_truncated(const struct frame *frame, const struct packet *packet,
					    const struct dns_message *query)
{
	return frame->hook == HOOK_XDP ? reply_truncated_in_frame(frame, packet, query)
				       : reply_truncated_at_tc(frame->context, packet, query);
}

// Makes the frame end with REFUSED for the reader's query, as TCP carries it, from `offset` on.
// Returns its length, or -1.
static __always_inline int reply_put_refused(struct __sk_buff *skb, struct reader *reader,
					     __u32 offset)
{
	struct dns_message *message = &reader->request.dns;
	__u64 last = sizeof(message->length) + dns_answer_bytes(message) - 1;

	message->header = dns_answer_header(message, DNS_REFUSED);
	message->length = bpf_htons((__u16)dns_answer_bytes(message));
	if (bpf_skb_change_tail(skb, offset + (__u32)last + 1, 0))
		return -1;
	barrier_var(last);
	if (last >= sizeof(message->length) + DNS_MAX_HEAD_BYTES ||
	    bpf_skb_store_bytes(skb, offset, &message->length, (__u32)last + 1,
				BPF_F_RECOMPUTE_CSUM))
		return -1;
	return (int)last + 1;
}
