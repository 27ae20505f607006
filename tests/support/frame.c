#include "frame.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "expect.h"

enum { DEFAULT_HOP_LIMIT = 64, VLAN_ID = 7, VLAN_TAG_BYTES = 4, SMALL_HEADER_BYTES = 8 };

static void write_u16(uint8_t *place, size_t value)
{
	place[0] = (uint8_t)(value >> 8);
	place[1] = (uint8_t)value;
}

// The place of a field in the IP header, given its offset in each family.
static uint8_t *ip_field(struct frame *frame, size_t v4_offset, size_t v6_offset)
{
	return frame->data + frame->network_offset +
	       (frame->family == FAMILY_V4 ? v4_offset : v6_offset);
}

#define IP_FIELD(frame, v4_name, v6_name) \
	ip_field(frame, offsetof(struct ip, v4_name), offsetof(struct ip6_hdr, v6_name))

static void write_ip_length(struct frame *frame, size_t bytes)
{
	if (frame->family == FAMILY_V6)
		bytes -= sizeof(struct ip6_hdr);
	write_u16(IP_FIELD(frame, ip_len, ip6_plen), bytes > UINT16_MAX ? 0 : bytes);
}

size_t frame_ip_bytes(const struct frame *frame)
{
	return frame->full_bytes - frame->network_offset;
}

static uint8_t *grow(struct frame *frame, size_t bytes)
{
	uint8_t *layer = frame->data + frame->header_bytes;

	if (frame->header_bytes + bytes > sizeof(frame->data))
		cr_assert_fail("the headers outgrow FRAME_MAX_HEADER_BYTES");
	frame->header_bytes += bytes;
	frame->full_bytes += bytes;
	if (frame->network_offset)
		write_ip_length(frame, frame_ip_bytes(frame));
	return layer;
}

struct frame frame_ethernet(void)
{
	return (struct frame){
		.data = { 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2 },
		.header_bytes = ETHER_HDR_LEN,
		.full_bytes = ETHER_HDR_LEN,
		.next_type_offset = offsetof(struct ether_header, ether_type),
	};
}

void frame_add_vlan(struct frame *frame, uint16_t tag_type)
{
	write_u16(frame->data + frame->next_type_offset, tag_type);
	write_u16(grow(frame, VLAN_TAG_BYTES), VLAN_ID);
	frame->next_type_offset += VLAN_TAG_BYTES;
}

void frame_add_not_ip(struct frame *frame, uint16_t type)
{
	write_u16(frame->data + frame->next_type_offset, type);
	grow(frame, ETH_ZLEN - ETHER_HDR_LEN);
}

