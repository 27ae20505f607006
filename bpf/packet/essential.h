// Recognises the traffic that keeps a host on its network. Each kind has a budget of its own, so
// that forged ICMP errors from afar cannot starve neighbour discovery.
#pragma once

#include <linux/in.h>

#include "core/maps.h"

enum {
	ON_LINK_HOP_LIMIT = 255, // no router forwards a packet and leaves this
	MEMBERSHIP_HOP_LIMIT = 1,
};

enum icmp_type {
	ICMP4_ECHO_REPLY = 0,
	ICMP4_UNREACHABLE = 3,
	ICMP4_ECHO_REQUEST = 8,
	ICMP4_TIME_EXCEEDED = 11,
	ICMP4_PARAMETER_PROBLEM = 12,
	ICMP6_UNREACHABLE = 1,
	ICMP6_PARAMETER_PROBLEM = 4,
	ICMP6_ECHO_REQUEST = 128,
	ICMP6_ECHO_REPLY = 129,
	ICMP6_MLD_QUERY = 130,
	ICMP6_MLD_DONE = 132,
	ICMP6_ROUTER_SOLICITATION = 133,
	ICMP6_REDIRECT = 137,
	ICMP6_MLD2_REPORT = 143,
};

static __always_inline void packet_spare(struct packet *packet)
{
	packet->traits |= TRAIT_SPARED;
	packet->field[FIELD_SPARED] = 1;
}

static __always_inline void essential_note(struct packet *packet, enum builtin_service service)
{
	packet->builtin = (__u8)service;
	packet_spare(packet);
}

// It ceases to be if it is past its budget.
static __always_inline bool is_essential(const struct packet *packet)
{
	return packet->builtin > SERVICE_STRAY && (packet->traits & TRAIT_SPARED);
}

// A server's message to a client; essential_note_outbound() adds the other way.
static __always_inline void essential_note_udp(struct packet *packet, enum family family)
{
	if (unlikely(packet->field[FIELD_DESTINATION_PORT] ==
		     (family == FAMILY_V4 ? DHCP_CLIENT_PORT : DHCPV6_CLIENT_PORT)) &&
	    (family == FAMILY_V6 || packet->field[FIELD_SOURCE_PORT] == DHCP_SERVER_PORT))
		essential_note(packet, SERVICE_DHCP);
}

static __always_inline void essential_note_outbound(struct packet *packet)
{
	bool v4 = packet->field[FIELD_FAMILY] == FAMILY_V4;

	if (packet->transport == TRANSPORT_UDP &&
	    packet->field[FIELD_SOURCE_PORT] == (v4 ? DHCP_CLIENT_PORT : DHCPV6_CLIENT_PORT) &&
	    packet->field[FIELD_DESTINATION_PORT] == (v4 ? DHCP_SERVER_PORT : DHCPV6_SERVER_PORT))
		essential_note(packet, SERVICE_DHCP);
}

static __always_inline void essential_note_icmp(struct packet *packet, enum family family,
						__u8 type)
{
	if (family == FAMILY_V4) {
		if (type == ICMP4_UNREACHABLE || type == ICMP4_TIME_EXCEEDED ||
		    type == ICMP4_PARAMETER_PROBLEM)
			essential_note(packet, SERVICE_ICMP_ERRORS);
	} else if (type >= ICMP6_UNREACHABLE && type <= ICMP6_PARAMETER_PROBLEM) {
		essential_note(packet, SERVICE_ICMP_ERRORS);
	} else if (type >= ICMP6_ROUTER_SOLICITATION && type <= ICMP6_REDIRECT) {
		if (packet->hop_limit == ON_LINK_HOP_LIMIT)
			essential_note(packet, SERVICE_NEIGHBOUR_DISCOVERY);
	} else if ((type >= ICMP6_MLD_QUERY && type <= ICMP6_MLD_DONE) ||
		   type == ICMP6_MLD2_REPORT) {
		if (packet->hop_limit == MEMBERSHIP_HOP_LIMIT)
			essential_note(packet, SERVICE_MULTICAST_MEMBERSHIP);
	}
}

static __always_inline void essential_note_other(struct packet *packet, enum family family)
{
	if (family == FAMILY_V4 && packet->protocol == IPPROTO_IGMP &&
	    packet->hop_limit == MEMBERSHIP_HOP_LIMIT)
		essential_note(packet, SERVICE_MULTICAST_MEMBERSHIP);
}
