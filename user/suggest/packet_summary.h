// What a suggestion needs to know of one captured packet. It is sorted as the programs would sort
// it, since the limits must cover whatever they would charge.
#pragma once

#include "replay/link.h"
#include "suggest/payload.h"

struct packet_summary {
	uint64_t time_ns;
	struct prefix source;
	struct prefix destination;
	uint16_t source_port;
	uint16_t destination_port;
	uint16_t segments;	   // above 1 for an aggregate
	uint16_t unreachable_port; // the UDP port that an ICMP error says is closed, or 0
	struct payload payload;
	uint8_t transport;
	uint8_t builtin; // the enum builtin_service that owns it when no rule does
	uint8_t tcp_bits;
	bool has_addresses : 1;
	bool is_cut : 1; // captured without its ports or flags
	bool is_echo_request : 1;
	bool hides_header : 1; // and so is refused under any rules
};

// Overwrites what lies past the frame's held bytes.
struct packet_summary packet_summary_of(struct ethernet_frame *frame, uint64_t time_ns,
					unsigned mtu_bytes);

static inline bool packet_summary_opens_connection(const struct packet_summary *summary)
{
	return (summary->tcp_bits & (TCP_BIT_SYN | TCP_BIT_ACK)) == TCP_BIT_SYN;
}

// Whether it is a whole TCP, UDP or ICMP packet to one host, and so says who talks to whom.
bool packet_summary_is_telling(const struct packet_summary *summary);

uint64_t hash_of_address(const struct prefix *address, uint64_t salt);