void frame_add_ip(struct frame *frame, struct flow flow)
{
	bool v4 = flow.source.family == FAMILY_V4;
	size_t address_bytes = family_bits(flow.source.family) / 8;

	write_u16(frame->data + frame->next_type_offset, v4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	frame->family = flow.source.family;
	frame->network_offset = frame->header_bytes;
	*grow(frame, v4 ? sizeof(struct ip) : sizeof(struct ip6_hdr)) = v4 ? 0x45 : 0x60;
	*IP_FIELD(frame, ip_ttl, ip6_hlim) = DEFAULT_HOP_LIMIT;
	memcpy(IP_FIELD(frame, ip_src, ip6_src), flow.source.address, address_bytes);
	memcpy(IP_FIELD(frame, ip_dst, ip6_dst), flow.destination.address, address_bytes);
	frame->next_type_offset = (size_t)(IP_FIELD(frame, ip_p, ip6_nxt) - frame->data);
}

void frame_add_ipv4_options(struct frame *frame, size_t bytes)
{
	memset(grow(frame, bytes), IPOPT_NOP, bytes);
	frame->data[frame->network_offset] += (uint8_t)(bytes / 4);
}

uint8_t *frame_add_protocol(struct frame *frame, uint8_t protocol, size_t bytes)
{
	frame->data[frame->next_type_offset] = protocol;
	frame->next_type_offset = frame->header_bytes;
	return grow(frame, bytes);
}

void frame_add_data(struct frame *frame, const void *data, size_t bytes)
{
	memcpy(grow(frame, bytes), data, bytes);
}

void frame_add_extension_header(struct frame *frame, uint8_t protocol, size_t bytes)
{
	frame_add_protocol(frame, protocol, bytes)[offsetof(struct ip6_ext, ip6e_len)] =
		(uint8_t)(protocol == IPPROTO_AH ? bytes / 4 - 2 : bytes / 8 - 1);
}

void frame_add_fragment(struct frame *frame, uint16_t id, size_t offset_bytes, bool more)
{
	if (frame->family == FAMILY_V4) {
		uint8_t *ip = frame->data + frame->network_offset;

		write_u16(ip + offsetof(struct ip, ip_id), id);
		write_u16(ip + offsetof(struct ip, ip_off), offset_bytes / 8 | (more ? IP_MF : 0));
		return;
	}

	uint8_t *header = frame_add_protocol(frame, IPPROTO_FRAGMENT, sizeof(struct ip6_frag));

	write_u16(header + offsetof(struct ip6_frag, ip6f_offlg), offset_bytes | more);
	write_u16(header + offsetof(struct ip6_frag, ip6f_ident), id);
}

void frame_add_udp(struct frame *frame, struct flow flow)
{
	struct udphdr udp = { .source = htons(flow.source_port),
			      .dest = htons(flow.destination_port),
			      .len = htons(sizeof(udp)) };

	memcpy(frame_add_protocol(frame, IPPROTO_UDP, sizeof(udp)), &udp, sizeof(udp));
}

void frame_add_tcp(struct frame *frame, struct flow flow, uint8_t bits)
{
	struct tcphdr tcp = { .th_sport = htons(flow.source_port),
			      .th_dport = htons(flow.destination_port),
			      .th_off = sizeof(tcp) / 4,
			      .th_flags = bits };

	memcpy(frame_add_protocol(frame, IPPROTO_TCP, sizeof(tcp)), &tcp, sizeof(tcp));
}

void frame_add_icmp(struct frame *frame, uint8_t type)
{
	*frame_add_protocol(frame, frame->family == FAMILY_V4 ? IPPROTO_ICMP : IPPROTO_ICMPV6,
			    SMALL_HEADER_BYTES) = type;
}

struct frame ip_frame(struct flow flow)
{
	struct frame frame = frame_ethernet();

	frame_add_ip(&frame, flow);
	return frame;
}

struct frame udp_frame(struct flow flow)
{
	struct frame frame = ip_frame(flow);

	frame_add_udp(&frame, flow);
	return frame;
}

struct frame tcp_frame(struct flow flow, uint8_t bits)
{
	struct frame frame = ip_frame(flow);

	frame_add_tcp(&frame, flow, bits);
	return frame;
}

struct frame icmp_frame(struct flow flow, uint8_t type)
{
	struct frame frame = ip_frame(flow);

	frame_add_icmp(&frame, type);
	return frame;
}

struct frame protocol_frame(struct flow flow, uint8_t protocol)
{
	struct frame frame = ip_frame(flow);

	frame_add_protocol(&frame, protocol, SMALL_HEADER_BYTES);
	return frame;
}

struct frame outbound(struct frame frame)
{
	frame.direction = DIRECTION_OUT;
	return frame;
}

struct frame with_hop_limit(struct frame frame, uint8_t hop_limit)
{
	*IP_FIELD(&frame, ip_ttl, ip6_hlim) = hop_limit;
	return frame;
}

struct frame with_numbers(struct frame frame, uint32_t sequence, uint32_t acknowledgement)
{
	uint32_t numbers[] = { htonl(sequence), htonl(acknowledgement) };

	memcpy(frame.data + frame.next_type_offset + offsetof(struct tcphdr, th_seq), numbers,
	       sizeof(numbers));
	return frame;
}

size_t sum_of_words(const uint8_t *data, size_t bytes)
{
	size_t sum = 0;

	for (size_t i = 0; i < bytes; i++)
		sum += i % 2 ? data[i] : (size_t)data[i] << 8;
	return sum;
}

static size_t folded(size_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

uint16_t checksum_of(size_t sum)
{
	return (uint16_t)~folded(sum);
}

static void write_checksum(uint8_t *place, size_t sum)
{
	write_u16(place, checksum_of(sum));
}

struct frame with_checksums(struct frame frame, uint8_t protocol)
{
	uint8_t *ip = frame.data + frame.network_offset;
	uint8_t *transport = frame.data + frame.next_type_offset;
	size_t bytes = frame.header_bytes - frame.next_type_offset;
	size_t pseudo_header =
		sum_of_words(IP_FIELD(&frame, ip_src, ip6_src), 2 * family_bits(frame.family) / 8) +
		protocol + bytes;
	bool is_tcp = protocol == IPPROTO_TCP;
	uint8_t *offloaded = transport + (is_tcp ? offsetof(struct tcphdr, th_sum)
						 : offsetof(struct udphdr, uh_sum));

	if (protocol == IPPROTO_ICMP)
		pseudo_header = 0;
	write_u16(offloaded, folded(pseudo_header));
	write_checksum(transport + (is_tcp ? offsetof(struct tcphdr, th_win)
					   : offsetof(struct icmp, icmp_cksum)),
		       sum_of_words(transport, bytes) + pseudo_header);
	if (frame.family == FAMILY_V4)
		write_checksum(ip + offsetof(struct ip, ip_sum),
			       sum_of_words(ip, sizeof(struct ip)));
	return frame;
}

struct frame with_ip_bytes(struct frame frame, size_t bytes)
{
	frame.full_bytes = frame.network_offset + bytes;
	return claiming_ip_bytes(frame, bytes);
}

struct frame claiming_udp_bytes(struct frame frame, size_t bytes)
{
	write_u16(frame.data + frame.header_bytes - sizeof(struct udphdr) +
			  offsetof(struct udphdr, len),
		  bytes);
	return frame;
}

struct frame claiming_ip_bytes(struct frame frame, size_t bytes)
{
	write_ip_length(&frame, bytes);
	return frame;
}
