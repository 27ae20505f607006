// A shared budget under a flood is spent in order of trust. This is the state of that contest.
#pragma once

#include "weir/packet.h"

// From the least trusted. A suspect is a stranger that fits a pattern of the flood, and a retry
// comes from a source that the budget has just refused.
enum tier { TIER_SUSPECT, TIER_SUSPECT_RETRY, TIER_STRANGER, TIER_RETRY, TIER_KNOWN, TIER_COUNT };

enum { MAX_PATTERNS = 4, FLOOD_SAMPLES = 2048, RETRY_WORDS = 3 << 18, TRUST_SET_SLOTS = 4 };

// What a pattern can fix besides the network: a packet's source port, length, TTL and family.
#define FINGERPRINT_SOURCE_PORT 0xffffULL
#define FINGERPRINT_BYTES 0xffffffff0000ULL
#define FINGERPRINT_HOP_LIMIT 0xff000000000000ULL
#define FINGERPRINT_FAMILY 0x100000000000000ULL

static inline __u64 fingerprint_of(__u64 family, __u64 hop_limit, __u64 bytes, __u64 source_port)
{
	return family << 56 | hop_limit << 48 | bytes << 16 | source_port;
}

// All that the defence goes by.
struct source {
	__u64 address; // an IPv4 address or a /64
	__u64 fingerprint;
};

struct pattern {
	struct source value;
	struct source mask;
};

static inline bool pattern_fits(const struct pattern *pattern, struct source source)
{
	return !(((source.address ^ pattern->value.address) & pattern->mask.address) |
		 ((source.fingerprint ^ pattern->value.fingerprint) & pattern->mask.fingerprint));
}

// One for each shared inbound token bucket. Times are in ticks, but for those in nanoseconds, which
// are for userspace.
struct contest {
	__u64 contested_until;	// known clients have a reserve
	__u64 flooded_until;	// every tier has
	__u64 known_seen_until; // the known need none unless they have come lately
	__u64 swamped_until;	// too many are refused for a retry to be remembered
	__u64 reserving_from;	// when the reserve for the known began to grow
	__u64 calm_from;
	__u64 contested_until_ns;
	__u64 flooded_until_ns;
	__u64 pattern_count; // written by the agent
	struct pattern patterns[MAX_PATTERNS];
	__u64 name_hash;  // by which the next generation finds it
	__u64 has_filled; // the bucket has, since contested_until last moved
	__u64 is_dry_run;
	__u64 unused[4];
	// Written at each mark, so on a cache line of their own.
	__u64 marked_at;
	__u64 marks; // since flooded_until last moved
	__u64 also_unused[6];
};

struct flood_sample {
	struct source source;
	__u64 contest; // 1 + its index
};

// A ring that overwrites.
struct flood_samples {
	__u64 next;
	struct flood_sample sample[FLOOD_SAMPLES];
};

#define TRUST_SECONDS 0x7 // of calm in which it was admitted
#define TRUST_KNOWN 4
#define TRUST_CONNECTING 0x8 // a SYN of its has been admitted
#define TRUST_BITS 4
#define TRUST_SECOND_MASK 0xfffffff

// A slot is a source's tag, over the second in which it was last admitted, over its trust.
struct trust_set {
	__u64 slot[TRUST_SET_SLOTS];
};
