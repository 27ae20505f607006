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

enum link { LINK_ETHERNET, LINK_RAW_IP };
// The kernel delivers no stray packet on its own, but might find a header that is hidden from here.
enum parsed { PARSED_WHOLE, PARSED_NOT_IP, PARSED_STRAY, PARSED_HIDDEN };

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

// A header may not claim more than the frame holds, or a small frame could drain a byte budget.
// Aggregates past 64 KiB claim nothing, and take the frame's length.
static __always_inline bool parse_length(const struct frame *frame, struct packet *packet,
					 const void *ip, __u16 claimed_bytes, __u32 uncounted_bytes)
{
	__u32 bytes = claimed_bytes + uncounted_bytes;

	packet->bytes = bytes;
	if (likely(claimed_bytes && (long)bytes <= frame->end - ip && !settings.simulated))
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

static __always_inline enum parsed parse_transport(const struct frame *frame, struct packet *packet,
						   __u8 protocol, __u32 offset, enum family family)
{
	__u32 header_bytes = 0;

	packet->protocol = protocol;
	packet->transport_offset = (__u16)offset;
	if (protocol == IPPROTO_UDP) {
		const struct udphdr *udp = frame_at(frame, offset, sizeof(*udp));

		if (!udp)
			return PARSED_STRAY;
		header_bytes = sizeof(*udp);
		packet->transport = TRANSPORT_UDP;
		packet->transport_header_bytes = sizeof(*udp);
		parse_ports(packet, &udp->source);
		essential_note_udp(packet, family);
		if (unlikely(packet->traits & TRAIT_FIRST_FRAGMENT))
			parse_udp_claim(packet, udp);
	} else if (protocol == IPPROTO_TCP) {
		const struct tcphdr *tcp = frame_at(frame, offset, sizeof(*tcp));

		if (!tcp)
			return PARSED_STRAY;
		header_bytes = sizeof(*tcp);
		packet->transport = TRANSPORT_TCP;
		packet->transport_header_bytes = (__u8)(tcp->doff * 4);
		parse_ports(packet, &tcp->source);
		packet->sequence = bpf_ntohl(tcp->seq);
		packet->acknowledgement = bpf_ntohl(tcp->ack_seq);
		packet->tcp_bits = ((const __u8 *)tcp)[TCP_BITS_OFFSET];
		if (opens_connection(packet->tcp_bits))
			packet->traits &= (__u16)~TRAIT_NO_NEW_CONNECTION;
	} else if (protocol == (family == FAMILY_V4 ? IPPROTO_ICMP : IPPROTO_ICMPV6)) {
		const __u8 *type = frame_at(frame, offset, ICMP_HEADER_BYTES);

		if (!type)
			return PARSED_STRAY;
		header_bytes = ICMP_HEADER_BYTES;
		packet->transport = TRANSPORT_ICMP;
		essential_note_icmp(packet, family, *type);
		if (*type == (family == FAMILY_V4 ? ICMP4_ECHO_REQUEST : ICMP6_ECHO_REQUEST))
			packet->traits |= TRAIT_ECHO_REQUEST;
	} else {
		essential_note_other(packet, family);
	}

	// What lies past the IP length is the link's padding, not a header.
	__u32 end = packet->network_offset + packet->bytes;

	if (offset + packet->transport_header_bytes < end)
		packet->payload_bytes = end - offset - packet->transport_header_bytes;
	return offset + header_bytes <= end ? PARSED_WHOLE : PARSED_STRAY;
}

static __always_inline enum parsed parse_ipv4(const struct frame *frame, struct packet *packet,
					      __u32 offset)
{
	const struct iphdr *ip = frame_at(frame, offset, sizeof(*ip));

	if (!ip)
		return PARSED_STRAY;
	packet->traits = TRAIT_NO_NEW_CONNECTION;
	packet->field[FIELD_SOURCE_HIGH] = ipv4_as_field(ip->saddr);
	packet->field[FIELD_DESTINATION_HIGH] = ipv4_as_field(ip->daddr);
	packet->hop_limit = ip->ttl;

	__u8 version_and_words = *(const __u8 *)ip;

	if (!parse_length(frame, packet, ip, bpf_ntohs(ip->tot_len), 0) ||
	    version_and_words < IPV4_WITHOUT_OPTIONS || version_and_words > 0x4f)
		return PARSED_STRAY;
	if (unlikely(ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET))) {
		bool later = ip->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET);

		parse_fragment(packet, (__u32)ip->protocol << 16 | ip->id, later, true);
		if (later)
			return PARSED_STRAY;
	}
	return parse_transport(frame, packet, ip->protocol, offset + (version_and_words & 0xfU) * 4,
			       FAMILY_V4);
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

// Returns an enum parsed.
static __always_inline int parse_extension_headers_frame(const struct frame *frame,
							 struct packet *packet)
{
	if (!packet)
		return PARSED_STRAY;
	for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
		if (!parse_extension_header(frame, packet))
			return PARSED_STRAY;
		if (packet->transport_offset > packet->network_offset + MAX_IP_HEADER_BYTES)
			break;
		if (!is_extension_header(packet->protocol))
			return PARSED_WHOLE;
	}
	return PARSED_HIDDEN;
}

