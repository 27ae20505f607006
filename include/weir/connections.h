// The table of open connections, and the counts that `concurrent` limits keep of them.
#pragma once

#include "weir/calls.h"
#include "weir/plan.h"

enum {
	CONNECTION_SET_SLOTS = 16,
	CONN_COUNT_SET_WORDS = 8,
	CONN_COUNT_SETS_PER_CONNECTION_SET = 4
};

// Other tags are odd, and have this bit for an outbound service.
#define CONNECTION_TAG_OUTBOUND 2ULL
enum { CONNECTION_FREE = 0, CONNECTION_CHANGING = 2 };

static inline bool connection_tag_is_taken(__u64 tag)
{
	return tag & 1;
}

struct connection_tags {
	__u64 tag[CONNECTION_SET_SLOTS];
};

struct endpoint {
	__u64 high;
	__u64 low;
	__u64 port;
};

struct connection {
	struct endpoint local;
	struct endpoint remote;
	__u32 counts[MAX_CONNLIMITS]; // that it is in: each 1 + the index of a word, or 0
	__u32 connlimit_hash;	      // of its service, when it was counted
	__u32 seen_s;
	__u16 service_id;
	__u8 family;
	__u8 direction;
	bool has_socket; // so the kernel knows whether it is open; a forwarded one has none
	bool verified;	 // its last ACK matched a SYN-ACK that weir saw
	bool is_bound;	 // its socket is, to a device other than loopback
};

// The end of a connection that is behind this host, as in a container.
struct forwarded_end {
	struct return_path path;
	__u32 heard_s;
	__u32 unanswered; // keep-alives since then
};

// Each is as large as a connection, so the largest tables share them.
#define MAX_FORWARDED_ENDS (1U << 18)

static inline __u32 forwarded_end_count(__u32 connection_sets)
{
	return connection_sets < MAX_FORWARDED_ENDS / CONNECTION_SET_SLOTS
		       ? connection_sets * CONNECTION_SET_SLOTS
		       : MAX_FORWARDED_ENDS;
}

// A word is the top of a key's tag over its count of connections. With a count of 0 it is free.
#define CONN_COUNT_MASK 0xffffffULL

struct conn_count_set {
	__u64 word[CONN_COUNT_SET_WORDS];
};

// A set that the table of connections has grown by.
struct grown_connections {
	struct connection_tags tags;
	struct connection connection[CONNECTION_SET_SLOTS];
};

// Each has a bit for every level that its table has grown by, from the lowest on.
struct growth {
	__u64 connection_levels;
	__u64 count_levels;
};

// The most sets that the connections grow by: 131,072 at the default capacity. The counts, whose
// sets are half as wide, grow by twice that. It differs with the table's own size, so that a reload
// replaces them together.
static inline __u32 most_grown_sets(__u32 connection_sets)
{
	return connection_sets ? connection_sets + 31 * 4096 : 0;
}
