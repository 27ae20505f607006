// Reads a frame's headers into a struct packet.
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "core/frame.h"
#include "packet/essential.h"

#define VLAN_ID_MASK 0xfff
#define IPV4_WITHOUT_OPTIONS 0x45 // its first byte: version and header words
#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS 0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8
#define TCP_BITS_OFFSET 13
#define ICMP_HEADER_BYTES 8
#define ECHO_ID_OFFSET 4

enum link { LINK_ETHERNET, LINK_RAW_IP };
// The kernel delivers no stray packet on its own, but might find a header that is hidden from here.
enum parsed {
	PARSED_WHOLE,
	PARSED_ODD_IP, // so far, only its addresses
	PARSED_STRAY,
	PARSED_HIDDEN,
	PARSED_NO_ADDRESSES, // it is stray too
	PARSED_SURPLUS_TAG,  // and so is this
	PARSED_NOT_IP,
};

struct vlan_tag {
	__be16 control;
	__be16 inner_type;
};

// Every extension header is at least this long; the last two fields are a fragment header's.
struct extension_header {
	__u8 next;
	__u8 length;
	__be16 fragment_offset;
	__be32 fragment_id;
};

static __always_inline __u64 ipv4_as_field(__be32 address)
{
	return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? bpf_be64_to_cpu(address)
							 : (__u64)address << 32;
}

static __always_inline __be16 ethernet_type_of(const struct packet *packet)
{
	return packet->field[FIELD_FAMILY] == FAMILY_V4 ? bpf_htons(ETH_P_IP)
							: bpf_htons(ETH_P_IPV6);
}

static __always_inline bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

// The kernel takes off any number of these, with no VLAN device to ask for it.
static __always_inline bool is_priority_tag(const struct vlan_tag *tag)
{
	return !(tag->control & bpf_htons(VLAN_ID_MASK));
}

static __always_inline bool opens_connection(__u8 tcp_bits)
{
	return (tcp_bits & (TCP_BIT_SYN | TCP_BIT_ACK)) == TCP_BIT_SYN;
}

static __always_inline bool is_extension_header(__u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_AH ||
	       protocol == IPPROTO_DSTOPTS;
}

#define PARSED_TRAITS (TRAIT_ALWAYS | TRAIT_NO_NEW_CONNECTION)

// XDP learns of any buffer after the first only by a call, which is left to parse_length(). At tc
// the data of TCP is nearly always in further buffers.
static __always_inline bool length_is_held(const struct frame *frame, const void *ip, __u32 bytes)
{
	if (frame->hook == HOOK_XDP && (long)bytes > frame->end - ip)
		return false;
	return (frame->hook == HOOK_XDP && env_has_whole_frames()) ||
	       ip - frame->data + bytes <= frame_bytes(frame);
}

// A header may not claim more than the frame holds, or a small frame could drain a byte budget.
// Aggregates past 64 KiB claim nothing, and take the frame's length.
static __always_inline bool parse_length(const struct frame *frame, struct packet *packet,
					 const void *ip, __u16 claimed_bytes, __u32 bytes)
{
	packet->bytes = bytes;
	if (likely(claimed_bytes && length_is_held(frame, ip, bytes)))
		return true;

	__u32 held_bytes = frame_bytes(frame) - packet->network_offset;

	if (!claimed_bytes || bytes > held_bytes)
		packet->bytes = held_bytes < MAX_PACKET_BYTES ? held_bytes : MAX_PACKET_BYTES;
	return bytes <= held_bytes;
}

static __always_inline void parse_fragment(struct packet *packet, __u32 id, bool later, bool more)
{
	packet->fragment_id = id;
	if (later)
		packet->traits |= TRAIT_LATER_FRAGMENT;
	else if (more)
		packet->traits |= TRAIT_FIRST_FRAGMENT;
}

static __always_inline void parse_ports(struct packet *packet, const __be16 *header)
{
	packet->field[FIELD_SOURCE_PORT] = bpf_ntohs(header[0]);
	packet->field[FIELD_DESTINATION_PORT] = bpf_ntohs(header[1]);
}