FOR_EACH_HOOK(parse_extension_headers, (struct packet * packet), (packet))

static __always_inline void parse_ipv6_addresses(struct packet *packet, const struct ipv6hdr *ip)
{
	const __be64 *addresses = (const __be64 *)&ip->saddr;

	packet->field[FIELD_FAMILY] = FAMILY_V6;
	packet->field[FIELD_SOURCE_HIGH] = bpf_be64_to_cpu(addresses[0]);
	packet->field[FIELD_SOURCE_LOW] = bpf_be64_to_cpu(addresses[1]);
	packet->field[FIELD_DESTINATION_HIGH] = bpf_be64_to_cpu(addresses[2]);
	packet->field[FIELD_DESTINATION_LOW] = bpf_be64_to_cpu(addresses[3]);
}

static __always_inline enum parsed parse_ipv6(const struct frame *frame, struct packet *packet,
					      __u32 offset)
{
	const struct ipv6hdr *ip = frame_at(frame, offset, sizeof(*ip));

	if (!ip)
		return PARSED_STRAY;

	packet->traits = TRAIT_NO_NEW_CONNECTION;
	parse_ipv6_addresses(packet, ip);
	packet->hop_limit = ip->hop_limit;
	packet->protocol = ip->nexthdr;
	packet->transport_offset = (__u16)(offset + sizeof(*ip));
	if (!parse_length(frame, packet, ip, bpf_ntohs(ip->payload_len), sizeof(*ip)) ||
	    ip->version != 6)
		return PARSED_STRAY;
	if (unlikely(is_extension_header(packet->protocol))) {
		enum parsed parsed = (enum parsed)IN_HOOK(frame, parse_extension_headers, packet);

		if (parsed != PARSED_WHOLE)
			return parsed;
	}
	return parse_transport(frame, packet, packet->protocol, packet->transport_offset,
			       FAMILY_V6);
}

static __always_inline enum parsed parse_layers(const struct frame *frame, struct packet *packet,
						enum link link)
{
	__u32 offset = 0;
	bool has_priority_tag = false;
	__be16 type;

	if (link == LINK_ETHERNET) {
		const struct ethhdr *ethernet = frame_at(frame, 0, sizeof(*ethernet));

		if (!ethernet)
			return PARSED_NOT_IP;
		type = ethernet->h_proto;
		offset = sizeof(*ethernet);
		for (int i = 0; i < MAX_VLAN_TAGS && unlikely(is_vlan(type)); i++) {
			const struct vlan_tag *tag = frame_at(frame, offset, sizeof(*tag));

			if (!tag)
				return PARSED_STRAY;
			has_priority_tag |= is_priority_tag(tag);
			type = tag->inner_type;
			offset += sizeof(*tag);
		}
	} else {
		const __u8 *first = frame_at(frame, 0, 1);

		if (!first || (*first >> 4 != 4 && *first >> 4 != 6))
			return PARSED_NOT_IP;
		type = *first >> 4 == 4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6);
	}
	packet->network_offset = (__u16)offset;
	if (type == bpf_htons(ETH_P_IP))
		return parse_ipv4(frame, packet, offset);
	if (type == bpf_htons(ETH_P_IPV6))
		return parse_ipv6(frame, packet, offset);
	if (!is_vlan(type))
		return PARSED_NOT_IP;

	const struct vlan_tag *surplus = frame_at(frame, offset, sizeof(*surplus));

	return surplus && (has_priority_tag || is_priority_tag(surplus)) ? PARSED_HIDDEN
									 : PARSED_STRAY;
}

// Whether the headers that a stray packet lacks could be in its next fragment or its next buffer.
static __always_inline bool goes_on_unseen(const struct frame *frame, const struct packet *packet)
{
	if (packet->traits & (TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT))
		return packet->traits & TRAIT_FIRST_FRAGMENT;
	return !settings.simulated &&
	       (long)packet->network_offset + packet->bytes > frame->end - frame->data;
}

// A packet that cannot be read whole is left to a built-in service. That includes a later
// fragment, until the fragment table finds its first.
static __always_inline void parse(const struct frame *frame, struct packet *packet, enum link link)
{
	*packet = (struct packet){
		.segments = 1,
		.traits = TRAIT_NO_NEW_CONNECTION | TRAIT_NO_ADDRESSES,
		.transport = TRANSPORT_OTHER,
	};

	enum parsed parsed = parse_layers(frame, packet, link);

	if (unlikely(parsed != PARSED_WHOLE)) {
		packet->builtin = parsed == PARSED_NOT_IP ? SERVICE_UNLIMITED : SERVICE_STRAY;
		packet->transport = TRANSPORT_OTHER;
		packet->traits &= (__u16)~TRAIT_SPARED;
		if (parsed == PARSED_HIDDEN ||
		    (parsed == PARSED_STRAY && goes_on_unseen(frame, packet)))
			packet->traits = (packet->traits & (__u16)~TRAIT_LATER_FRAGMENT) |
					 TRAIT_HIDES_HEADER;
	}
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
