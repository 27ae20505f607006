// Calls, as the programs observe them and the agent judges them. A call is a request and the first
// byte of its answer.
#pragma once

#include <stdbool.h>

#include "weir/state.h"

enum { CALL_SETS = 16384, PEER_BREAKER_SETS = 2048, CALL_EVENT_RING_BYTES = 1 << 20 };

// A datagram that has waited so long, with no timeout set, was never going to be answered.
#define DATAGRAM_PATIENCE_NS 5000000000ULL

// The low bits of a call's state, under the time at which it began. Both sides change the state
// only by exchange, so exactly one of them reports each outcome.
enum call_state {
	CALL_PENDING = 1 << 0,
	CALL_CONNECTING = 1 << 1, // it awaits the answer to its SYN
	CALL_COUNTED = 1 << 2,	  // as slow, by the agent, while it was still pending
	CALL_UNTIMED = 1 << 3,	  // the wait is not, or may not be, the responder's doing
	CALL_FAILED = 1 << 4,	  // the agent has timed it out
	CALL_DATAGRAM = 1 << 5,
	CALL_ABANDONED = 1 << 6, // the initiator has closed, but the answer can still be late
	CALL_UNFRAMED = 1 << 7,	 // its bytes may be half a request, or need no answer
	CALL_FLAG_MASK = 0xff,
	// It is to be ended. CALL_UNTIMED is added once the initiator has been told.
	CALL_CUT = CALL_FAILED | CALL_COUNTED,
};

static inline __u64 call_started_ns(__u64 state)
{
	return state & ~(__u64)CALL_FLAG_MASK;
}

// A call over TCP that has timed out keeps the time at which it began for as long as it hangs.
static inline bool call_hangs(__u64 state)
{
	return (state & (CALL_FAILED | CALL_DATAGRAM)) == CALL_FAILED && call_started_ns(state);
}

// Whom a call is between. The source is an IPv4 address or a /64.
struct parties {
	__u64 source;
	__u64 destination_high;
	__u64 destination_low;
};

enum call_flag {
	CALL_FLAG_GRANTED =
		1 << 0, // a breaker has made it a probe, and tc has yet to see the packet
	CALL_FLAG_OPENING = 1 << 1,	       // the handshake is not complete
	CALL_FLAG_ANSWERED = 1 << 2,	       // some call was
	CALL_FLAG_ABANDONED = 1 << 3,	       // the initiator has closed
	CALL_FLAG_ENDS_IN_BLANK_LINE = 1 << 5, // the request has no body, or a chunked one
	CALL_FLAG_TUNNELS = 1 << 6,
	CALL_FLAG_CIPHER_CHANGED = 1 << 7,
	CALL_FLAG_PROVISIONAL = 1 << 8,
	CALL_FLAG_ECHOES = 1 << 9, // replies repeat a datagram's first two bytes, as DNS does
	CALL_FLAG_SIZED = 1 << 10, // the request is not whole before body_end
	CALL_FLAG_OFFERS_HTTP2 = 1 << 11, // or may have, in a part of its hello that went unseen
	CALL_FLAG_PROXIED = 1 << 12,
	CALL_FLAG_KEPT = 1 << 13, // a request that is not the first of its stream
};

// One for each TCP connection or UDP flow that is observed, on a cache line.
struct call {
	__u64 tag;
	__u64 state;
	struct parties parties;
	__u32 seen_s;
	__u32 probe; // the epoch of the breaker that let it through as a probe, or 0
	// The sequence number after the initiator's last byte; of a UDP flow, the responder's port.
	__u32 request_end;
	union {
		__u32 expected_ack;	      // until the handshake completes
		__u32 provisional_latency_us; // of a TLS record that may be a ticket or the answer
		__u32 outstanding;	      // datagrams without a reply
		__u32 body_end; // the sequence number after an HTTP body or a TLS hello
	};
	__u16 breaker_id;
	__u16 remembered; // the length of a TLS ticket, or a datagram's first two bytes
	__u16 flags;
	__u8 protocol;
	__u8 family;
};

struct call_set {
	struct call call[SET_SLOTS];
};

// How the calls under one breaker id are cut.
struct cut_plan {
	__u32 counter; // 0 if they are not
	__u32 answer;  // as in struct refusal
};

