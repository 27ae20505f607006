// Tries a limit in both families, in both directions, and with and without `per`. Each of those
// lanes is a service of its own, on a TCP and UDP port of its own, whose limit is named "l".
#pragma once

#include "fixture.h"

enum { LANES_PER_LIMIT = 8 };

struct lane {
	char service[48];
	unsigned variant;
	unsigned port;
	enum family family;
	enum direction direction;
	bool keyed; // `per: source` is added, unless the limit has a `per`
};

// Each of `limits` is the keys of one, like "rate: 5 pps". `top_keys` is YAML for the top level.
void load_lanes(uint64_t tick_ns, const char *top_keys, const char *const *limits, size_t count);
// The rules that it loads, which the caller frees.
char *lanes_yaml(const char *top_keys, const char *const *limits, size_t count);
struct lane lane_of(size_t limit_index, unsigned variant);

struct lane_case {
	const char *limit;
	void (*check)(const struct lane *lane);
};

// Loads the cases' limits together, on the coarse tick, and checks each in each of its lanes.
void check_lanes(const char *top_keys, const struct lane_case *cases, size_t count);

// NOLINTBEGIN(bugprone-macro-parentheses): `lane` is declared here
#define for_each_lane(lane, limit_index) \
	for (struct lane lane = lane_of(limit_index, 0); lane.variant < LANES_PER_LIMIT; \
	     lane = lane_of(limit_index, lane.variant + 1))
// NOLINTEND(bugprone-macro-parentheses)

// Like expect_between() and expect_number(), naming the lane.
#define expect_lane_between(lane, actual, least, most) \
	expect_between(actual, least, most, "In %s.", (lane)->service)
#define expect_lane(lane, actual, expected) expect_lane_between(lane, actual, expected, expected)

// The count at a path within the lane's service, like "reasons.l".
uint64_t lane_status(const struct lane *lane, const char *path);

// Senders are clients in network 1, even where the lane is outbound.
struct frame lane_udp(const struct lane *lane, uint8_t sender);

struct tcp_connection {
	struct flow flow;
	enum direction direction; // of what the initiator sends
	uint32_t initiator_sequence;
	uint32_t responder_sequence;
};

// Each `number` has a source port of its own.
struct tcp_connection lane_connection(const struct lane *lane, uint8_t sender, unsigned number);
// Each call gives the sender another connection.
struct tcp_connection next_from(const struct lane *lane, uint8_t sender);

// With the numbers of a connection that has carried no data.
struct frame from_initiator(struct tcp_connection connection, uint8_t bits);
struct frame from_responder(struct tcp_connection connection, uint8_t bits);

// Sends the SYN and, if that passes, the SYN-ACK.
bool half_opens(struct tcp_connection connection);
// Goes on to the last ACK.
bool connects(struct tcp_connection connection);
