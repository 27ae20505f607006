// Changes a TCP segment that goes on: cuts the end off its data, which its sender takes for lost
// and sends again, or gives it another number.
#pragma once

#include "answers/reply.h"
#include "requests/sums.h"

// The reader has the segment. Each checksum is adjusted rather than computed, so a bad one stays
// bad, and one that a device is yet to finish stays right. Returns false if the frame is spoilt.
VERIFIED_ONCE int trim_segment(struct __sk_buff *skb, struct packet *packet, struct reader *reader,
			       __u32 kept_bytes)
{
	if (!packet || !reader || kept_bytes >= packet->payload_bytes)
		return packet && reader;

	bool is_ipv4 = packet->field[FIELD_FAMILY] == FAMILY_V4;
	__u32 check_offset = packet->transport_offset + (__u32)offsetof(struct tcphdr, check);
	__u32 bits_offset = packet->transport_offset + TCP_BITS_OFFSET - 1U;
	__u32 length_offset =
		packet->network_offset + (__u32)(is_ipv4 ? offsetof(struct iphdr, tot_len)
							 : offsetof(struct ipv6hdr, payload_len));
	__u32 frame_bytes = reader->frame_offset + kept_bytes;
	__u16 cut_sum = sum_fold(
		sum_of_bytes(skb, reader, reader->start + kept_bytes, reader->end, SUM_CHECKSUM));
	__be16 old_length = 0, old_bits = 0;
	__be16 length = bpf_htons((__u16)(frame_bytes - packet->network_offset -
					  (is_ipv4 ? 0 : sizeof(struct ipv6hdr))));

	if (bpf_skb_load_bytes(skb, length_offset, &old_length, sizeof(old_length)) ||
	    bpf_skb_load_bytes(skb, bits_offset, &old_bits, sizeof(old_bits)))
		return false;

	__be16 bits = old_bits & (__u16)~bpf_htons(TCP_BIT_FIN);

	if (bpf_skb_change_tail(skb, frame_bytes, 0) ||
	    bpf_l4_csum_replace(skb, check_offset,
				kept_bytes % 2 ? __builtin_bswap16(cut_sum) : cut_sum, 0,
				sizeof(cut_sum)) ||
	    bpf_l4_csum_replace(skb, check_offset, old_bits, bits, sizeof(bits)) ||
	    bpf_l4_csum_replace(skb, check_offset,
				bpf_htonl(packet->transport_header_bytes + packet->payload_bytes),
				bpf_htonl(packet->transport_header_bytes + kept_bytes),
				BPF_F_PSEUDO_HDR | sizeof(__be32)) ||
	    (is_ipv4 &&
	     bpf_l3_csum_replace(skb, packet->network_offset + offsetof(struct iphdr, check),
				 old_length, length, sizeof(length))) ||
	    bpf_skb_store_bytes(skb, bits_offset, &bits, sizeof(bits), 0) ||
	    bpf_skb_store_bytes(skb, length_offset, &length, sizeof(length), 0))
		return false;
	packet->payload_bytes = kept_bytes;
	packet->tcp_bits &= (__u8)~TCP_BIT_FIN;
	return true;
}

// Sets the sequence or acknowledgement number, at that offset in TCP's header. Returns false if the
// frame is spoilt.
VERIFIED_ONCE int segment_renumber(struct __sk_buff *skb, const struct packet *packet, __u32 offset,
				   __u32 number)
{
	__be32 old = 0, new = bpf_htonl(number);

	return packet &&
	       !bpf_skb_load_bytes(skb, packet->transport_offset + offset, &old, sizeof(old)) &&
	       !bpf_l4_csum_replace(skb, packet->transport_offset + offsetof(struct tcphdr, check),
				    old, new, sizeof(new)) &&
	       !bpf_skb_store_bytes(skb, packet->transport_offset + offset, &new, sizeof(new), 0);
}
