// What the data of a segment or datagram looks like, taken alone. It may be only the start that was
// captured.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum payload_kind {
	PAYLOAD_NONE, // or too little of it was captured to tell
	PAYLOAD_OTHER,
	PAYLOAD_SSH_GREETING,
	PAYLOAD_PROXY_HEADER,
	// These start a message of HTTP/1.
	PAYLOAD_REQUEST,
	PAYLOAD_ANSWER,
	PAYLOAD_UPGRADE,     // status 101
	PAYLOAD_BAD_REQUEST, // status 400, which is also how a server answers the wrong protocol
};

struct payload {
	uint16_t requests; // of HTTP, that start in it
	uint16_t queries;  // the most that can start in it, if it is DNS over TCP
	uint8_t kind;
	bool names_client : 1; // in a header that proxies add
	bool is_head_cut : 1;  // the capture ends within its first request's head
	bool is_dns_query : 1;
	bool is_dns_answer : 1;
};

struct payload payload_of(const uint8_t *data, size_t captured_bytes, size_t full_bytes);
struct payload payload_of_datagram(const uint8_t *data, size_t captured_bytes, size_t full_bytes);
