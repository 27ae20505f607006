#include "suggest/packet_summary.h"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "datapath/load/simulator.h"
#include "weir/state.h"

enum {
	VLAN_TAG_BYTES = 4,
	VLAN_ID_MASK = 0xfff,
	MAX_NETWORK_OFFSET = ETHER_HDR_LEN + MAX_VLAN_TAGS * VLAN_TAG_BYTES,
	EXTENSION_HEADER_BYTES = 8,
	ICMP_HEADER_BYTES = 8,
	ANY_HOP_LIMIT = -1,
	MEMBERSHIP_HOP_LIMIT = 1,
	ON_LINK_HOP_LIMIT = 255,
	MLD2_LISTENER_REPORT = 143,
};

static const struct essential_icmp {
	enum family family;
	uint8_t first_type;
	uint8_t last_type;
	int hop_limit;
	enum builtin_service service;
} essential_icmp[] = {
	{ FAMILY_V4, ICMP_UNREACH, ICMP_UNREACH, ANY_HOP_LIMIT, SERVICE_ICMP_ERRORS },
	{ FAMILY_V4, ICMP_TIMXCEED, ICMP_PARAMPROB, ANY_HOP_LIMIT, SERVICE_ICMP_ERRORS },
	{ FAMILY_V6, ICMP6_DST_UNREACH, ICMP6_PARAM_PROB, ANY_HOP_LIMIT, SERVICE_ICMP_ERRORS },
	{ FAMILY_V6, ND_ROUTER_SOLICIT, ND_REDIRECT, ON_LINK_HOP_LIMIT,
	  SERVICE_NEIGHBOUR_DISCOVERY },
	{ FAMILY_V6, MLD_LISTENER_QUERY, MLD_LISTENER_REDUCTION, MEMBERSHIP_HOP_LIMIT,
	  SERVICE_MULTICAST_MEMBERSHIP },
	{ FAMILY_V6, MLD2_LISTENER_REPORT, MLD2_LISTENER_REPORT, MEMBERSHIP_HOP_LIMIT,
	  SERVICE_MULTICAST_MEMBERSHIP },
};

struct cursor {
	const uint8_t *data;
	const struct ethernet_frame *frame;
	size_t readable_bytes;
	size_t full_bytes;
	size_t network_offset;
	size_t offset; // of the next header
	size_t end;    // of the IP packet
	bool v4;
	bool is_first_fragment;
	bool has_given_up; // on a chain of extension headers
	uint8_t protocol;
	uint8_t hop_limit;
};

// Fails unless the frame holds that much, `skip` bytes past the next header's start.
static bool peek(const struct cursor *at, size_t skip, void *header, size_t bytes)
{
	if (at->offset + skip + bytes > at->readable_bytes)
		return false;
	memcpy(header, at->data + at->offset + skip, bytes);
	return true;
}

static bool read_length(struct cursor *at, size_t claimed_bytes, size_t uncounted_bytes)
{
	size_t claimed_end = at->offset + claimed_bytes + uncounted_bytes;

	at->end = claimed_bytes ? claimed_end : at->full_bytes;
	return claimed_end <= at->full_bytes;
}

// This and the other readers fail for a stray packet, which any later fragment may be.
static bool read_ipv4(struct cursor *at)
{
	struct ip ip;

	if (!peek(at, 0, &ip, sizeof(ip)) || !read_length(at, ntohs(ip.ip_len), 0) ||
	    ip.ip_v != 4 || ip.ip_hl < 5 || (ntohs(ip.ip_off) & IP_OFFMASK))
		return false;
	at->is_first_fragment = ntohs(ip.ip_off) & IP_MF;
	at->protocol = ip.ip_p;
	at->hop_limit = ip.ip_ttl;
	at->offset += (size_t)ip.ip_hl * 4;
	return true;
}

static bool is_extension_header(uint8_t protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_AH ||
	       protocol == IPPROTO_DSTOPTS;
}

static bool read_extension_header(struct cursor *at)
{
	struct ip6_frag header; // the others have their length in its reserved byte

	if (!peek(at, 0, &header, sizeof(header)))
		return false;
	if (at->protocol == IPPROTO_FRAGMENT) {
		if (header.ip6f_offlg & IP6F_OFF_MASK)
			return false;
		at->is_first_fragment |= (header.ip6f_offlg & IP6F_MORE_FRAG) != 0;
	} else {
		at->offset += (size_t)header.ip6f_reserved * (at->protocol == IPPROTO_AH ? 4 : 8);
	}
	at->offset += EXTENSION_HEADER_BYTES;
	at->protocol = header.ip6f_nxt;
	return true;
}

