// Turns a frame into a reply to its sender: a TCP segment, or an ICMP error. Checksums are
// computed afresh, since those of a packet from this host or a veth may be unfinished.
#pragma once

#include "core/sockets.h"
#include "packet/parse.h"

#define REPLY_HOP_LIMIT 64
#define MAX_QUOTED_BYTES 96
#define QUOTED_TRANSPORT_BYTES 8
#define IPV4_DONT_FRAGMENT 0x4000

enum {
	ICMP4_CODE_PORT = 3,
	ICMP4_CODE_PROHIBITED = 13,
	ICMP6_CODE_PROHIBITED = 1,
	ICMP6_CODE_PORT = 4,
};

// What follows the IP header, zeroed past `bytes`.
struct reply {
	union {
		struct tcphdr tcp;
		struct {
			__u8 type;
			__u8 code;
			__sum16 checksum;
			__be16 unused[2];
			__u8 quote[MAX_QUOTED_BYTES];
		} icmp;
	};
	__u32 bytes;
	__u32 protocol;
};

static __always_inline __u16 sum_of(void *data, __u32 bytes, __u64 sum)
{
	sum += (__u32)bpf_csum_diff(NULL, 0, data, bytes, 0);
	for (int i = 0; i < 3; i++)
		sum = (sum & 0xffff) + (sum >> 16);
	return (__u16)sum;
}

// The frame may still be marked for a device to finish its TCP or UDP checksum, which no helper
// undoes. Over a valid reply, a device writes the pseudo-header's sum. So that sum is put in its
// place already, and another field makes the reply valid: a reset's window means nothing.
static __always_inline void reply_sign(struct reply *reply, void *addresses, __u32 address_bytes)
{
	__u16 pseudo_header = reply->protocol == IPPROTO_ICMP
				      ? 0
				      : sum_of(addresses, address_bytes,
					       bpf_htons((__u16)(reply->bytes + reply->protocol)));

	if (reply->protocol == IPPROTO_TCP) {
		reply->tcp.check = pseudo_header;
		reply->tcp.window = ~sum_of(reply, sizeof(reply->tcp), pseudo_header);
	} else {
		reply->icmp.unused[1] = pseudo_header;
		reply->icmp.checksum = ~sum_of(reply, sizeof(reply->icmp), pseudo_header);
	}
}

// Returns the offset past the header, or 0.
static __always_inline __u32 reply_write_ipv4(const struct frame *frame,
					      const struct packet *packet, struct reply *reply)
{
	struct endpoint sender = endpoint_of(packet, true), receiver = endpoint_of(packet, false);
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tot_len = bpf_htons((__u16)(sizeof(ip) + reply->bytes)),
		.frag_off = bpf_htons(IPV4_DONT_FRAGMENT),
		.ttl = REPLY_HOP_LIMIT,
		.protocol = (__u8)reply->protocol,
		.saddr = ipv4_address_of(&receiver),
		.daddr = ipv4_address_of(&sender),
	};
	__u32 end = packet->network_offset + sizeof(ip);

	ip.check = ~sum_of(&ip, sizeof(ip), 0);
	reply_sign(reply, &ip.saddr, 2 * sizeof(ip.saddr));
	return frame_resize(frame, end + reply->bytes, packet->network_offset) ||
			       frame_store(frame, packet->network_offset, &ip, sizeof(ip))
		       ? 0
		       : end;
}

static __always_inline __u32 reply_write_ipv6(const struct frame *frame,
					      const struct packet *packet, struct reply *reply)
{
	struct endpoint sender = endpoint_of(packet, true), receiver = endpoint_of(packet, false);
	struct ipv6hdr ip = {
		.version = 6,
		.payload_len = bpf_htons((__u16)reply->bytes),
		.nexthdr = (__u8)reply->protocol,
		.hop_limit = REPLY_HOP_LIMIT,
	};
	__u32 end = packet->network_offset + sizeof(ip);

	ipv6_address_write(ip.saddr.in6_u.u6_addr32, &receiver);
	ipv6_address_write(ip.daddr.in6_u.u6_addr32, &sender);
	reply_sign(reply, &ip.saddr, 2 * sizeof(ip.saddr));
	return frame_resize(frame, end + reply->bytes, packet->network_offset) ||
			       frame_store(frame, packet->network_offset, &ip, sizeof(ip))
		       ? 0
		       : end;
}

