// A question to the programs about a packet that has not been sent, and their answer.
#pragma once

#include "weir/packet.h"

// How one limit stands. Amounts are in its unit: packets, bytes or connections.
struct limit_status {
	__u64 room;
	__u64 size;
	__u64 wait_ns;	       // until it fits; 0 if it fits now, or if time alone will not do
	__u32 refused_counter; // 0 past the service's last limit
	bool fits;
	bool is_exempt;
	bool is_excepted;
	__u8 unused;
};

// Layout 3's programs answer it too, and take 128 bytes for the packet.
struct inquiry {
	union {
		struct packet packet;
		__u8 room[128];
	};
	__u32 service;
	__u32 limit; // among the service's
	__u32 direction;

	__u8 listing;
	bool is_known;
	__u16 unused;
	struct limit_status status;
};
