// A question to the programs about a packet that has not been sent, and their answer.
#pragma once

#include "weir/packet.h"

// How one limit stands. Amounts are in its unit: packets, bytes, connections or requests.
struct limit_status {
	__u64 room;
	__u64 size;
	__u64 wait_ns;	       // until it fits; 0 if it fits now, or if time alone will not do
	__u32 refused_counter; // 0 past the service's last limit
	bool fits;
	bool is_exempt;
	bool is_excepted;
	bool lacks_text; // the request does, and so is counted under its client's address
};

// Layout 3's programs answer it too. Of the packet they read only its fields, bytes and segments.
struct inquiry {
	union {
		struct packet packet;
		struct {
			__u64 field[FIELD_COUNT];
			__u64 unread[2];
			__u32 bytes;
			__u32 segments;
			__u64 also_unread[5];
		} of_layout_3;
	};
	__u32 service;
	__u32 limit; // among the service's
	__u32 direction;

	__u8 listing;
	bool is_known;
	__u16 unused;
	struct limit_status status;
};

_Static_assert(__builtin_offsetof(struct inquiry, of_layout_3.bytes) ==
			       __builtin_offsetof(struct packet, bytes) &&
		       __builtin_offsetof(struct inquiry, of_layout_3.segments) ==
			       __builtin_offsetof(struct packet, fragment_id) &&
		       sizeof(struct packet) <= 128,
	       "one inquiry suits both layouts");
