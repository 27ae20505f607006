// What parsing and classifying learn of a packet. Every later stage only reads it.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

enum direction { DIRECTION_IN, DIRECTION_OUT, DIRECTION_COUNT };
enum family { FAMILY_V4, FAMILY_V6, FAMILY_COUNT };
// The last is no packet's. It is of a request whose sender TCP has proved, or a server vouches for.
enum transport { TRANSPORT_TCP, TRANSPORT_UDP, TRANSPORT_ICMP, TRANSPORT_OTHER, TRANSPORT_REQUEST };

// Sets of transports, with a bit for each.
enum {
	ALL_TRANSPORTS = (2 << TRANSPORT_OTHER) - 1,
	// Their packets do not show which end opened the flow.
	TRANSPORTS_WITH_CALLERS = 1 << TRANSPORT_UDP | 1 << TRANSPORT_OTHER,
};

// The values that a lookup tree can branch on, in host byte order. An IPv4 address fills the top
// 32 bits of the high half, so that a prefix is the same mask in both families.
enum field {
	FIELD_SOURCE_HIGH,
	FIELD_SOURCE_LOW,
	FIELD_DESTINATION_HIGH,
	FIELD_DESTINATION_LOW,
	FIELD_SOURCE_PORT,
	FIELD_DESTINATION_PORT,
	FIELD_FAMILY,
	FIELD_SPARED, // 1 for essential traffic and replies, which broad rules leave alone
	FIELD_COUNT,
};

// A service's tree never asks for the port, which has led to it, so there this number stands for
// the packet's origin. Such nodes come before all others.
#define FIELD_ORIGIN FIELD_DESTINATION_PORT

// Which interface a packet is on, and which cgroup sent it. Each is 0 unless a service names it.
// An interface's number is of one plan, and a cgroup's is a digest of its path.
static inline __u64 origin_of(__u32 interface, __u32 cgroup)
{
	return (__u64)interface << 32 | cgroup;
}

// A limit names the traits that put a packet outside it.
enum trait {
	TRAIT_NO_NEW_CONNECTION = 1 << 0,
	TRAIT_FROM_PROXY = 1 << 1,
	TRAIT_SPARED = 1 << 2,
	TRAIT_FIRST_FRAGMENT = 1 << 3,
	TRAIT_LATER_FRAGMENT = 1 << 4,
	TRAIT_FOLLOWS_FIRST = 1 << 5, // a later fragment whose first was seen
	TRAIT_NO_ADDRESSES = 1 << 6,
	TRAIT_ECHO_REQUEST = 1 << 7,
	// The kernel might find a transport header where the parser cannot, which serves only to
	// slip past filters (RFC 1858, RFC 7112).
	TRAIT_HIDES_HEADER = 1 << 8,
	TRAIT_ALLOWED = 1 << 9,
	TRAIT_MAY_BE_LISTED = 1 << 10, // without it, the other host is not listed
	TRAIT_ALWAYS = 1 << 11,	       // of every packet that was parsed
	TRAIT_ECHO_REPLY = 1 << 12,
	TRAIT_REPLY = 1 << 13, // to a flow that this host opened
};

// How far the parser goes. The last counts extension headers, and is within what tc can pull.
enum { MAX_VLAN_TAGS = 2, MAX_EXTENSION_HEADERS = 12, MAX_IP_HEADER_BYTES = 1024 };

enum tcp_bit {
	TCP_BIT_FIN = 0x01,
	TCP_BIT_SYN = 0x02,
	TCP_BIT_RST = 0x04,
	TCP_BIT_PSH = 0x08,
	TCP_BIT_ACK = 0x10,
	TCP_BIT_URG = 0x20,
};

enum {
	DHCP_SERVER_PORT = 67,
	DHCP_CLIENT_PORT = 68,
	DHCPV6_CLIENT_PORT = 546,
	DHCPV6_SERVER_PORT = 547,
};

struct packet {
	__u64 field[FIELD_COUNT];
	union {
		__u32 sequence;
		__u32 echo_id;
		__u32 granted_probe; // of a request: the epoch of a breaker that let its connection
				     // be made
	};
	__u32 acknowledgement;
	__u32 payload_bytes; // of TCP or UDP; only tc finds it
	union {
		struct {
			__u32 segments; // above 1 for a GSO aggregate
			__u32 bytes;	// IP bytes on the wire, over all segments
		};
		__u32 amounts[2]; // by whether a limit counts bytes
	};
	union {
		__u32 fragment_id;
		__u32 reader; // of a request: the index of the one that has its values
	};
	// What a first UDP fragment pays for the rest of its datagram. A later fragment has the
	// part that was paid for it, negated.
	__s32 prepaid_bytes;
	__u16 network_offset;
	__u16 transport_offset;
	__u16 traits;
	__u8 transport;
	__u8 tcp_bits;
	__u8 builtin; // the enum builtin_service that owns it when no rule does
	__u8 protocol;
	__u8 hop_limit;
	__u8 transport_header_bytes;
	__u64 origin; // see origin_of(); set only if some service is narrowed by it
};

// The port table has a row for each TCP and UDP port, one for ICMP and one for each other protocol.
// Then TCP and UDP each have one for packets whose ports are not known.
enum {
	PORT_COUNT = 65536,
	PROTOCOL_COUNT = 256,
	TARGET_ICMP = 2 * PORT_COUNT,
	TARGET_OTHER = TARGET_ICMP + 1,
	TARGET_LAST_OTHER = TARGET_OTHER + PROTOCOL_COUNT - 1,
	TARGET_PORTLESS = TARGET_LAST_OTHER + 1,
	TARGET_COUNT = TARGET_PORTLESS + TRANSPORT_UDP + 1,
};

// For TRANSPORT_OTHER, the protocol stands in the place of the port.
static inline __u32 target_of(__u32 transport, __u32 port)
{
	if (transport <= TRANSPORT_UDP)
		return transport * PORT_COUNT + port;
	return transport == TRANSPORT_ICMP ? TARGET_ICMP : TARGET_OTHER + port % PROTOCOL_COUNT;
}

static inline bool packet_opens_connection(const struct packet *packet)
{
	return !(packet->traits & TRAIT_NO_NEW_CONNECTION);
}

static inline bool packet_is_fragment(const struct packet *packet)
{
	return packet->traits & (TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT);
}

// What a ban, a switch or a breaker refuses: anything but the rest of a TCP connection.
static inline bool packet_is_new_work(const struct packet *packet)
{
	return packet->transport != TRANSPORT_TCP || packet_opens_connection(packet);
}

static inline void packet_swap_addresses(struct packet *packet)
{
	__u64 high = packet->field[FIELD_SOURCE_HIGH], low = packet->field[FIELD_SOURCE_LOW];

	packet->field[FIELD_SOURCE_HIGH] = packet->field[FIELD_DESTINATION_HIGH];
	packet->field[FIELD_SOURCE_LOW] = packet->field[FIELD_DESTINATION_LOW];
	packet->field[FIELD_DESTINATION_HIGH] = high;
	packet->field[FIELD_DESTINATION_LOW] = low;
}

static inline void packet_reverse(struct packet *packet)
{
	__u64 port = packet->field[FIELD_SOURCE_PORT];

	packet_swap_addresses(packet);
	packet->field[FIELD_SOURCE_PORT] = packet->field[FIELD_DESTINATION_PORT];
	packet->field[FIELD_DESTINATION_PORT] = port;
}
