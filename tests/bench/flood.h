// The frames that the benchmarks send, and the median that they report.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "weir/packet.h"

enum { FLOOD_FRAME_BYTES = 80, FLOOD_MAX_FRAME_BYTES = 1518, FLOOD_PORT = 53 };

// Pieces of rules for that port.
#define DNS(limits) "services:\n  dns: {match: [udp/53, tcp/53], limits: {" limits "}}\n"
#define EACH "each: {per: source, rate: 100 packets/s}"
#define SHARED(rate) "all: {rate: " rate "}"

enum flood_kind { FLOOD_UDP, FLOOD_SYN, FLOOD_ACK, FLOOD_RST, FLOOD_KIND_COUNT };

// It goes to 198.18.N.2 or 2001:db8:0:N::2, at the MAC address 02:00:00:00:00:02. What is left 0
// is as in the usual flood: 80 bytes of UDP, or the least TCP segment, to FLOOD_PORT.
struct flood {
	enum family family;
	enum flood_kind kind;
	enum direction direction;
	uint32_t sources; // a power of two
	uint16_t port;
	uint16_t source_port;
	uint16_t frame_bytes;
	uint8_t destination_network; // N
	bool is_of_queries;	     // UDP that asks for www.example.com, with EDNS
	bool has_vlan_tag;
	bool varies_source_port;
};

struct flood_layout {
	uint8_t source_offset;
	uint8_t transport_offset;
	uint16_t frame_bytes;
};

const char *flood_kind_name(enum flood_kind kind);
struct flood_layout flood_layout_of(const struct flood *flood);

// `frame` must have room for the layout's bytes.
void flood_write_frame(const struct flood *flood, uint8_t *frame);

// UDP or a SYN, of the usual flood's length.
void flood_frame(uint8_t frame[FLOOD_FRAME_BYTES], enum family family, enum transport transport,
		 uint16_t port);

// Sets an IPv4 frame's source, and its header's checksum.
void flood_set_source(uint8_t frame[FLOOD_FRAME_BYTES], uint32_t source);

// Ends the process if it cannot.
int flood_open_tap(const char *name);

// Sorts the samples.
double median(double *samples, size_t count);
