// Everything that bears on one address, as a list of findings.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "datapath/maps/sources.h"
#include "datapath/store/store.h"

// What is not known has a length of 0, or is port 0.
struct question {
	struct prefix address;
	struct prefix local;
	uint16_t port;
	uint16_t source_port;
};

// Returns {address, refused, seconds_left, findings, refusals, floods}, or null on failure.
json_t *why_answer(const struct question *question, struct error *error);
void why_print(const json_t *answer, FILE *out);

// The rest is for the files that make the answer.

enum ruling { RULING_PASSES, RULING_UNSURE, RULING_WOULD_REFUSE, RULING_REFUSES, RULING_COUNT };
extern const char *const ruling_names[RULING_COUNT];

// For a refusal that time alone does not end.
#define WAIT_WITHOUT_END UINT64_MAX

struct inquest {
	const struct question *question;
	const struct rules *rules;
	const json_t *snapshot;
	const json_t *labels;
	struct heavy_sources sources; // those that the address is in
	int program;
	json_t *services; // the names of those that could own its packets
	// The service at hand is outbound to any host, and may never be used for this one.
	bool is_far_fetched;
	json_t *findings;
};

// `service` may be null.
struct finding {
	const char *service;
	const char *rule;
	enum ruling ruling;
	uint64_t wait_ns;
	bool awaits_close;   // it has no time to wait, and ends when a connection does
	bool singles_it_out; // it is of this address, and not of the whole service
};

PRINTF_LIKE(3)
void inquest_add(struct inquest *inquest, struct finding finding, const char *format, ...);

static inline enum ruling refusal_ruling(bool is_dry_run)
{
	return is_dry_run ? RULING_WOULD_REFUSE : RULING_REFUSES;
}

// Returns the names of the services that could own its packets.
json_t *services_in_question(const struct rules *rules, const struct question *question);

// A null `service` stands for the top level.
int inquest_add_limits(struct inquest *inquest, const struct service *service, struct error *error);

// Returns the answer's "refusals", "floods" and "recorded_s".
json_t *inquest_look_back(const struct inquest *inquest, uint64_t counting_since_ns,
			  uint64_t now_ns);
// A line on the last refusal, unless the address is refused now.
void past_print_summary(const json_t *answer, FILE *out);
void past_print(const json_t *answer, FILE *out);
