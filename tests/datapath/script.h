// Plays conversations, each in both families and directions, and checks what the agent saw.
#pragma once

#include "agent.h"

enum { MAX_STEPS = 20, MAX_STEP_RECORDS = 4 };

enum step_kind {
	STEP_NONE,
	STEP_CONNECT,
	STEP_WAIT,
	STEP_SEGMENT,
	STEP_DATAGRAM,
	STEP_UNREACHABLE, // each of these quotes the initiator's last packet
	STEP_TOO_BIG,
};

struct tls_record {
	uint8_t type;
	uint16_t bytes;
};

struct script_step {
	enum step_kind kind;
	bool from_responder;
	uint8_t tcp_bits;
	const char *text;
	size_t text_bytes; // where it holds zeros
	struct tls_record records[MAX_STEP_RECORDS];
	unsigned padding_bytes;
	unsigned wait_ms;
	int32_t sequence_error; // such a segment leaves the connection's numbers as they are
	int32_t acknowledgement_error;
};

// clang-format off
#define CONNECT { .kind = STEP_CONNECT }
#define WAIT_MS(ms) { STEP_WAIT, .wait_ms = (ms) }
#define CLIENT(bits, ...) { STEP_SEGMENT, false, .tcp_bits = (bits), __VA_ARGS__ }
#define SERVER(bits, ...) { STEP_SEGMENT, true, .tcp_bits = (bits), __VA_ARGS__ }
#define ASK(data) CLIENT(TCP_BIT_ACK, .text = (data))
#define BINARY(data) .text = (data), .text_bytes = sizeof(data) - 1
#define ASK_BINARY(data) CLIENT(TCP_BIT_ACK, BINARY(data))
#define ANSWER(data) SERVER(TCP_BIT_ACK, .text = (data))
#define CLIENT_TLS(...) CLIENT(TCP_BIT_ACK, .records = { __VA_ARGS__ })
#define SERVER_TLS(...) SERVER(TCP_BIT_ACK, .records = { __VA_ARGS__ })
#define DATAGRAM(data, ...) { STEP_DATAGRAM, false, .text = (data), __VA_ARGS__ }
#define REPLY(data) { STEP_DATAGRAM, true, .text = (data) }
#define UNREACHABLE { .kind = STEP_UNREACHABLE }
#define TOO_BIG { .kind = STEP_TOO_BIG }
// clang-format on

struct script {
	const char *name;
	const char *service; // its keys
	// Like "2 calls, 1 errors, 1 slow, 1 in flight, 20 ms, hidden", without what is zero.
	const char *seen;
	struct script_step steps[MAX_STEPS];
};

void play_scripts(const struct script *scripts, size_t count);
const char *seen_in(const struct lane *lane);
