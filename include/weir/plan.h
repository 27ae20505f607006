// The read-only tables that one generation of rules compiles to.
#pragma once

#include "weir/packet.h"

enum {
	MAX_SERVICE_LIMITS = 8,
	MAX_TOP_LIMITS = 4,
	MAX_PACKET_LIMITS = MAX_SERVICE_LIMITS + MAX_TOP_LIMITS,
};

enum listing { LISTING_NONE, LISTING_DENY, LISTING_PROXY, LISTING_ALLOW };

// These come first in the service table, ahead of the services of the rules.
enum builtin_service {
	SERVICE_UNMATCHED,
	SERVICE_UNLIMITED,
	SERVICE_STRAY,
	SERVICE_NEIGHBOUR_DISCOVERY,
	SERVICE_MULTICAST_MEMBERSHIP,
	SERVICE_DHCP,
	SERVICE_ICMP_ERRORS,
	BUILTIN_SERVICE_COUNT,
};

// These come first in the counter table.
enum fixed_counter { COUNTER_UNMATCHED, COUNTER_DENIED, FIXED_COUNTER_COUNT };

// In a row of the port table, beside the tree reference: some service names this port.
#define PORT_NAMED 0x40000000U

// Limits that a packet must fit all of, and is charged to all or none of.
struct limit_group {
	__u32 first;
	__u32 count;
};

struct service_plan {
	struct limit_group enforced;
	struct limit_group dry;
	__u32 passed_counter;
	__u32 unused;
};

enum key_part {
	KEY_SOURCE = 1 << 0,
	KEY_DESTINATION = 1 << 1,
	KEY_PORT = 1 << 2,
	KEY_SOURCE_PORT = 1 << 3,
	KEY_SOURCE_LOW = 1 << 4, // the prefix is longer than 64 bits
};

// A bucket is one word: the time at which it will be full again. Each limit has a unit of time of
// its own, in which a packet or a byte costs a whole number.
struct limit_plan {
	__u64 units_per_clock_step;
	__u64 unit_cost; // of a packet, byte or connection; 0 refuses everything
	__u64 depth;	 // the burst, as a debt
	__u64 max_debt;	 // no charge leaves more, so a larger one is a leftover
	__u64 salt[FAMILY_COUNT];
	__u64 source_high_mask[FAMILY_COUNT];
	__u64 source_low_mask;
	__u64 units_per_ns;
	__u32 first_set; // with set_count, the part of the bucket table that it uses
	__u32 set_count;
	__u32 refused_counter;
	__u32 evicted_counter;
	__u16 id; // stays with the limit across reloads; never 0
	__u16 exempt_traits;
	__u8 key_parts;
	bool counts_bytes;
	bool precise_clock;
};

// Services past this many are decided outside the express lane.
enum { EXPRESS_PLAN_COUNT = 4096 };
enum express_action { EXPRESS_ACTION_NONE, EXPRESS_ACTION_PASS, EXPRESS_ACTION_LIMIT };

struct express_plan {
	struct limit_plan limit; // the service's first
	__u32 passed_counter;
	__u8 action[2];	     // for other packets, and for one that opens a connection
	bool settles_passes; // no other limit has a say
	__u8 padding[17];    // to a power of two, so that indexing is a shift
};

struct express_tables {
	__u16 row[2][PORT_COUNT]; // by transport, and by port in network order
	struct express_plan plan[EXPRESS_PLAN_COUNT];
};

// Constants that are fixed at load, so that the verifier removes what the rules do not use.
struct settings {
	__u64 tick_ns;
	__u64 flow_salt;

	__u32 list_root[FAMILY_COUNT];
	__u32 list_depth;
	__u32 classify_depth;
	__u32 largest_group;
	__u16 first_ephemeral_port;
	__u16 last_ephemeral_port;
	bool simulated; // time and frame length come from struct simulation
	bool has_lists;
	bool has_dry_limits;
	bool dry_deny;
	bool tracks_replies;
};
