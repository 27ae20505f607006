// Tables of records that lapse. A record is found by a 64-bit tag, in a set of four; a set with
// no lapsed record gives up the one nearest to lapsing. Times are CLOCK_MONOTONIC.
#pragma once

#include "weir/calls.h"
#include "weir/packet.h"

enum { RECORD_SETS = 16384, FLOW_SETS = 2 * RECORD_SETS };

// Keyed by the connection. It lapses with the kernel's own wait for the last ACK.
struct handshake {
	__u32 initiator_sequence;
	__u32 expected_ack;
	__u16 unproven_limits; // a bit for each of the service's limits whose ban awaits it
	bool answered;
	bool holds_grants; // of the service's limits that lend them
	__u32 granted_s;
};

// The connections that a limit has admitted from one key and that have not been made, by age.
union grants {
	struct {
		__u16 second;
		__u16 fresh;  // of that second
		__u16 recent; // of the one before
		__u16 overdue;
	};
	__u64 word;
};

struct unused_grants {
	union grants grants;
	__u32 lent_s; // when one was last lent
};

enum challenge_stage {
	CHALLENGE_AWAITS_RESET,
	CHALLENGE_ANSWERED,
	CHALLENGE_TRIED, // it has been let in once for its reset
	CHALLENGE_AWAITS_SILENCE,
	CHALLENGE_FAILED,
	CHALLENGE_PASSED,
};

struct challenged_syn {
	__u32 stage;
	__u32 silent_from_ms;
};

// What a limit has refused of one key's unproven TCP: of stray segments, and then of handshakes.
struct strain {
	__u32 until_s[2];   // such packets must leave a reserve
	__u32 open_until_s; // the key has lately used an open connection
	__u8 second[2];
	__u8 refusals[2]; // in that second
};

// A source's conduct under a limit that bans.
struct offender {
	__u32 first_strike_ms;
	__u32 strikes;
	__s32 unproven; // granted connections whose handshakes are not complete
	__u32 proven;
};

// The tag is the key's hash over the ban's id, with BAN_TAG_V6 for that family.
#define BAN_TAG_V6 (TAG_ID_MASK + 1)

struct ban {
	__u64 source_high;
	__u64 source_low;
};

static inline __attribute__((always_inline)) __u64 ban_tag(__u64 salt, __u16 id, __u64 family,
							   struct ban key)
{
	__u64 hash = hash_mix(hash_mix(salt ^ key.source_high) ^ key.source_low);

	return (hash & ~(TAG_ID_MASK | BAN_TAG_V6)) | family * BAN_TAG_V6 | id;
}

enum { RETRY_AFTER_BITS = 22, MAX_DIVERSION_RETRY_AFTER_S = (1 << RETRY_AFTER_BITS) - 1 };

// A connection that a fallback server on this host serves.
struct diversion {
	__u32 initiator_sequence;
	__u32 retry_after_s : RETRY_AFTER_BITS;
	__u32 status : 32 - RETRY_AFTER_BITS; // as in struct refusal
	__u16 port;			      // 0 on the caller's side of an outbound one
	__u16 busy_body;
	bool is_rate : 1;
	bool was_steered : 1;		 // to the fallback's listener; never if it is mirrored
	bool mirrored;			 // outbound, so what leaves is turned back to arrive
	bool has_ended[DIRECTION_COUNT]; // with a FIN
};

// A SYN that has a slot in a queue.
struct queued_syn {
	__u64 release_ns;
	__u32 retransmissions;
};

// In a step's work. Reserves or a small burst can keep a step that is refusing from admitting much.
#define STEP_HAS_REFUSED (1ULL << 63)

// What a warming limit has admitted, as time at its full rate.
struct warmth {
	__u64 earned;	 // before this step
	__u64 step_work; // in this step
};

struct record {
	__u64 tag;
	__u64 lapses_ns;
	union {
		__u64 words[2];
		bool flow_is_closing;
		__u32 cgroup; // of the flow's sender, as in origin_of()
		struct handshake handshake;
		struct unused_grants unused;
		struct challenged_syn challenged;
		struct strain strain;
		struct offender offender;
		struct ban ban;
		struct diversion diversion;
		struct queued_syn queued_syn;
		struct warmth warmth;
		struct breaker_state breaker;
	};
};

struct record_set {
	struct record record[SET_SLOTS];
};

// Most searches of these tables find nothing, and a flood makes each one miss the cache. So each
// set has a summary, with a bit for each class of tags that the set lacks. Whoever writes a tag
// then makes the summary 0, by an exchange, and the next search works it out again.
struct set_summaries {
	__u32 bans[RECORD_SETS];
	__u32 flows[FLOW_SETS];
	__u32 udp_calls[CALL_SETS];
};

// What this host has of a fleet's budget. The agent writes the shares, and the programs the counts,
// which are in the limit's packets, bytes or connections.
struct lease {
	__u32 share; // while the agent lives
	__u32 fallback_share;
	__u64 admitted;
	__u64 admitted_known;
};

// The state of a limit without `per`, alone on its cache line.
struct shared_bucket {
	__u64 word;
	struct record warmth;
	struct lease lease;
};

// Names a connection from this host's side, whichever way `packet` travels; never 0.
static inline __attribute__((always_inline)) __u64 flow_tag(__u64 salt, const struct packet *packet,
							    enum direction direction)
{
	const __u64 *field = packet->field;
	bool in = direction == DIRECTION_IN;
	__u64 hash = hash_mix(salt ^ field[in ? FIELD_SOURCE_HIGH : FIELD_DESTINATION_HIGH]);

	hash = hash_mix(hash ^ field[in ? FIELD_DESTINATION_HIGH : FIELD_SOURCE_HIGH]);
	if (field[FIELD_FAMILY] == FAMILY_V6) {
		hash = hash_mix(hash ^ field[in ? FIELD_SOURCE_LOW : FIELD_DESTINATION_LOW]);
		hash = hash_mix(hash ^ field[in ? FIELD_DESTINATION_LOW : FIELD_SOURCE_LOW]);
	}
	hash ^= field[in ? FIELD_SOURCE_PORT : FIELD_DESTINATION_PORT] << 32 |
		field[in ? FIELD_DESTINATION_PORT : FIELD_SOURCE_PORT] << 16 | packet->transport;
	return hash_mix(hash) | 1;
}