// In IPv6 a length of zero stands for all that there is.
static __always_inline void parse_udp_claim(struct packet *packet, const struct udphdr *udp)
{
	__s32 claimed_bytes = udp->len ? bpf_ntohs(udp->len) : MAX_DATAGRAM_BYTES;
	__s32 held_bytes =
		(__s32)(packet->network_offset + packet->bytes - packet->transport_offset);

	packet->prepaid_bytes = claimed_bytes > held_bytes ? claimed_bytes - held_bytes : 0;
}

static __always_inline bool frame_holds(const struct frame *frame, const void *start, __u32 bytes)
{
	return likely(start + bytes <= frame->end);
}

// `header` is in the frame, and the IP length leaves `left_bytes` from there on. What lies past
// that is the link's padding.
static __always_inline enum parsed parse_transport(const struct frame *frame, struct packet *packet,
						   __u8 protocol, const void *header,
						   __s64 left_bytes, enum family family)
{
	packet->protocol = protocol;
	if (likely(protocol == IPPROTO_UDP)) {
		if (!frame_holds(frame, header, sizeof(struct udphdr)))
			return PARSED_STRAY;
		packet->transport = TRANSPORT_UDP;
		packet->transport_header_bytes = sizeof(struct udphdr);
		parse_ports(packet, header);
		essential_note_udp(packet, family);
		return likely(left_bytes >= (long)sizeof(struct udphdr)) ? PARSED_WHOLE
									 : PARSED_STRAY;
	}
	if (likely(protocol == IPPROTO_TCP)) {
		const struct tcphdr *tcp = header;

		if (!frame_holds(frame, tcp, sizeof(*tcp)))
			return PARSED_STRAY;

		__u8 tcp_bits = ((const __u8 *)tcp)[TCP_BITS_OFFSET];

		packet->transport = TRANSPORT_TCP;
		packet->transport_header_bytes = (__u8)(tcp->doff * 4);
		parse_ports(packet, header);
		packet->sequence = bpf_ntohl(tcp->seq);
		packet->acknowledgement = bpf_ntohl(tcp->ack_seq);
		packet->tcp_bits = tcp_bits;
		if (opens_connection(tcp_bits))
			packet->traits &= (__u16)~TRAIT_NO_NEW_CONNECTION;
		return likely(left_bytes >= (long)sizeof(*tcp)) ? PARSED_WHOLE : PARSED_STRAY;
	}
	packet->field[FIELD_SOURCE_PORT] = packet->field[FIELD_DESTINATION_PORT] = 0;
	if (protocol != (family == FAMILY_V4 ? IPPROTO_ICMP : IPPROTO_ICMPV6)) {
		packet->transport = TRANSPORT_OTHER;
		essential_note_other(packet, family);
		return left_bytes >= 0 ? PARSED_WHOLE : PARSED_STRAY;
	}
	if (!frame_holds(frame, header, ICMP_HEADER_BYTES))
		return PARSED_STRAY;

	__u8 type = *(const __u8 *)header;

	packet->transport = TRANSPORT_ICMP;
	essential_note_icmp(packet, family, type);
	if (type == (family == FAMILY_V4 ? ICMP4_ECHO_REQUEST : ICMP6_ECHO_REQUEST))
		packet->traits |= TRAIT_ECHO_REQUEST;
	if (type == (family == FAMILY_V4 ? ICMP4_ECHO_REPLY : ICMP6_ECHO_REPLY))
		packet->traits |= TRAIT_ECHO_REPLY;
	packet->echo_id = *(const __u16 *)(header + ECHO_ID_OFFSET);
	return left_bytes >= ICMP_HEADER_BYTES ? PARSED_WHOLE : PARSED_STRAY;
}

// For a header at packet->transport_offset.
static __always_inline enum parsed parse_transport_at_offset(const struct frame *frame,
							     struct packet *packet, __u8 protocol,
							     enum family family)
{
	__u64 offset = packet->transport_offset;

	barrier_var(offset);
	if (offset > FRAME_MAX_HEADER_OFFSET)
		return PARSED_STRAY;

	const void *header = frame->data + offset;
	enum parsed parsed = parse_transport(
		frame, packet, protocol, header,
		(__s64)packet->network_offset + packet->bytes - (__s64)offset, family);

	barrier_var(header);
	if (protocol == IPPROTO_UDP && (packet->traits & TRAIT_FIRST_FRAGMENT) &&
	    frame_holds(frame, header, sizeof(struct udphdr)))
		parse_udp_claim(packet, header);
	return parsed;
}

