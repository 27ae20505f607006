#include "replay/link.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <pcap/dlt.h>
#include <pcap/sll.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/memory.h"

enum {
	TYPE_FROM_IP_VERSION = -1,
	TYPE_OFFSET = 12,
	VLAN_TAG_BYTES = 4,
	PORTS_BYTES = 4,
	TCP_THROUGH_FLAGS_BYTES = 14,
};

struct link_type {
	int datalink;
	unsigned header_bytes;
	int type_offset;
	// The part of a cooked header that says where the packet was seen, and which way it went.
	unsigned place_offset;
	unsigned place_bytes;
};

static const struct link_type link_types[] = {
	{ DLT_EN10MB, ETHER_HDR_LEN, TYPE_OFFSET, 0, 0 },
	{ DLT_LINUX_SLL, 16, 14, 0, 14 },
	{ DLT_LINUX_SLL2, 20, 0, 4, 7 },
	{ DLT_RAW, 0, TYPE_FROM_IP_VERSION, 0, 0 },
	{ DLT_IPV4, 0, TYPE_FROM_IP_VERSION, 0, 0 },
	{ DLT_IPV6, 0, TYPE_FROM_IP_VERSION, 0, 0 },
	// Their header is an address family, whose number and byte order vary with the system.
	{ DLT_NULL, 4, TYPE_FROM_IP_VERSION, 0, 0 },
	{ DLT_LOOP, 4, TYPE_FROM_IP_VERSION, 0, 0 },
};

const struct link_type *link_type_find(int datalink)
{
	for (size_t i = 0; i < ARRAY_LENGTH(link_types); i++)
		if (link_types[i].datalink == datalink)
			return &link_types[i];
	return NULL;
}

bool link_type_is_cooked(const struct link_type *link)
{
	return link->place_bytes;
}

static uint16_t read_u16(const uint8_t *bytes)
{
	return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static uint16_t type_of(const struct link_type *link, const uint8_t *data, size_t held_bytes)
{
	if (link->type_offset != TYPE_FROM_IP_VERSION)
		return held_bytes >= link->header_bytes ? read_u16(data + link->type_offset) : 0;

	int version = held_bytes > link->header_bytes ? data[link->header_bytes] >> 4 : 0;

	if (version == 4)
		return ETHERTYPE_IP;
	return version == 6 ? ETHERTYPE_IPV6 : 0;
}

static void read_place(const struct link_type *link, const uint8_t *header,
		       struct ethernet_frame *frame)
{
	frame->place = hash_bytes(0, header + link->place_offset, link->place_bytes) | 1;
	if (link->datalink == DLT_LINUX_SLL) {
		frame->packet_type = (uint8_t)read_u16(header);
		return;
	}
	frame->packet_type = header[offsetof(struct sll2_header, sll2_pkttype)];
	memcpy(&frame->interface, header + offsetof(struct sll2_header, sll2_if_index),
	       sizeof(frame->interface));
}

void link_to_ethernet(const struct link_type *link, const uint8_t *data, size_t held_bytes,
		      size_t full_bytes, struct ethernet_frame *frame)
{
	size_t header_bytes = MIN(link->header_bytes, held_bytes);
	size_t payload_bytes = MIN(held_bytes - header_bytes, sizeof(frame->data) - ETHER_HDR_LEN);
	uint16_t type = htons(type_of(link, data, held_bytes));

	memset(frame->data, 0, TYPE_OFFSET);
	memcpy(frame->data + TYPE_OFFSET, &type, sizeof(type));
	memcpy(frame->data + ETHER_HDR_LEN, data + header_bytes, payload_bytes);
	frame->held_bytes = ETHER_HDR_LEN + payload_bytes;
	frame->full_bytes = ETHER_HDR_LEN + MAX(full_bytes, held_bytes) - header_bytes;
	frame->place = frame->interface = frame->packet_type = 0;
	if (link_type_is_cooked(link) && held_bytes >= link->header_bytes)
		read_place(link, data, frame);
	frame->captured = data + header_bytes;
	frame->captured_bytes = held_bytes - header_bytes;
}

static bool is_vlan(uint16_t type)
{
	return type == ETH_P_8021Q || type == ETH_P_8021AD;
}

struct frame_summary frame_summarise(const struct ethernet_frame *frame)
{
	struct frame_summary summary = { 0 };
	size_t offset = ETHER_HDR_LEN;
	uint16_t type = read_u16(frame->data + TYPE_OFFSET);

	for (; is_vlan(type) && offset + VLAN_TAG_BYTES <= frame->held_bytes;
	     offset += VLAN_TAG_BYTES)
		type = read_u16(frame->data + offset + 2);
	summary.network_offset = offset;
	summary.ends_in_tag = is_vlan(type);
	summary.is_ip = type == ETHERTYPE_IP || type == ETHERTYPE_IPV6;
	if (!summary.is_ip)
		return summary;

	const uint8_t *ip = frame->data + offset;
	bool v4 = type == ETHERTYPE_IP;
	size_t needed_bytes = offset + (v4 ? sizeof(struct ip) : sizeof(struct ip6_hdr));

	summary.family = v4 ? FAMILY_V4 : FAMILY_V6;
	summary.has_source = needed_bytes <= frame->held_bytes;
	if (summary.has_source) {
		uint8_t protocol =
			ip[v4 ? offsetof(struct ip, ip_p) : offsetof(struct ip6_hdr, ip6_nxt)];

		summary.source.family = (uint8_t)summary.family;
		summary.source.length = (uint8_t)family_bits(summary.source.family);
		memcpy(summary.source.address,
		       ip + (v4 ? offsetof(struct ip, ip_src) : offsetof(struct ip6_hdr, ip6_src)),
		       summary.source.length / 8);
		summary.destination = summary.source;
		memcpy(summary.destination.address,
		       ip + (v4 ? offsetof(struct ip, ip_dst) : offsetof(struct ip6_hdr, ip6_dst)),
		       summary.source.length / 8);
		needed_bytes += protocol == IPPROTO_TCP ? TCP_THROUGH_FLAGS_BYTES : PORTS_BYTES;
	}
	summary.headers_cut = frame->held_bytes < MIN(needed_bytes, frame->full_bytes);
	return summary;
}