// Returns 0 on success. VLAN tags stay as they are.
static __always_inline long reply_write_link(const struct frame *frame, const struct packet *packet)
{
	__be16 type = ethernet_type_of(packet);

	if (packet->network_offset)
		return frame_swap(frame, 0, ETH_ALEN);
	// Generic XDP takes any frame for Ethernet. If what would be the type has changed, it reads
	// the new one from just before the frame, and a tunnel goes by that.
	return frame->hook == HOOK_XDP &&
	       (bpf_xdp_adjust_head(frame->context, -(int)sizeof(type)) ||
		frame_store(frame, 0, &type, sizeof(type)) ||
		bpf_xdp_adjust_head(frame->context, sizeof(type)));
}

// Returns whether the frame is now the reply.
static __always_inline int reply_write_frame(const struct frame *frame, const struct packet *packet,
					     struct reply *reply)
{
	if (!packet || !reply)
		return false;

	__u32 offset = packet->field[FIELD_FAMILY] == FAMILY_V4
			       ? reply_write_ipv4(frame, packet, reply)
			       : reply_write_ipv6(frame, packet, reply);
	__u64 last = reply->bytes - 1;

	barrier_var(last);
	return offset && last < sizeof(reply->icmp) &&
	       !frame_store(frame, offset, reply, (__u32)last + 1) &&
	       !reply_write_link(frame, packet);
}

FOR_EACH_HOOK(reply_write, (const struct packet *packet, struct reply *reply), (packet, reply))

static __always_inline void reply_make_tcp(struct reply *reply, const struct packet *packet,
					   __u8 tcp_bits, __u32 sequence, __u32 acknowledgement)
{
	reply->protocol = IPPROTO_TCP;
	reply->bytes = sizeof(reply->tcp);
	reply->tcp.source = bpf_htons((__u16)packet->field[FIELD_DESTINATION_PORT]);
	reply->tcp.dest = bpf_htons((__u16)packet->field[FIELD_SOURCE_PORT]);
	reply->tcp.seq = bpf_htonl(sequence);
	reply->tcp.ack_seq = bpf_htonl(acknowledgement);
	reply->tcp.doff = sizeof(reply->tcp) / 4;
	((__u8 *)&reply->tcp)[TCP_BITS_OFFSET] = tcp_bits;
}

// As a closed port answers (RFC 9293, 3.10.7.1).
static __always_inline void reply_make_reset(struct reply *reply, const struct packet *packet)
{
	__u32 length = packet->payload_bytes + !!(packet->tcp_bits & TCP_BIT_SYN) +
		       !!(packet->tcp_bits & TCP_BIT_FIN);

	if (packet->tcp_bits & TCP_BIT_ACK)
		reply_make_tcp(reply, packet, TCP_BIT_RST, packet->acknowledgement, 0);
	else
		reply_make_tcp(reply, packet, TCP_BIT_RST | TCP_BIT_ACK, 0,
			       packet->sequence + length);
}

// Quotes no more than the sender needs to find its socket.
static __always_inline bool reply_make_unreachable(struct reply *reply, const struct frame *frame,
						   const struct packet *packet)
{
	bool v4 = packet->field[FIELD_FAMILY] == FAMILY_V4,
	     is_udp = packet->transport == TRANSPORT_UDP;
	__u32 needed = packet->transport_offset - packet->network_offset + QUOTED_TRANSPORT_BYTES;
	__u64 last = (needed < packet->bytes ? needed : packet->bytes) - 1;

	reply->protocol = v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	reply->bytes = ICMP_HEADER_BYTES + (__u32)last + 1;
	reply->icmp.type = v4 ? ICMP4_UNREACHABLE : ICMP6_UNREACHABLE;
	if (v4)
		reply->icmp.code = is_udp ? ICMP4_CODE_PORT : ICMP4_CODE_PROHIBITED;
	else
		reply->icmp.code = is_udp ? ICMP6_CODE_PORT : ICMP6_CODE_PROHIBITED;
	barrier_var(last);
	return last < MAX_QUOTED_BYTES &&
	       !frame_load(frame, packet->network_offset, reply->icmp.quote, (__u32)last + 1);
}
