// Tells a port that carries only HTTP/1, by how each of its connections begins to talk.
#pragma once

#include "suggest/payload.h"

struct http_counts {
	uint64_t requests;
	uint64_t forwarded_requests;
	uint64_t cut_requests;
};

// Of a port. It starts zeroed.
struct http_evidence {
	struct http_counts counts;
	bool has_answers;
	bool has_upgrades;
	bool has_foreign_flows; // on which the server talks something else
	bool has_untold_flows;	// the same, but they may have begun as HTTP before the capture
	bool has_doubts; // which an answer outweighs, as scanners try everything on every port
};

// It starts zeroed.
struct http_flow {
	uint8_t first_kind; // of the client's payloads
	bool is_judged;
	bool is_proxied;
};

// `was_opened` says whether the capture has the flow from its start.
void http_evidence_add_from_client(struct http_evidence *port, struct http_flow *flow,
				   bool was_opened, struct payload payload);
void http_evidence_add_from_server(struct http_evidence *port, struct http_flow *flow,
				   bool was_opened, struct payload payload);

bool http_evidence_is_conclusive(const struct http_evidence *port);