// Goes on with a packet that has options, is a fragment or has an odd length.
static __always_inline enum parsed parse_odd_ipv4(const struct frame *frame, struct packet *packet)
{
	const struct iphdr *ip = frame_at(frame, packet->network_offset, sizeof(*ip));

	if (!ip)
		return PARSED_STRAY;

	__u8 version_and_words = *(const __u8 *)ip;

	packet->protocol = ip->protocol;
	if (!parse_length(frame, packet, ip, bpf_ntohs(ip->tot_len), bpf_ntohs(ip->tot_len)) ||
	    version_and_words < IPV4_WITHOUT_OPTIONS || version_and_words > 0x4f)
		return PARSED_STRAY;
	if (ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET)) {
		bool later = ip->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET);

		parse_fragment(packet, (__u32)ip->protocol << 16 | ip->id, later, true);
		if (later)
			return PARSED_STRAY;
	}
	packet->transport_offset = (__u16)(packet->network_offset + (version_and_words & 0xfU) * 4);
	return parse_transport_at_offset(frame, packet, ip->protocol, FAMILY_V4);
}

// Moves packet->protocol and packet->transport_offset past one extension header.
static __always_inline bool parse_extension_header(const struct frame *frame, struct packet *packet)
{
	const struct extension_header *header =
		frame_at(frame, packet->transport_offset, sizeof(*header));

	if (!header)
		return false;
	if (packet->protocol == IPPROTO_FRAGMENT) {
		parse_fragment(packet, header->fragment_id,
			       header->fragment_offset & bpf_htons(IPV6_FRAGMENT_OFFSET),
			       header->fragment_offset & bpf_htons(IPV6_MORE_FRAGMENTS));
		packet->transport_offset += sizeof(*header);
	} else if (packet->protocol == IPPROTO_AH) {
		packet->transport_offset += (header->length + 2) * 4;
	} else {
		packet->transport_offset += (header->length + 1) * 8;
	}
	packet->protocol = header->next;
	return !(packet->traits & TRAIT_LATER_FRAGMENT);
}

// Goes on with a packet that has extension headers or an odd length.
static __always_inline enum parsed parse_odd_ipv6(const struct frame *frame, struct packet *packet)
{
	const struct ipv6hdr *ip = frame_at(frame, packet->network_offset, sizeof(*ip));

	if (!ip)
		return PARSED_STRAY;
	packet->protocol = ip->nexthdr;
	packet->transport_offset = packet->network_offset + sizeof(*ip);
	if (!parse_length(frame, packet, ip, bpf_ntohs(ip->payload_len),
			  bpf_ntohs(ip->payload_len) + sizeof(*ip)) ||
	    ip->version != 6)
		return PARSED_STRAY;
	for (int i = 0; is_extension_header(packet->protocol); i++) {
		if (i == MAX_EXTENSION_HEADERS)
			return PARSED_HIDDEN;
		if (!parse_extension_header(frame, packet))
			return PARSED_STRAY;
		if (packet->transport_offset > packet->network_offset + MAX_IP_HEADER_BYTES)
			return PARSED_HIDDEN;
	}
	return parse_transport_at_offset(frame, packet, packet->protocol, FAMILY_V6);
}

static __always_inline void parse_ipv6_addresses(struct packet *packet, const struct ipv6hdr *ip)
{
	const __be64 *addresses = (const __be64 *)&ip->saddr;

	packet->field[FIELD_FAMILY] = FAMILY_V6;
	packet->field[FIELD_SOURCE_HIGH] = bpf_be64_to_cpu(addresses[0]);
	packet->field[FIELD_SOURCE_LOW] = bpf_be64_to_cpu(addresses[1]);
	packet->field[FIELD_DESTINATION_HIGH] = bpf_be64_to_cpu(addresses[2]);
	packet->field[FIELD_DESTINATION_LOW] = bpf_be64_to_cpu(addresses[3]);
}