static bool read_ipv6(struct cursor *at)
{
	struct ip6_hdr ip;

	if (!peek(at, 0, &ip, sizeof(ip)) || !read_length(at, ntohs(ip.ip6_plen), sizeof(ip)) ||
	    ip.ip6_vfc >> 4 != 6)
		return false;
	at->protocol = ip.ip6_nxt;
	at->hop_limit = ip.ip6_hlim;
	at->offset += sizeof(ip);
	for (int headers = 1; is_extension_header(at->protocol) && !at->has_given_up; headers++) {
		if (!read_extension_header(at))
			return false;
		at->has_given_up =
			at->offset > at->network_offset + MAX_IP_HEADER_BYTES ||
			(headers == MAX_EXTENSION_HEADERS && is_extension_header(at->protocol));
	}
	return !at->has_given_up;
}

static bool read_header(const struct cursor *at, void *header, size_t bytes)
{
	return at->offset + bytes <= at->end && peek(at, 0, header, bytes);
}

// A capture shows what GRO has joined, where XDP sees each packet.
static uint16_t segments_of(const struct cursor *at, size_t transport_header_bytes,
			    unsigned mtu_bytes)
{
	size_t header_bytes = at->offset + transport_header_bytes - at->network_offset;
	size_t ip_bytes = at->end - at->network_offset;

	if (ip_bytes <= mtu_bytes || header_bytes >= mtu_bytes || at->is_first_fragment)
		return 1;
	return (uint16_t)MIN(howmany(ip_bytes - header_bytes, mtu_bytes - header_bytes),
			     MAX_PACKET_SEGMENTS);
}

static struct payload read_payload(const struct cursor *at, size_t transport_header_bytes)
{
	size_t start = at->offset + transport_header_bytes;
	size_t end = MIN(at->end, ETHER_HDR_LEN + at->frame->captured_bytes);

	if (start >= end)
		return (struct payload){ 0 };
	return (at->protocol == IPPROTO_TCP ? payload_of : payload_of_datagram)(
		at->frame->captured + (start - ETHER_HDR_LEN), end - start, at->end - start);
}

static bool read_tcp(const struct cursor *at, unsigned mtu_bytes, struct packet_summary *summary)
{
	struct tcphdr tcp;

	if (!read_header(at, &tcp, sizeof(tcp)))
		return false;
	summary->transport = TRANSPORT_TCP;
	summary->source_port = ntohs(tcp.th_sport);
	summary->destination_port = ntohs(tcp.th_dport);
	summary->tcp_bits = tcp.th_flags;
	if (!(tcp.th_flags & TCP_BIT_SYN))
		summary->segments = segments_of(at, (size_t)tcp.th_off * 4, mtu_bytes);
	summary->payload = read_payload(at, (size_t)tcp.th_off * 4);
	return true;
}

static bool read_udp(const struct cursor *at, unsigned mtu_bytes, struct packet_summary *summary)
{
	struct udphdr udp;

	if (!read_header(at, &udp, sizeof(udp)))
		return false;
	summary->transport = TRANSPORT_UDP;
	summary->source_port = ntohs(udp.uh_sport);
	summary->destination_port = ntohs(udp.uh_dport);
	if (at->v4 ? summary->destination_port == DHCP_CLIENT_PORT &&
			     summary->source_port == DHCP_SERVER_PORT
		   : summary->destination_port == DHCPV6_CLIENT_PORT)
		summary->builtin = SERVICE_DHCP;
	summary->segments = segments_of(at, sizeof(udp), mtu_bytes);
	summary->payload = read_payload(at, sizeof(udp));
	return true;
}

static uint16_t quoted_udp_port(struct cursor quoted)
{
	struct udphdr udp;

	quoted.offset += ICMP_HEADER_BYTES;
	quoted.full_bytes = SIZE_MAX; // only the start of the packet is quoted
	if ((quoted.v4 ? read_ipv4(&quoted) : read_ipv6(&quoted)) &&
	    quoted.protocol == IPPROTO_UDP && peek(&quoted, 0, &udp, sizeof(udp)))
		return ntohs(udp.uh_dport);
	return 0;
}

