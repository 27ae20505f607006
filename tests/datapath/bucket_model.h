// What the rules promise, the plain way: a list of buckets that hold tokens, in exact arithmetic.
#pragma once

#include "../support/matching.h"

struct model_packet {
	struct probe probe;
	bool new_connection;
	size_t bytes;
	uint64_t time_ns;
};

struct model_bucket {
	const struct limit *limit;
	struct flow key;
	__int128 tokens; // in millionths, times the period in nanoseconds
	uint64_t filled_ns;
};

struct model_refusals {
	const struct limit *limit;
	uint64_t count;
	uint64_t last_ns;
};

struct model {
	const struct rules *rules;
	// How many packets the programs have refused by a limit, the one being decided included.
	// The model asks only where a limit has the choice of keeping a reserve.
	uint64_t (*refusals_by)(const struct service *service, const struct limit *limit);
	VECTOR(struct model_refusals) refusals;
	VECTOR(struct model_bucket) buckets;
};

struct model_verdict {
	const struct service *service;
	bool denied;
	const struct limit *refusing;
	const struct limit *would_refuse;
};

struct model_verdict model_decide(struct model *model, const struct model_packet *packet);