// `ip` is at `offset`.
static __always_inline enum parsed parse_ipv4(const struct frame *frame, struct packet *packet,
					      const struct iphdr *ip, __u32 offset)
{
	if (!frame_holds(frame, ip, sizeof(*ip)))
		return PARSED_NO_ADDRESSES;
	packet->field[FIELD_FAMILY] = FAMILY_V4;
	packet->field[FIELD_SOURCE_LOW] = packet->field[FIELD_DESTINATION_LOW] = 0;
	packet->field[FIELD_SOURCE_HIGH] = ipv4_as_field(ip->saddr);
	packet->field[FIELD_DESTINATION_HIGH] = ipv4_as_field(ip->daddr);
	packet->hop_limit = ip->ttl;

	__u16 bytes = bpf_ntohs(ip->tot_len);

	if (unlikely(*(const __u8 *)ip != IPV4_WITHOUT_OPTIONS ||
		     (ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET)) ||
		     !length_is_held(frame, ip, bytes)))
		return PARSED_ODD_IP;
	packet->bytes = bytes;
	packet->transport_offset = (__u16)(offset + sizeof(*ip));
	return parse_transport(frame, packet, ip->protocol, ip + 1, bytes - (__s64)sizeof(*ip),
			       FAMILY_V4);
}

static __always_inline enum parsed parse_ipv6(const struct frame *frame, struct packet *packet,
					      const struct ipv6hdr *ip, __u32 offset)
{
	if (!frame_holds(frame, ip, sizeof(*ip)))
		return PARSED_NO_ADDRESSES;
	parse_ipv6_addresses(packet, ip);
	packet->hop_limit = ip->hop_limit;

	__u16 payload_bytes = bpf_ntohs(ip->payload_len);
	__u32 bytes = payload_bytes + sizeof(*ip);
	__u8 protocol = ip->nexthdr;

	if (unlikely(ip->version != 6 || !payload_bytes || !length_is_held(frame, ip, bytes) ||
		     (protocol != IPPROTO_UDP && protocol != IPPROTO_TCP &&
		      is_extension_header(protocol))))
		return PARSED_ODD_IP;
	packet->bytes = bytes;
	packet->transport_offset = (__u16)(offset + sizeof(*ip));
	return parse_transport(frame, packet, protocol, ip + 1, payload_bytes, FAMILY_V6);
}

// `type` is that of what starts at `offset`.
static __always_inline enum parsed parse_network(const struct frame *frame, struct packet *packet,
						 __be16 type, __u32 offset)
{
	const void *header = frame->data + offset;

	packet->network_offset = (__u16)offset;
	if (likely(type == bpf_htons(ETH_P_IP)))
		return parse_ipv4(frame, packet, header, offset);
	if (likely(type == bpf_htons(ETH_P_IPV6)))
		return parse_ipv6(frame, packet, header, offset);
	return is_vlan(type) ? PARSED_SURPLUS_TAG : PARSED_NOT_IP;
}

static __always_inline enum parsed parse_layers(const struct frame *frame, struct packet *packet,
						enum link link)
{
	__u32 offset = ETH_HLEN;

	if (link == LINK_RAW_IP) {
		if (!frame_holds(frame, frame->data, 1))
			return PARSED_NOT_IP;

		__u8 version = *(const __u8 *)frame->data >> 4;

		if (version != 4 && version != 6)
			return PARSED_NOT_IP;
		return parse_network(frame, packet,
				     version == 4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6), 0);
	}
	if (!frame_holds(frame, frame->data, ETH_HLEN))
		return PARSED_NOT_IP;

	__be16 type = ((const __be16 *)(frame->data + offset))[-1];

#pragma unroll
	for (int i = 0;
	     i < MAX_VLAN_TAGS && unlikely(type != bpf_htons(ETH_P_IP)) && unlikely(is_vlan(type));
	     i++) {
		const struct vlan_tag *tag = frame->data + offset;

		if (!frame_holds(frame, tag, sizeof(*tag)))
			return PARSED_NO_ADDRESSES;
		type = tag->inner_type;
		offset += sizeof(*tag);
	}
	return parse_network(frame, packet, type, offset);
}

// For a frame with more tags than are read. The kernel might still find an IP header in it.
static __always_inline bool has_priority_tag(const struct frame *frame)
{
	const struct vlan_tag *tags =
		frame_at(frame, ETH_HLEN, (MAX_VLAN_TAGS + 1) * sizeof(*tags));
	bool has_one = false;

	for (int i = 0; tags && i <= MAX_VLAN_TAGS; i++)
		has_one |= is_priority_tag(&tags[i]);
	return has_one;
}