static bool read_icmp(const struct cursor *at, struct packet_summary *summary)
{
	struct icmphdr icmp;

	if (!read_header(at, &icmp, sizeof(icmp)))
		return false;
	summary->transport = TRANSPORT_ICMP;
	summary->is_echo_request = icmp.type == (at->v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
	for (size_t i = 0; i < ARRAY_LENGTH(essential_icmp); i++) {
		const struct essential_icmp *kind = &essential_icmp[i];

		if ((kind->family == FAMILY_V4) == at->v4 && icmp.type >= kind->first_type &&
		    icmp.type <= kind->last_type &&
		    (kind->hop_limit == ANY_HOP_LIMIT || kind->hop_limit == at->hop_limit))
			summary->builtin = (uint8_t)kind->service;
	}
	if (at->v4 ? icmp.type == ICMP_UNREACH && icmp.code == ICMP_UNREACH_PORT
		   : icmp.type == ICMP6_DST_UNREACH && icmp.code == ICMP6_DST_UNREACH_NOPORT)
		summary->unreachable_port = quoted_udp_port(*at);
	return true;
}

static bool read_layers(struct cursor *at, unsigned mtu_bytes, struct packet_summary *summary)
{
	if (at->offset > MAX_NETWORK_OFFSET || !(at->v4 ? read_ipv4(at) : read_ipv6(at)))
		return false;
	if (at->protocol == IPPROTO_TCP)
		return read_tcp(at, mtu_bytes, summary);
	if (at->protocol == IPPROTO_UDP)
		return read_udp(at, mtu_bytes, summary);
	if (at->protocol == (at->v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		return read_icmp(at, summary);
	if (at->v4 && at->protocol == IPPROTO_IGMP && at->hop_limit == MEMBERSHIP_HOP_LIMIT)
		summary->builtin = SERVICE_MULTICAST_MEMBERSHIP;
	return at->offset <= at->end;
}

static bool has_too_many_tags_with_a_priority_tag(const struct cursor *at)
{
	for (size_t tag = ETHER_HDR_LEN;
	     at->network_offset > MAX_NETWORK_OFFSET && tag <= MAX_NETWORK_OFFSET;
	     tag += VLAN_TAG_BYTES)
		if (!((at->data[tag] << 8 | at->data[tag + 1]) & VLAN_ID_MASK))
			return true;
	return false;
}

// A replay reads zeros for what the capture left out.
static void fill_with_zeros(struct ethernet_frame *frame)
{
	size_t readable_bytes = MIN(frame->full_bytes, SIMULATOR_MAX_FRAME_BYTES);

	if (frame->held_bytes < readable_bytes)
		memset(frame->data + frame->held_bytes, 0, readable_bytes - frame->held_bytes);
	frame->held_bytes = readable_bytes;
}

struct packet_summary packet_summary_of(struct ethernet_frame *frame, uint64_t time_ns,
					unsigned mtu_bytes)
{
	struct frame_summary link = frame_summarise(frame);
	struct packet_summary summary = { .time_ns = time_ns,
					  .segments = 1,
					  .transport = TRANSPORT_OTHER,
					  .has_addresses = link.has_source,
					  .is_cut = link.headers_cut };

	fill_with_zeros(frame);
	if (!link.has_source)
		link = frame_summarise(frame);
	summary.source = link.source;
	summary.destination = link.destination;

	struct cursor at = { .data = frame->data,
			     .frame = frame,
			     .readable_bytes = frame->held_bytes,
			     .full_bytes = frame->full_bytes,
			     .network_offset = link.network_offset,
			     .offset = link.network_offset,
			     .v4 = link.family == FAMILY_V4 };

	if (link.is_ip ? !read_layers(&at, mtu_bytes, &summary)
		       : link.ends_in_tag || at.offset > MAX_NETWORK_OFFSET) {
		summary.builtin = SERVICE_STRAY;
		summary.hides_header = at.is_first_fragment || at.has_given_up ||
				       has_too_many_tags_with_a_priority_tag(&at);
	}
	return summary;
}

bool packet_summary_is_telling(const struct packet_summary *summary)
{
	const struct prefix *to = &summary->destination;
	bool is_to_many = to->address[0] >= (to->family == FAMILY_V4 ? 224 : 0xff);

	return summary->transport != TRANSPORT_OTHER && !summary->is_cut && !is_to_many;
}

uint64_t hash_of_address(const struct prefix *address, uint64_t salt)
{
	uint64_t halves[2];

	memcpy(halves, address->address, sizeof(halves));
	return hash_mix(hash_mix(hash_mix(salt << 1 | address->family) ^ halves[0]) ^ halves[1]);
}
