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

struct segment {
	__u8 tcp_bits;
	__u32 sequence;
	__u32 acknowledgement;
};

struct icmp_error {
	__u8 type;
	__u8 code;
	__sum16 checksum;
	__be16 unused[2];
	__u8 quote[MAX_QUOTED_BYTES]; // zeroed past its end
};

// Sums are of numbers in host order, as the packet has them.
static __always_inline __u16 sum_fold(__u64 sum)
{
	sum = (sum >> 32) + (__u32)sum;
	sum = (sum >> 16) + (__u16)sum;
	sum = (sum >> 16) + (__u16)sum;
	return (__u16)((sum >> 16) + sum);
}

static __always_inline __u64 sum_of_addresses(const struct packet *packet, enum family family)
{
	const __u64 *field = packet->field;
	__u64 sum = 0;

	if (family == FAMILY_V4)
		return (field[FIELD_SOURCE_HIGH] >> 32) + (field[FIELD_DESTINATION_HIGH] >> 32);
#pragma unroll
	for (int i = FIELD_SOURCE_HIGH; i <= FIELD_DESTINATION_LOW; i++)
		sum += (field[i] >> 32) + (__u32)field[i];
	return sum;
}

static __always_inline __u32 ip_header_bytes(enum family family)
{
	return family == FAMILY_V4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
}

static __always_inline void reply_put_ipv4(struct iphdr *ip, const struct packet *packet,
					   __u8 protocol, __u32 payload_bytes)
{
	struct endpoint sender = endpoint_of(packet, true), receiver = endpoint_of(packet, false);
	__u32 *words = (__u32 *)ip, first = IPV4_WITHOUT_OPTIONS << 24 | (sizeof(*ip) + payload_bytes);
	__u32 third = (__u32)(REPLY_HOP_LIMIT << 24 | protocol << 16);
	__u16 sum =
		sum_fold(sum_of_addresses(packet, FAMILY_V4) + first + IPV4_DONT_FRAGMENT + third);

	words[0] = bpf_htonl(first);
	words[1] = bpf_htonl(IPV4_DONT_FRAGMENT);
	words[2] = bpf_htonl(third | (__u16)~sum);
	ip->saddr = ipv4_address_of(&receiver);
	ip->daddr = ipv4_address_of(&sender);
}

static __always_inline void reply_put_ipv6(struct ipv6hdr *ip, const struct packet *packet,
					   __u8 protocol, __u32 payload_bytes)
{
	struct endpoint sender = endpoint_of(packet, true), receiver = endpoint_of(packet, false);
	__u32 *words = (__u32 *)ip;

	words[0] = bpf_htonl(6U << 28);
	words[1] = bpf_htonl(payload_bytes << 16 | (__u32)protocol << 8 | REPLY_HOP_LIMIT);
	ipv6_address_write(ip->saddr.in6_u.u6_addr32, &receiver);
	ipv6_address_write(ip->daddr.in6_u.u6_addr32, &sender);
}

static __always_inline void reply_put_ip(void *ip, const struct packet *packet, enum family family,
					 __u8 protocol, __u32 payload_bytes)
{
	if (family == FAMILY_V4)
		reply_put_ipv4(ip, packet, protocol, payload_bytes);
	else
		reply_put_ipv6(ip, packet, protocol, payload_bytes);
}

// The frame may still be marked for a device to finish its TCP or UDP checksum, which no helper
// undoes. Over a valid reply, a device writes the pseudo-header's sum. So that sum is put in its
// place already, and another field makes the reply valid: no reply's window means anything.
static __always_inline void reply_put_tcp(__u32 *words, const struct packet *packet,
					  enum family family, struct segment segment)
{
	__u32 ports = (__u32)(packet->field[FIELD_DESTINATION_PORT] << 16 |
			      packet->field[FIELD_SOURCE_PORT]);
	__u32 bits = (__u32)(sizeof(struct tcphdr) / 4 << 28 | (__u32)segment.tcp_bits << 16);
	__u64 pseudo_header =
		sum_fold(sum_of_addresses(packet, family) + sizeof(struct tcphdr) + IPPROTO_TCP);
	__u16 sum = sum_fold(2 * pseudo_header + ports + segment.sequence + segment.acknowledgement +
			     bits);

	words[0] = bpf_htonl(ports);
	words[1] = bpf_htonl(segment.sequence);
	words[2] = bpf_htonl(segment.acknowledgement);
	words[3] = bpf_htonl(bits | (__u16)~sum);
	words[4] = bpf_htonl((__u32)pseudo_header << 16);
}

// Returns 0 on success. VLAN tags stay as they are.
static __always_inline long reply_turn_link(const struct frame *frame, const struct packet *packet)
{
	if (likely(packet->network_offset))
		return frame_swap_link_addresses(frame);

	__be16 type = ethernet_type_of(packet);

	// Generic XDP takes any frame for Ethernet. If what would be the type has changed, it reads
	// the new one from just before the frame, and a tunnel goes by that.
	return frame->hook == HOOK_XDP &&
	       (bpf_xdp_adjust_head(frame->context, -(int)sizeof(type)) ||
		frame_store(frame, 0, &type, sizeof(type)) ||
		bpf_xdp_adjust_head(frame->context, sizeof(type)));
}

