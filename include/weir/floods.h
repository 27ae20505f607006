// A budget is a limit that many sources share. This is the state by which one that is contested is
// spent on the lightest senders first.
#pragma once

#include "weir/packet.h"

// How reports sort the packets of a contested budget. A suspect is a stranger that fits a pattern
// of the flood, and a retry comes from a source that the budget has just refused.
enum tier { TIER_SUSPECT, TIER_SUSPECT_RETRY, TIER_STRANGER, TIER_RETRY, TIER_KNOWN, TIER_COUNT };

// Senders that look alike. Each cohort but the first has a twin, for those that fit a pattern of
// the flood.
enum cohort {
	COHORT_STEADY, // known sources that are heavy enough to be weighed each by itself
	// Retries from the same port, and from another. Soon is within about a second, and at once
	// within the same half second, as a duplicate would be.
	COHORT_RETRY_SOON,
	COHORT_RETRY_AT_ONCE,
	COHORT_RETRY_LATE,
	COHORT_MOVED_SOON,
	COHORT_MOVED_AT_ONCE,
	COHORT_MOVED_LATE,
	COHORT_FIRST_TIME,
	COHORT_HEAVY, // strangers that keep sending
	COHORT_KNOWN, // and light
	COHORT_COUNT
};

enum {
	COHORT_DEMANDS = 2 * COHORT_COUNT,
	MAX_PATTERNS = 8,
	FLOOD_SAMPLES = 2048,
	RETRY_WORDS = 3 << 18,
	KEY_CONTESTS = 4096,
	TRUST_SET_SLOTS = 4,
	DEMAND_SET_SLOTS = 4,
	NAME_SETS = 1 << 15,
	NAME_SET_SLOTS = 8,
	ASKED_NAMES = 1 << 18,
};

// What is known of the name that a DNS query asks for. See floods/names.h.
enum name_standing { NAME_NONE, NAME_UNRANKED, NAME_NEW, NAME_ASKED_AGAIN, NAME_IN_USE };

// The queries that go first, in this order, as long as they fit their budget.
enum favour { FAVOUR_KNOWN_IN_USE, FAVOUR_IN_USE, FAVOUR_ASKED_AGAIN, FAVOUR_COUNT };

// Where tables by cohort have one, or its twin.
static inline __u64 cohort_index(__u64 cohort, bool is_suspect)
{
	return 2 * cohort + is_suspect;
}

// Demands and penalties are logarithms, in levels.
#define DOUBLING_BITS 5
#define DOUBLING (1ULL << DOUBLING_BITS)
#define SENDER_HALF_LIFE_MS 2000
#define COHORT_HALF_LIFE_MS 500
// The penalties that even a small burst has room to tell apart.
#define PENALTY_RANGE (16 * DOUBLING)

// What a pattern can fix besides the network: a packet's source port, length, TTL and family.
#define FINGERPRINT_SOURCE_PORT 0xffffULL
#define FINGERPRINT_BYTES 0xffffffff0000ULL
#define FINGERPRINT_HOP_LIMIT 0xff000000000000ULL
#define FINGERPRINT_FAMILY 0x100000000000000ULL

static inline __u64 fingerprint_of(__u64 family, __u64 hop_limit, __u64 bytes, __u64 source_port)
{
	return family << 56 | hop_limit << 48 | bytes << 16 | source_port;
}

// All that a pattern goes by.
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

// Of a budget, or of one of its keys. Times are in ticks.
struct contest {
	__u64 tag; // of the key, or 0
	__u64 contested_until;
	__u64 flooded_until;
	__u64 calm_from;
	__u64 reserving_from; // when the reserve for the known began to grow
	__u64 unranked_from;  // a packet may then pass whatever its penalty; in parts of a tick
	// No reserve is kept unless more than one source has come lately.
	__u64 shared_until;
	__u64 last_source;
	__u32 refusal_demand;
	__u32 flood_demand;  // of those refusals, the ones that could be of forgeries
	__u32 window_demand; // all that is offered to a window
	bool demand_fits;    // so the contest is not renewed
	__u8 sample_bits;    // one refusal in 2^this is sampled
	bool is_flood_new;   // `flooded_until` has been set once since a calm
	__u8 unused;
	__u32 cohort_demand[COHORT_DEMANDS];
};

// Times are in ticks, but for those in nanoseconds, which are for userspace.
struct budget {
	struct contest contest;
	__u64 known_seen_until; // the known need no reserve unless they have come lately
	__u64 contested_until_ns;
	__u64 flooded_until_ns;
	__u64 name_hash; // by which the next generation finds it
	__u64 is_dry_run;
	__u64 pattern_count; // written by the agent
	struct pattern patterns[MAX_PATTERNS];
};

struct demand_slot {
	__u32 tag;
	__u32 demand;
};

struct demand_set {
	struct demand_slot slot[DEMAND_SET_SLOTS];
};

struct name_slot {
	__u32 tag;
	__u32 lapses_s;
};

struct name_set {
	struct name_slot slot[NAME_SET_SLOTS];
};

// The first refusal of a name.
struct asked_name {
	__u32 tag;
	__u16 source; // a fingerprint
	__u16 step;   // of half a second
};

// What each favour, with those before it, has lately asked of a budget or one of its keys.
struct favour_demands {
	__u32 demand[FAVOUR_COUNT];
	__u32 unused;
};

struct flood_sample {
	struct source source;
	__u64 budget; // 1 + its index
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
