// What tells a datagram that opens a flow from a server's answer. Times are the seconds of
// CLOCK_MONOTONIC.
#pragma once

#include "weir/packet.h"

// A host that has sent to a local port unasked. The table is direct-mapped, and a row is read and
// written as one word.
union caller {
	__u64 word;
	struct {
		__u32 tag;
		__u32 lapses_s;
	};
};

// The word of the last row is the time, in nanoseconds, from which the others can be believed.
// Until XDP has been attached for a moment, a server still answers clients that it has not seen.
enum { CALLER_SLOTS = 65536, CALLERS_BELIEVED_ROW = CALLER_SLOTS, CALLER_ROWS = CALLER_SLOTS + 1 };

// A row for each UDP port, and then one for each protocol that has no ports.
enum { LOCAL_PORT_ROWS = PORT_COUNT + 256 };

struct local_port {
	__u32 asks_until_s;   // a flow that it opened may last so long
	__u32 serves_until_s; // it has answered a caller
};