// XDP writes in place. At tc that would have the kernel copy every cloned packet that the program
// sees, which is each one that TCP sends.
static __always_inline bool reply_tcp_in_family(const struct frame *frame,
						const struct packet *packet, enum family family,
						struct segment segment)
{
	__u32 bytes = ip_header_bytes(family) + sizeof(struct tcphdr);
	__u32 buffer[(sizeof(struct ipv6hdr) + sizeof(struct tcphdr)) / sizeof(__u32)];

	if (frame_trim(frame, packet, packet->network_offset + bytes))
		return false;

	struct frame trimmed = frame_reread(frame);
	void *ip = frame->hook == HOOK_XDP ? frame_at(&trimmed, packet->network_offset, bytes)
					   : buffer;

	if (unlikely(!ip))
		return false;
	reply_put_ip(ip, packet, family, IPPROTO_TCP, sizeof(struct tcphdr));
	reply_put_tcp(ip + ip_header_bytes(family), packet, family, segment);
	return frame->hook == HOOK_XDP || !frame_store(frame, packet->network_offset, buffer, bytes);
}

// For a TCP packet. Returns whether the frame is now the reply.
static __always_inline bool reply_tcp(const struct frame *frame, const struct packet *packet,
				      struct segment segment)
{
	return (packet->field[FIELD_FAMILY] == FAMILY_V4
			? reply_tcp_in_family(frame, packet, FAMILY_V4, segment)
			: reply_tcp_in_family(frame, packet, FAMILY_V6, segment)) &&
	       !reply_turn_link(frame, packet);
}

// As a closed port answers (RFC 9293, 3.10.7.1).
static __always_inline struct segment reset_for(const struct packet *packet)
{
	__u32 length = packet->payload_bytes + !!(packet->tcp_bits & TCP_BIT_SYN) +
		       !!(packet->tcp_bits & TCP_BIT_FIN);

	if (packet->tcp_bits & TCP_BIT_ACK)
		return (struct segment){ TCP_BIT_RST, packet->acknowledgement, 0 };
	return (struct segment){ TCP_BIT_RST | TCP_BIT_ACK, 0, packet->sequence + length };
}

// The pseudo-header's sum is put where UDP has its checksum, for the reason at reply_put_tcp().
static __always_inline void icmp_error_sign(struct icmp_error *error, __u16 pseudo_header)
{
	error->unused[1] = bpf_htons(pseudo_header);
	error->checksum = ~sum_fold((__u64)bpf_htons(pseudo_header) +
				    (__u32)bpf_csum_diff(NULL, 0, (void *)error, sizeof(*error), 0));
}

// Quotes no more than the sender needs to find its socket. Returns whether the frame is now the
// reply.
static __always_inline bool reply_unreachable(const struct frame *frame, const struct packet *packet)
{
	bool v4 = packet->field[FIELD_FAMILY] == FAMILY_V4,
	     is_udp = packet->transport == TRANSPORT_UDP;
	__u32 needed = packet->transport_offset - packet->network_offset + QUOTED_TRANSPORT_BYTES;
	__u64 last = least_of(needed, packet->bytes) - 1;
	struct icmp_error error = { .type = v4 ? ICMP4_UNREACHABLE : ICMP6_UNREACHABLE };
	struct ipv6hdr ip;

	if (v4)
		error.code = is_udp ? ICMP4_CODE_PORT : ICMP4_CODE_PROHIBITED;
	else
		error.code = is_udp ? ICMP6_CODE_PORT : ICMP6_CODE_PROHIBITED;
	barrier_var(last);
	if (last >= MAX_QUOTED_BYTES ||
	    frame_load(frame, packet->network_offset, error.quote, (__u32)last + 1))
		return false;

	__u32 bytes = ICMP_HEADER_BYTES + (__u32)last + 1, offset = packet->network_offset;

	icmp_error_sign(&error, v4 ? 0
				   : sum_fold(sum_of_addresses(packet, FAMILY_V6) + bytes +
					      IPPROTO_ICMPV6));
	if (frame_resize(frame, offset + ip_header_bytes(!v4) + bytes, offset))
		return false;
	reply_put_ip(&ip, packet, !v4, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, bytes);
	last = opaque(bytes - 1);
	barrier_var(last);
	return last < sizeof(error) &&
	       !frame_store(frame, offset + ip_header_bytes(!v4), &error, (__u32)last + 1) &&
	       !(v4 ? frame_store(frame, offset, &ip, sizeof(struct iphdr))
		    : frame_store(frame, offset, &ip, sizeof(ip))) &&
	       !reply_turn_link(frame, packet);
}
