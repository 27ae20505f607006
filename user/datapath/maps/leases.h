// The agent's side of the budgets that a fleet shares: what they were offered, and their shares.
#pragma once

#include "control/shares.h"
#include "datapath/maps/state.h"
#include "weir/records.h"

struct leased_limit {
	const char *path; // this and `unit` belong to the identities
	const char *unit;
	double per_second;
	struct shared_bucket *bucket;
	// As in struct limit_plan.
	uint16_t id;
	uint64_t units_per_ns;
	uint64_t depth;
	struct warm_up_plan warm_up;
	bool queues;
	VECTOR(uint32_t) refusal_counters;
	uint32_t known_refusal_counter; // 0 if it is outbound, and so never contested
};

struct leases {
	struct identities *identities;
	struct mapping buckets;
	int counters; // open while there are limits
	VECTOR(struct leased_limit) limits;
};

// The leases must be closed even after a failure.
int leases_open(struct leases *leases, struct state state, struct identities *identities,
		const struct packed *labels, struct error *error);
void leases_close(struct leases *leases);

// Its totals can be compared only with others of the same generation.
struct demand_sample lease_sample(const struct leases *leases, const struct leased_limit *limit,
				  uint64_t now_ns);
bool lease_is_backed_up(const struct leased_limit *limit, uint64_t now_ns);

// From 0 to 1. A queue has no burst, and counts as empty.
double lease_fullness(const struct leased_limit *limit, uint64_t now_ns);

// A smaller share leaves the bucket as full as it was, and a larger one leaves it the tokens that
// it had. A `fallback_share` of 0 leaves that to the plan.
void lease_grant(const struct leased_limit *limit, uint32_t share, uint32_t fallback_share,
		 uint64_t now_ns);

// In both, tokens are parts of the whole budget's burst, which is SHARE_OF_ALL.
void lease_add_tokens(const struct leased_limit *limit, uint32_t tokens, uint64_t now_ns);
// Leaves in the bucket only a little, and returns the tokens that it took.
double lease_forfeit_burst(const struct leased_limit *limit, uint64_t now_ns);

// The part of its warm-up that the limit has earned, or 0 if it has admitted nothing of late.
double lease_warmth(const struct leased_limit *limit, uint64_t now_ns);
// Lets a limit that is admitting skip to that much warmth.
void lease_raise_warmth(const struct leased_limit *limit, double warmth);
