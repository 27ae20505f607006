#include "lanes.h"

#include <stdio.h>

#include "../support/text_builder.h"

enum { FIRST_LANE_PORT = 100, FIRST_SOURCE_PORT = 10000 };

struct lane lane_of(size_t limit_index, unsigned variant)
{
	struct lane lane = {
		.variant = variant,
		.port = FIRST_LANE_PORT + (unsigned)limit_index * LANES_PER_LIMIT + variant,
		.family = variant & 1,
		.direction = variant >> 1 & 1,
		.keyed = variant >> 2 & 1,
	};

	snprintf(lane.service, sizeof(lane.service), "limit%zu-%s-%s-%s", limit_index,
		 lane.family == FAMILY_V4 ? "v4" : "v6",
		 lane.direction == DIRECTION_IN ? "in" : "out", lane.keyed ? "keyed" : "shared");
	return lane;
}

char *lanes_yaml(const char *top_keys, const char *const *limits, size_t count)
{
	struct text yaml = { 0 };

	text_add(&yaml, "%s\nservices:\n", top_keys);
	for (size_t i = 0; i < count; i++)
		for_each_lane(lane, i)
			text_add(&yaml,
				 "  %s: {match: [udp/%u, tcp/%u], direction: %s, "
				 "limits: {l: {%s%s}}}\n",
				 lane.service, lane.port, lane.port,
				 lane.direction == DIRECTION_IN ? "in" : "out", limits[i],
				 lane.keyed && !strstr(limits[i], "per:") ? ", per: source" : "");
	return yaml.data;
}

void load_lanes(uint64_t tick_ns, const char *top_keys, const char *const *limits, size_t count)
{
	AUTO_FREE char *yaml = lanes_yaml(top_keys, limits, count);

	load_rules(tick_ns, yaml);
}

void check_lanes(const char *top_keys, const struct lane_case *cases, size_t count)
{
	AUTO_FREE const char **limits = (const char **)allocate_zeroed(count, sizeof(*limits));

	for (size_t i = 0; i < count; i++)
		limits[i] = cases[i].limit;
	load_lanes(COARSE_TICK_NS, top_keys, limits, count);
	for (size_t i = 0; i < count; i++)
		for_each_lane(lane, i)
			cases[i].check(&lane);
}

uint64_t lane_status(const struct lane *lane, const char *path)
{
	return count_at_path(status(), "services.%s.%s", lane->service, path);
}

struct frame lane_udp(const struct lane *lane, uint8_t sender)
{
	struct frame frame = udp_frame(flow_to(client(lane->family, 1, sender), lane->port));

	frame.direction = lane->direction;
	return frame;
}

struct tcp_connection lane_connection(const struct lane *lane, uint8_t sender, unsigned number)
{
	struct flow flow = flow_to(client(lane->family, 1, sender), lane->port);

	flow.source_port = (uint16_t)(FIRST_SOURCE_PORT + number);
	// The first connection's numbers wrap around.
	return (struct tcp_connection){ flow, lane->direction, UINT32_MAX - number * 100003,
					UINT32_MAX - number * 700001 };
}

static struct frame segment(struct flow flow, uint8_t bits, uint32_t own_sequence,
			    uint32_t peer_sequence, enum direction direction)
{
	struct frame frame =
		with_numbers(tcp_frame(flow, bits), own_sequence + !(bits & TCP_BIT_SYN),
			     bits & TCP_BIT_ACK ? peer_sequence + 1 : 0);

	frame.direction = direction;
	return frame;
}

struct frame from_initiator(struct tcp_connection connection, uint8_t bits)
{
	return segment(connection.flow, bits, connection.initiator_sequence,
		       connection.responder_sequence, connection.direction);
}

struct frame from_responder(struct tcp_connection connection, uint8_t bits)
{
	return segment(flow_reversed(connection.flow), bits, connection.responder_sequence,
		       connection.initiator_sequence, !connection.direction);
}

bool half_opens(struct tcp_connection connection)
{
	return passes(from_initiator(connection, TCP_BIT_SYN)) &&
	       passes(from_responder(connection, TCP_BIT_SYN | TCP_BIT_ACK));
}

bool connects(struct tcp_connection connection)
{
	return half_opens(connection) && passes(from_initiator(connection, TCP_BIT_ACK));
}

struct tcp_connection next_from(const struct lane *lane, uint8_t sender)
{
	static unsigned number;

	return lane_connection(lane, sender, number++ % 50000);
}
