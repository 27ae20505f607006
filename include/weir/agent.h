// What the agent and the programs tell each other.
#pragma once

#include "weir/calls.h"
#include "weir/packet.h"

// All of it holds only until the heartbeat ends.
struct agent_state {
	__u64 heartbeat_ends_ns;
	__u64 next_ticket;
	__u16 busy_port[FAMILY_COUNT]; // on the loopback address
	__u16 newest_layout;	       // that the agent reads; one that reads 3 leaves it 0
	bool sees_nat; // in the host's rules; it looks only if it may hold packets of loopback
	__u8 unused;
	__u32 shed_share[PRIORITY_COUNT];
};

// A held packet travels to the agent and back through a tap, with a ticket's number in place of
// the last four bytes of its source MAC address. The programs issue the tickets in the first half
// of the table, and the agent those in the second.
enum { TICKETS_EACH_WAY = 16384, TICKET_NUMBER_OFFSET = 8 };

// In a ticket's interface index: the agent had no room for the packet, which comes back only to be
// counted. Layout 3 finds no such interface, and so drops it too.
#define TICKET_REFUSED 0x80000000U

struct ticket {
	__u64 release_ns;
	__u32 number;
	__u32 replaced_bytes;
	__u32 ifindex;
	__u32 mark;
	__u32 priority;
	__u32 direction;
};
