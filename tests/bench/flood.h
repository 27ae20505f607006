// The frame that the benchmarks send, and the median that they report.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "weir/packet.h"

enum { FLOOD_FRAME_BYTES = 80, FLOOD_PORT = 53 };

// Pieces of rules for that port.
#define DNS(limits) "services:\n  dns: {match: [udp/53, tcp/53], limits: {" limits "}}\n"
#define EACH "each: {per: source, rate: 100 packets/s}"
#define SHARED(rate) "all: {rate: " rate "}"

// UDP or a SYN, to 198.18.0.2 or 2001:db8::2 at the MAC address 02:00:00:00:00:02.
void flood_frame(uint8_t frame[FLOOD_FRAME_BYTES], enum family family, enum transport transport,
		 uint16_t port);

// Sets an IPv4 frame's source, and its header's checksum.
void flood_set_source(uint8_t frame[FLOOD_FRAME_BYTES], uint32_t source);

// Ends the process if it cannot.
int flood_open_tap(const char *name);

// Sorts the samples.
double median(double *samples, size_t count);
