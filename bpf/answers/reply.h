// Turns a frame into a reply to its sender: a TCP segment, or an ICMP error. Checksums are
// computed afresh, since those of a packet from this host or a veth may be unfinished.
#pragma once

#include "core/sockets.h"
#include "packet/parse.h"

#define REPLY_HOP_LIMIT 64
#define MAX_QUOTED_WORDS 24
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
	__u32 *words = (__u32 *)ip,
	      first = IPV4_WITHOUT_OPTIONS << 24 | (sizeof(*ip) + payload_bytes);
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
	ipv6_address_write(ip->saddr.s6_addr32, &receiver);
	ipv6_address_write(ip->daddr.s6_addr32, &sender);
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
	__u16 sum = sum_fold(2 * pseudo_header + ports + segment.sequence +
			     segment.acknowledgement + bits);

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

static __always_inline bool reply_tcp_in_family(const struct frame *frame,
						const struct packet *packet, enum family family,
						struct segment segment)
{
	__u32 bytes = ip_header_bytes(family) + sizeof(struct tcphdr);
	__u32 buffer[(sizeof(struct ipv6hdr) + sizeof(struct tcphdr)) / sizeof(__u32)];
	void *ip = frame_resize(frame, packet, packet->network_offset + bytes, false)
			   ? NULL
			   : frame_draft(frame, packet->network_offset, bytes, buffer);

	if (unlikely(!ip))
		return false;
	reply_put_ip(ip, packet, family, IPPROTO_TCP, sizeof(struct tcphdr));
	reply_put_tcp(ip + ip_header_bytes(family), packet, family, segment);
	return !frame_finish(frame, packet->network_offset, bytes, buffer);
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

// Only tc keeps the figure in the packet.
static __always_inline __u32 payload_bytes_in(const struct frame *frame,
					      const struct packet *packet)
{
	return frame->hook == HOOK_TC ? packet->payload_bytes : parse_payload_bytes(packet);
}

// As a closed port answers (RFC 9293, 3.10.7.1).
static __always_inline struct segment reset_for(const struct frame *frame,
						const struct packet *packet)
{
	__u32 length = payload_bytes_in(frame, packet) + !!(packet->tcp_bits & TCP_BIT_SYN) +
		       !!(packet->tcp_bits & TCP_BIT_FIN);

	if (packet->tcp_bits & TCP_BIT_ACK)
		return (struct segment){ TCP_BIT_RST, packet->acknowledgement, 0 };
	return (struct segment){ TCP_BIT_RST | TCP_BIT_ACK, 0, packet->sequence + length };
}

// The start of a packet, which an ICMP error repeats.
struct quote {
	__u32 words[MAX_QUOTED_WORDS]; // zeroed past its end
	__u64 last;		       // the offset of its last byte
};

// Of a packet with neither options nor extension headers.
static __always_inline __u32 usual_quote_bytes(enum family family)
{
	return ip_header_bytes(family) + QUOTED_TRANSPORT_BYTES;
}

// XDP copies such a one without a helper.
static __always_inline bool quote_is_usual(const struct frame *frame, const struct quote *quote,
					   enum family family)
{
	return frame->hook == HOOK_XDP && quote->last + 1 == usual_quote_bytes(family);
}

// Copies the quote out of the frame or, if it `stores`, into it. Returns 0 on success.
static __always_inline long quote_copy(const struct frame *frame, __u32 offset, struct quote *quote,
				       enum family family, bool stores)
{
	const __u32 usual_bytes = usual_quote_bytes(family);
	__u32 *words = quote_is_usual(frame, quote, family)
			       ? frame_draft(frame, offset, usual_bytes, NULL)
			       : NULL;
	__u64 last = opaque(quote->last);

	if (words) {
#pragma unroll
		for (__u32 i = 0; i < usual_bytes / sizeof(*words); i++)
			*(stores ? &words[i] : &quote->words[i]) =
				stores ? quote->words[i] : words[i];
		return 0;
	}
	barrier_var(last);
	if (last >= sizeof(quote->words))
		return -1;
	return stores ? frame_store(frame, offset, quote->words, (__u32)last + 1)
		      : frame_load(frame, offset, quote->words, (__u32)last + 1);
}

// The pseudo-header's sum is put where UDP has its checksum, for the reason at reply_put_tcp().
static __always_inline void reply_put_icmp(__u32 *words, const struct packet *packet,
					   enum family family, const struct quote *quote)
{
	bool is_udp = packet->transport == TRANSPORT_UDP;
	__u32 type = ICMP4_UNREACHABLE, code = is_udp ? ICMP4_CODE_PORT : ICMP4_CODE_PROHIBITED;
	__u64 pseudo_header = 0, quote_sum = 0;

	if (family == FAMILY_V6) {
		type = ICMP6_UNREACHABLE;
		code = is_udp ? ICMP6_CODE_PORT : ICMP6_CODE_PROHIBITED;
		pseudo_header = sum_fold(sum_of_addresses(packet, family) + ICMP_HEADER_BYTES +
					 quote->last + 1 + IPPROTO_ICMPV6);
	}
#pragma unroll
	for (__u32 i = 0; i < MAX_QUOTED_WORDS; i++) {
		if (i * sizeof(__u32) == usual_quote_bytes(family) &&
		    likely(quote->last < usual_quote_bytes(family)))
			break;
		quote_sum += quote->words[i];
	}

	__u32 first = type << 24 | code << 16;
	__u16 sum = sum_fold(2 * pseudo_header + first + bpf_ntohs(sum_fold(quote_sum)));

	words[0] = bpf_htonl(first | (__u16)~sum);
	words[1] = bpf_htonl((__u32)pseudo_header);
}

static __always_inline bool reply_unreachable_in_family(const struct frame *frame,
							const struct packet *packet,
							enum family family, struct quote *quote)
{
	const __u32 head_bytes = ip_header_bytes(family) + ICMP_HEADER_BYTES;
	__u32 buffer[(sizeof(struct ipv6hdr) + ICMP_HEADER_BYTES) / sizeof(__u32)];
	__u32 offset = packet->network_offset, quoted_bytes = (__u32)quote->last + 1;

	if (quote_copy(frame, offset, quote, family, false) ||
	    frame_resize(frame, packet, offset + head_bytes + quoted_bytes, true) ||
	    quote_copy(frame, offset + head_bytes, quote, family, true))
		return false;

	void *ip = frame_draft(frame, offset, head_bytes, buffer);

	if (!ip)
		return false;
	reply_put_ip(ip, packet, family, family == FAMILY_V4 ? IPPROTO_ICMP : IPPROTO_ICMPV6,
		     ICMP_HEADER_BYTES + quoted_bytes);
	reply_put_icmp(ip + ip_header_bytes(family), packet, family, quote);
	return !frame_finish(frame, offset, head_bytes, buffer);
}

// Quotes no more than the sender needs to find its socket. Returns whether the frame is now the
// reply.
static __always_inline bool reply_unreachable(const struct frame *frame,
					      const struct packet *packet)
{
	__u32 needed = packet->transport_offset - packet->network_offset + QUOTED_TRANSPORT_BYTES;
	struct quote quote = { .last = least_of(needed, packet->bytes) - 1 };

	return (packet->field[FIELD_FAMILY] == FAMILY_V4
			? reply_unreachable_in_family(frame, packet, FAMILY_V4, &quote)
			: reply_unreachable_in_family(frame, packet, FAMILY_V6, &quote)) &&
	       !reply_turn_link(frame, packet);
}
