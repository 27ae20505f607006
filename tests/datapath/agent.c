#include "agent.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <sys/param.h>

#include "../support/text_builder.h"
#include "datapath/maps/agent_link.h"

struct simulated_host simulated_host;

static struct {
	struct supervisor supervisor;
	struct agent_link link;
	json_t *status;
} agent;

void agent_shed(const double shares[PRIORITY_COUNT])
{
	struct agent_state offered = { .heartbeat_ends_ns = clock_now_ns() + HEARTBEAT_TIMEOUT_NS };

	for (int priority = 0; priority < PRIORITY_COUNT; priority++)
		offered.shed_share[priority] = (uint32_t)(shares[priority] * WHOLE_SHARE);
	agent_link_heartbeat(&agent.link, &offered);
}

void agent_reload(void)
{
	const struct plan *plan = &loaded_simulator()->plan;
	struct supervised generation = { loaded_rules(), loaded_state(), plan->identities, NULL,
					 plan->settings.flow_salt };
	struct error error;

	assert_succeeds(supervisor_follow(&agent.supervisor, &generation, clock_now_ns(), &error),
			error);
	agent_shed(agent.supervisor.shedder.shed);
}

void agent_announce_to(announcer *announce)
{
	agent.supervisor.announce = announce;
}

void agent_start(void)
{
	struct error error;

	supervisor_free(&agent.supervisor);
	agent_link_close(&agent.link);
	assert_succeeds(agent_link_open(&agent.link, loaded_state(), 0, &error), error);
	agent_reload();
}

void agent_run_ms(uint64_t duration_ms)
{
	uint64_t end_ns = clock_now_ns() + duration_ms * NS_PER_MS, tick_ns;

	supervisor_drain(&agent.supervisor, clock_now_ns());
	while ((tick_ns = MAX(agent.supervisor.ticked_ns + SUPERVISOR_TICK_NS, clock_now_ns())) <=
	       end_ns) {
		clock_advance(tick_ns - clock_now_ns());
		supervisor_tick(&agent.supervisor, &simulated_host.sample,
				simulated_host.listeners_overflow, tick_ns);
		agent_shed(agent.supervisor.shedder.shed);
	}
	clock_advance(end_ns - clock_now_ns());
}

void agent_report(const char *line)
{
	AUTO_FREE char *copy = format_text("%s", line);
	struct error error;

	assert_succeeds(supervisor_report(&agent.supervisor, copy, clock_now_ns(), &error), error);
}

const json_t *agent_status(void)
{
	agent_run_ms(0);
	json_decref(agent.status);

	CLEANUP(agent_status_free)
	struct agent_status told = supervisor_describe(&agent.supervisor, clock_now_ns());

	agent.status = agent_status_to_json(&told);
	return agent.status;
}

void load_supervised_lanes(const char *top_keys, const char *const *services, size_t count)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "%s\nservices:\n", top_keys);
	for (size_t i = 0; i < count; i++)
		for_each_supervised_lane(lane, i)
			text_add(&yaml, "  %s: {match: [udp/%u, tcp/%u], direction: %s, %s}\n",
				 lane.service, lane.port, lane.port,
				 lane.direction == DIRECTION_IN ? "in" : "out", services[i]);
	load_rules(EXACT_TICK_NS, yaml.data);
	agent_start();
}

bool connection_carries(struct tcp_connection *connection, struct frame frame)
{
	struct frame bare = from_initiator(*connection, TCP_BIT_ACK);

	if (!passes(frame))
		return false;
	*(frame.direction == connection->direction ? &connection->initiator_sequence
						   : &connection->responder_sequence) +=
		(uint32_t)(frame.full_bytes - bare.full_bytes);
	return true;
}

static struct frame with_text(struct frame frame, const char *text)
{
	frame_add_data(&frame, text, strlen(text));
	return frame;
}

bool initiator_sends(struct tcp_connection *connection, const char *text)
{
	return connection_carries(connection,
				  with_text(from_initiator(*connection, TCP_BIT_ACK), text));
}

bool responder_sends(struct tcp_connection *connection, const char *text)
{
	return connection_carries(connection,
				  with_text(from_responder(*connection, TCP_BIT_ACK), text));
}

struct frame datagram_of(struct tcp_connection flow, const char *text)
{
	struct frame frame = with_text(udp_frame(flow.flow), text);

	frame.direction = flow.direction;
	return frame;
}

struct frame reply_of(struct tcp_connection flow, const char *text)
{
	return datagram_of(
		(struct tcp_connection){ flow_reversed(flow.flow), .direction = !flow.direction },
		text);
}

struct frame icmp_error_about(struct tcp_connection flow, struct frame quoted, uint8_t type,
			      uint8_t code)
{
	struct frame frame = icmp_frame(flow_reversed(flow.flow), type);

	frame.data[frame.next_type_offset + offsetof(struct icmp, icmp_code)] = code;
	frame_add_data(&frame, quoted.data + quoted.network_offset,
		       quoted.header_bytes - quoted.network_offset);
	frame.direction = !flow.direction;
	return frame;
}

struct frame port_unreachable_about(struct tcp_connection flow, struct frame quoted)
{
	if (quoted.family == FAMILY_V4)
		return icmp_error_about(flow, quoted, ICMP_UNREACH, ICMP_UNREACH_PORT);
	return icmp_error_about(flow, quoted, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOPORT);
}
