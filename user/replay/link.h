// Gives frames of each captured link type the Ethernet header that the programs expect.
#pragma once

#include <net/ethernet.h>

#include "rules/address.h"

enum { LINK_MAX_HELD_BYTES = 4096 };

struct ethernet_frame {
	uint8_t data[LINK_MAX_HELD_BYTES];
	size_t held_bytes;
	size_t full_bytes;
	// All that was captured past the link's header, in the capture's own buffer.
	const uint8_t *captured;
	size_t captured_bytes;
	// In a capture of all interfaces, a digest of where it was seen; otherwise 0.
	uint64_t place;
	// Only such a capture has these, and only its second kind of header the interface.
	uint8_t packet_type; // a PACKET_ of linux/if_packet.h
	uint32_t interface;
};

// Returns null for a link type that weir cannot read.
const struct link_type *link_type_find(int datalink);
bool link_type_is_cooked(const struct link_type *link);

void link_to_ethernet(const struct link_type *link, const uint8_t *data, size_t held_bytes,
		      size_t full_bytes, struct ethernet_frame *frame);

struct frame_summary {
	size_t network_offset; // past any VLAN tags
	bool ends_in_tag;
	bool is_ip;
	enum family family;
	bool has_source;
	struct prefix source;
	struct prefix destination;
	bool headers_cut; // the capture ends before the ports and flags would
};

struct frame_summary frame_summarise(const struct ethernet_frame *frame);