// What it takes to send a packet to a call's initiator, from the last segment of its request.
struct return_path {
	__u64 tag;
	__u64 source_high;
	__u64 source_low;
	struct cut_plan plan; // as of the last keep-alive
	__u32 request_end;
	__u32 acknowledgement;
	__u32 ifindex;
	__u16 source_port;
	__u16 destination_port;
	__be16 vlan_type; // 0 without a tag beside the frame
	__u16 vlan_tag;
	__u8 family; // the connection's, where the call's is that of a proxy's client
	__u8 direction;
	bool is_http;
	bool is_head;
	bool awaits_ack;       // for a keep-alive
	bool is_behind_answer; // which has not ended, and must not be cut
	__u8 link_bytes;
	__u8 link[29];
};

struct return_path_set {
	struct return_path path[SET_SLOTS];
};

// A byte for each set that may hold a call that waits, so that the agent need not read the rest.
struct busy_sets {
	__u8 is_busy[CALL_SETS];
};

enum event_flag {
	EVENT_CALL = 1 << 0,  // the first report of this call
	EVENT_TIMED = 1 << 1, // it was answered, after latency_ns
	EVENT_ERROR = 1 << 2,
	EVENT_SLOW = 1 << 3,
	EVENT_UNREACHABLE = 1 << 4, // the error is that nothing took the request
	EVENT_REACHED = 1 << 5,	    // not an outcome: a probe has got through
	EVENT_FIRST = 1 << 6,	    // of its connection or flow
	EVENT_HIDDEN = 1 << 7,	    // not an outcome: a connection's protocol hides its calls
	EVENT_REPORTED = 1 << 8,    // by an application
	EVENT_ANONYMOUS = 1 << 9,   // its parties are not known
	EVENT_DATAGRAM = 1 << 10,
	EVENT_PROXIED = 1 << 11, // its source is one of `proxies`
	// It has waited for `timeout`; without EVENT_ERROR, for that long once more.
	EVENT_TIMEOUT = 1 << 12,
	EVENT_KEPT = 1 << 13, // see CALL_FLAG_KEPT
	EVENT_SHED = 1 << 14, // not an outcome: a request was shed
};

struct call_event {
	__u64 started_ns;
	__u64 latency_ns;
	struct parties parties;
	__u32 probe;
	__u16 breaker_id;
	__u16 flags;
	__u16 weight; // how many calls it stands for
	__u8 family;
	__u8 unused[3];
	__u16 port; // the responder's; 0 where the agent has timed out a call over TCP
};

enum breaker_phase { BREAKER_CLOSED, BREAKER_OPEN, BREAKER_HALF_OPEN };

// Shares are in 65536ths.
#define WHOLE_SHARE 65536

// A breaker's verdict.
struct breaker_state {
	__s32 probes_left;
	__u32 epoch; // names one spell of being half-open
	__u16 retry_after_s;
	__u16 refused_share; // of new work while it recovers
	__u8 state;
	bool has_source_records; // some source has a breaker of its own, or is heavy
	__u8 unserved_families;	 // a bit for each that the service has never answered in
	__u8 sample_every;	 // of a busy service's healthy calls, one in so many is reported
};

// A heavy source's state has only the share of its new work that is shed.
enum peer_kind { PEER_SOURCE, PEER_DESTINATION, PEER_HEAVY_SOURCE };

// Names the breaker's state for one source or destination of a service.
static inline __attribute__((always_inline)) __u64 peer_breaker_tag(__u64 salt, __u32 breaker_id,
								    enum peer_kind kind,
								    __u32 family,
								    const struct parties *parties)
{
	__u64 hash = hash_mix(salt ^ (breaker_id << 2 | (kind & 1) << 1 | family));

	if (kind == PEER_HEAVY_SOURCE)
		hash = hash_mix(hash);
	if (kind != PEER_DESTINATION)
		return hash_mix(hash ^ parties->source) | 1;
	return hash_mix(hash_mix(hash ^ parties->destination_high) ^ parties->destination_low) | 1;
}

// Stands for the breaker id in the tags of the heavy sources of a service with a protocol. Its
// routes share those, and each priority among them sheds another share.
static inline __u32 heavy_clients_id(__u16 service_id, __u32 priority)
{
	return (priority + 1) << 16 | service_id;
}

// System protection sheds in this order, and never the last.
enum priority { PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_HIGH, PRIORITY_CRITICAL, PRIORITY_COUNT };

// Counted in a row for each priority, and then in another for each priority's heavy sources.
enum { NEW_WORK_ROWS = 2 * PRIORITY_COUNT };

struct new_work {
	__u64 shed;
	__u64 admitted;
	__u64 admitted_connections;
};
