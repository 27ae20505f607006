// Tells a port that serves DNS, by what its server says, or else by what its clients do.
#pragma once

#include "suggest/payload.h"

// Of a port, over one transport. It starts zeroed.
struct dns_evidence {
	uint64_t queries;
	uint64_t others_from_clients;
	bool has_answers;
	bool has_others_from_server;
};

void dns_evidence_add_from_client(struct dns_evidence *port, struct payload payload);
void dns_evidence_add_from_server(struct dns_evidence *port, struct payload payload);

// In rising order of weight, where a port's two transports differ.
enum dns_finding { DNS_UNTOLD, DNS_SERVED, DNS_NOT_SERVED };

// `is_answered` says whether the capture has any packet from the server.
enum dns_finding dns_evidence_finding(const struct dns_evidence *port, bool is_answered);
