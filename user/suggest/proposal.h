// Suggested rules with their evidence, and how they are written: as a rules file, or as JSON.
#pragma once

#include "base/json.h"
#include "suggest/peaks.h"

struct proposed_limit {
	const char *name;
	bool is_per_source;
	const char *rate;
	uint64_t burst; // or 0, if the default will do
	const char *reason;
};

struct proposed_service {
	struct found_service found;
	const char *unit;
	uint64_t seen;
	uint64_t peak;
	uint64_t peak_sources;
	bool is_web;
	uint64_t peak_packets_per_source; // if it is web
	struct {
		uint64_t seen;
		uint64_t peak;
		uint64_t peak_per_source;
	} requests; // if it is HTTP
	struct peak_of_source heaviest[HEAVIEST_KEPT];
	size_t outlier_count; // of the heaviest
	struct texts notes;
	VECTOR(struct proposed_limit) limits;
};

// It starts zeroed.
struct proposal {
	struct arena arena;
	const char *source;
	const char *interface; // or null, if the source is a capture
	uint64_t packets;
	uint64_t dropped_packets;
	uint64_t refused_packets; // by a running weir
	double seconds;
	double headroom;
	VECTOR(struct prefix) local;
	bool local_is_guessed;
	struct texts notes;
	struct texts warnings;
	VECTOR(struct proposed_service) services;
};

#define AUTO_PROPOSAL CLEANUP(proposal_free) struct proposal
// Formats a text that lasts as long as the proposal.
#define proposal_text(proposal, ...) arena_format(&(proposal)->arena, __VA_ARGS__)
// Adds a sentence for the operator to one of its lists.
#define remark(proposal, list, ...) texts_add_format(&(proposal)->arena, list, __VA_ARGS__)

void proposal_free(struct proposal *proposal);
bool proposal_has_a_limit(const struct proposal *proposal);

// Returns a commented rules file, for the caller to free.
char *proposal_as_rules(const struct proposal *proposal);
json_t *proposal_as_json(const struct proposal *proposal);
