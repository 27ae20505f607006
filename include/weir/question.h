// A request that a server asks about, and the programs' verdict on it.
#pragma once

#include "weir/inquiry.h"
#include "weir/requests.h"

// A test run takes less than a page, so a long head is passed in parts.
enum { QUESTION_PART_BYTES = 3072 };

enum ruling {
	RULING_NONE, // the program could not be run
	RULING_READ_ON,
	RULING_ADMITTED,
	RULING_REFUSED,
	RULING_NO_SERVICE,
};

// The next part of the request's head, in HTTP/1, follows it.
struct question {
	// The asker, who is taken for a proxy, and is the client unless the request names one.
	struct client_address asker;
	__u64 id;      // tells apart the heads that are in parts
	__u32 service; // its row for packets
	__u32 offset;  // of this part in the head
	__u32 part_bytes;

	// From the programs.
	__u32 ruling;
	__u64 wait_ns; // until its slot in a queue
	__u32 route;   // its row
	__u32 retry_after_s;
	__u16 answer; // as in struct refusal

	// For `weir why`, which has nothing charged or counted, and whose asker is a proxy only if
	// it is listed as one. A struct inquiry follows the text, and comes back with the request's
	// packet and row. The ruling refuses only what cannot be read.
	bool only_inquires;
};
