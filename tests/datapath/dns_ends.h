// DNS clients and their server, played against the programs over UDP and TCP.
#pragma once

#include "http_ends.h"

enum { DNS_PORT = 53, TYPE_A = 1, TYPE_SOA = 6, TYPE_TXT = 16, TYPE_ANY = 255 };

// From `length` on, it is as TCP carries it.
struct dns_text {
	uint8_t length[2];
	uint8_t data[1200];
	size_t bytes;
	size_t question_end;
};

// `name` is dotted, and keeps its letter case.
struct dns_text dns_query(const char *name, uint16_t type);
// Each returns a changed copy.
struct dns_text with_flags(struct dns_text message, uint16_t flags);
struct dns_text with_edns(struct dns_text message, size_t option_bytes);
struct dns_text answer_to(struct dns_text query, uint16_t rcode);

enum query_fate { QUERY_DROPPED, QUERY_PASSED, QUERY_TRUNCATED, QUERY_REFUSED, QUERY_REJECTED };

// The test fails if an answer of weir's is wrong in any way. `headers` ends with UDP's.
enum query_fate send_in(struct frame headers, const struct dns_text *message);
enum query_fate over_udp(struct prefix source, struct dns_text query);
// In one segment. The server does not answer it.
enum query_fate over_stream(struct http_ends *ends, struct dns_text query);
enum query_fate fate_of_segment(struct fate fate, const struct dns_text *query);

void server_answers(struct http_ends *ends, struct dns_text answer);

// As a resolver does: over UDP, and then over TCP if that is truncated. The server answers what
// reaches it with `rcode`. Returns whether it did.
bool resolves(struct prefix source, const char *name, uint16_t rcode);
