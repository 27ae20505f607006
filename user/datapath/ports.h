// What /proc says of this host's ports. It is read only when asked for, and then four times a
// second at most.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "weir/packet.h"

enum port_state {
	PORT_BOUND = 1 << 0,  // a socket listens there
	PORT_UNREAD = 1 << 1, // datagrams keep waiting for the server to read them
};

struct host_ports {
	const char *root; // under which /proc is; without one, the states stay as they are
	uint64_t read_ns[TRANSPORT_UDP + 1];
	uint8_t states[TARGET_ICMP];	     // by target_of()
	uint8_t unread_readings[PORT_COUNT]; // in a row, of each UDP port
};

// Whether any of the targets from `first` to `last` has the state. `ports` may be null.
bool host_ports_have(struct host_ports *ports, uint32_t first, uint32_t last, enum port_state state,
		     uint64_t now_ns);
