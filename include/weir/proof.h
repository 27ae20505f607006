// What keeps unproven TCP from using up the limits of the address that it names.
#pragma once

#include "weir/plan.h"

enum proof_use {
	PROOF_FOR_GRANTS = 1 << 0,  // see limits/grants.h
	PROOF_FOR_RESERVE = 1 << 1, // see limits/strain.h
};

// What an enforced inbound limit has a proof of address for, or 0.
static inline __u32 limit_proof_use(const struct limit_plan *limit)
{
	if (!(limit->key_parts & KEY_SOURCE) || limit->algorithm == ALGORITHM_CONCURRENT)
		return 0;
	return limit->exempt_traits & TRAIT_NO_NEW_CONNECTION ? PROOF_FOR_GRANTS
							      : PROOF_FOR_RESERVE;
}

enum {
	STRAIN_SETS = 2048,
	STRUCK_SETS = 1 << 17,
	OPEN_FLOW_SETS = 1 << 15,
	OPEN_FLOW_HINTS = 8,
};

// Segments that were strikes, the newest first. Each is a fingerprint over its repeats.
struct struck_set {
	__u32 segment[SET_SLOTS];
};

// In the top of `confirmed_s`. A forwarded flow has no socket here, so its segments confirm it.
#define OPEN_FLOW_FORWARDED (1U << 31)
#define OPEN_FLOW_CLOSING (1U << 30)
#define OPEN_FLOW_SECONDS (OPEN_FLOW_CLOSING - 1)

struct open_flow {
	__u32 fingerprint;
	__u32 confirmed_s; // when it was last seen to be open; 0 in a slot that is free
};

// One cache line. A hint is the fingerprint of an admitted SYN's flow, over the times that the
// kernel may yet be asked about it. Or it is a forwarded flow's, plus the number that its next ACK
// should have.
struct open_flow_set {
	struct open_flow flow[SET_SLOTS];
	__u32 hint[OPEN_FLOW_HINTS];
};

// The flow's own slot, or else a closing flow's, or else the one that was confirmed longest ago.
// `tag` is a flow_tag().
static inline __attribute__((always_inline)) __u32 open_flow_slot(const struct open_flow_set *set,
								  __u64 tag)
{
	__u64 least = ~0ULL;

	for (__u32 i = 0; i < SET_SLOTS; i++) {
		__u64 word = set->flow[i].confirmed_s;
		// Without a branch, which would multiply the verifier's paths.
		__u64 worth = (word & OPEN_FLOW_SECONDS) >> (word / OPEN_FLOW_CLOSING % 2 * 8);
		__u64 candidate = worth * SET_SLOTS + i;

		if (set->flow[i].fingerprint == (__u32)tag)
			return i;
		least = candidate < least ? candidate : least;
	}
	return least % SET_SLOTS;
}