// Whether the headers that a stray packet lacks could be in its next fragment or its next buffer.
static __always_inline bool goes_on_unseen(const struct frame *frame, const struct packet *packet)
{
	if (packet_is_fragment(packet))
		return packet->traits & TRAIT_FIRST_FRAGMENT;
	return env_has_whole_frames() &&
	       (long)packet->network_offset + packet->bytes > frame->end - frame->data;
}

static __always_inline enum parsed parse_with_oddities(const struct frame *frame,
						       struct packet *packet, enum link link)
{
	enum parsed parsed = parse_layers(frame, packet, link);

	if (parsed == PARSED_NOT_IP || parsed == PARSED_NO_ADDRESSES ||
	    parsed == PARSED_SURPLUS_TAG)
		packet->traits |= TRAIT_NO_ADDRESSES;
	else if (parsed != PARSED_WHOLE)
		return packet->field[FIELD_FAMILY] == FAMILY_V4 ? parse_odd_ipv4(frame, packet)
								: parse_odd_ipv6(frame, packet);
	return parsed;
}

// For any frame. A packet that cannot be read whole is left to a built-in service. That includes a
// later fragment, until the fragment table finds its first.
static __always_inline int parse_any_frame(const struct frame *frame, struct packet *packet,
					   enum link link)
{
	if (!packet)
		return 0;
	*packet = (struct packet){ .segments = 1, .traits = PARSED_TRAITS };

	enum parsed parsed = parse_with_oddities(frame, packet, link);

	if (parsed == PARSED_WHOLE)
		return 0;
	packet->builtin = parsed == PARSED_NOT_IP ? SERVICE_UNLIMITED : SERVICE_STRAY;
	packet->transport = TRANSPORT_OTHER;
	packet->traits &= (__u16)~TRAIT_SPARED;
	if (parsed == PARSED_HIDDEN || (parsed == PARSED_SURPLUS_TAG && has_priority_tag(frame)) ||
	    (parsed != PARSED_NOT_IP && goes_on_unseen(frame, packet)))
		packet->traits =
			(packet->traits & (__u16)~TRAIT_LATER_FRAGMENT) | TRAIT_HIDES_HEADER;
	return 0;
}

FOR_EACH_HOOK(parse_any, (struct packet * packet, enum link link), (packet, link))

// Nearly every packet is whole after parse_layers(), in which each layer sets all of its own
// fields. So only the rest start as zeros.
static __always_inline void parse(const struct frame *frame, struct packet *packet, enum link link)
{
	__builtin_memset(&packet->field[FIELD_SPARED], 0,
			 offsetof(struct packet, origin) -
				 offsetof(struct packet, field[FIELD_SPARED]));
	packet->segments = 1;
	packet->traits = PARSED_TRAITS;
	if (unlikely(parse_layers(frame, packet, link) != PARSED_WHOLE))
		IN_HOOK(frame, parse_any, packet, link);
}

// Of one TCP or UDP packet, or of an aggregate before parse_segments().
static __always_inline __u32 parse_payload_bytes(const struct packet *packet)
{
	__u32 end = packet->network_offset + packet->bytes;
	__u32 start = packet->transport_offset + packet->transport_header_bytes;

	return start < end ? end - start : 0;
}

// Makes a GSO aggregate count as the packets that it will be on the wire.
static __always_inline void parse_segments(const struct __sk_buff *skb, struct packet *packet)
{
	__u32 segments = skb->gso_segs;
	__u32 header_bytes =
		packet->transport_offset - packet->network_offset + packet->transport_header_bytes;

	if (packet->builtin || packet->bytes <= header_bytes)
		return;
	// An aggregate from a guest or a packet socket states only its segment size.
	if (!segments && skb->gso_size)
		segments = (packet->bytes - header_bytes + skb->gso_size - 1) / skb->gso_size;
	if (segments <= 1)
		return;
	packet->segments = segments < MAX_PACKET_SEGMENTS ? segments : MAX_PACKET_SEGMENTS;
	packet->bytes += (packet->segments - 1) * header_bytes;
	if (packet->bytes > MAX_PACKET_BYTES)
		packet->bytes = MAX_PACKET_BYTES;
}
