// What each list, ban, switch, breaker and limit would do to an address's next packet, or request.
#pragma once

#include "datapath/maps/sources.h"
#include "report/status/snapshot.h"

// What is not known has a length of 0, or is port 0.
struct why_question {
	struct prefix address;
	struct prefix local;
	uint16_t port;
	uint16_t source_port;
	const char *head;      // of a request in HTTP/1, or null
	size_t query_bytes;    // unless this is 0, `head` is a DNS query instead, as TCP carries it
	const char *interface; // or null, for the one that the routes lead to the address by
};

enum why_verdict { WHY_PASSES, WHY_MAY_REFUSE, WHY_WOULD_REFUSE, WHY_REFUSES, WHY_VERDICT_COUNT };
extern const char *const why_verdict_names[WHY_VERDICT_COUNT];

// For a refusal that time alone does not end.
#define WAIT_WITHOUT_END UINT64_MAX

struct finding {
	const struct service *service; // or null
	const char *rule;
	enum why_verdict verdict;
	uint64_t wait_ns;  // 0 unless it refuses, or would
	bool awaits_close; // the refusal ends when a connection does, or a request
	bool is_of_requests;
	bool is_only_of_udp; // queries over TCP have a bucket of their own
	bool is_remark;	     // no rule, and nothing to do with the address
	bool is_of_peer;     // rather than of the whole service
	char *text;
};

// They refer to the rules.
struct findings {
	struct prefix client; // the address, unless that is a proxy's and the request names another
	// That could own its packets or its requests, each followed by its routes that could.
	VECTOR(const struct service *) services;
	bool has_request; // then the routes are those that take it
	VECTOR(struct finding) all;
	// The sum of those that refuse.
	bool is_refused;
	bool is_endless;
	bool awaits_close;
	bool awaits_answer; // what must close is a request
	uint64_t wait_ns;   // the longest that has an end
};

// What findings are drawn from, all of one generation.
struct evidence {
	const struct plan *plan;
	int program; // see inspect_open()
	const struct snapshot *snapshot;
	const struct manifest *manifest;
	struct state state;
	uint64_t now_ns;
	const struct heavy_sources *sources;
	int asked_program; // ASK_PROGRAM, for a question with a head
};

void findings_free(struct findings *findings);

// Returns null unless that service or route is among the findings' own.
const struct service *findings_service(const struct findings *findings, const char *name);
// The route that takes the request in question, or else the service itself.
const struct service *findings_taker(const struct findings *findings,
				     const struct service *service);
