// The agent's supervisor, run beside the fixture's programs and on its clock.
#pragma once

#include "lanes.h"
#include "supervisor/supervisor.h"

// What the agent would read of the host. A test sets it.
struct simulated_host {
	struct host_sample sample;
	bool listeners_overflow;
};

extern struct simulated_host simulated_host;

// Starts afresh on the loaded rules, as a new agent does.
void agent_start(void);
// Follows the same rules again, as after a reload.
void agent_reload(void);
void agent_announce_to(announcer *announce);

// Takes in the outcomes so far, and moves the clock on with the agent ticking and renewing its
// heartbeat. To be without an agent, use clock_advance().
void agent_run_ms(uint64_t duration_ms);
// Puts these shares in place of the agent's own, until its next tick.
void agent_shed(const double shares[PRIORITY_COUNT]);
void agent_report(const char *line);

// What the agent adds to `status --json`. It holds until the next call.
const json_t *agent_status(void);

// Gives each of `services`, which are keys like "observe: true", a lane in each family and
// direction, and starts an agent.
void load_supervised_lanes(const char *top_keys, const char *const *services, size_t count);

// NOLINTBEGIN(bugprone-macro-parentheses): `lane` is declared here
#define for_each_supervised_lane(lane, index) \
	for (struct lane lane = lane_of(index, 0); !lane.keyed; \
	     lane = lane_of(index, lane.variant + 1))
// NOLINTEND(bugprone-macro-parentheses)

// Each sends the text, and moves the connection's numbers past it if it passes.
bool initiator_sends(struct tcp_connection *connection, const char *text);
bool responder_sends(struct tcp_connection *connection, const char *text);
// For a frame that from_initiator() or from_responder() began.
bool connection_carries(struct tcp_connection *connection, struct frame frame);

// On the connection's addresses and ports.
struct frame datagram_of(struct tcp_connection flow, const char *text);
struct frame reply_of(struct tcp_connection flow, const char *text);
// An ICMP error from the responder, which quotes the frame.
struct frame icmp_error_about(struct tcp_connection flow, struct frame quoted, uint8_t type,
			      uint8_t code);
struct frame port_unreachable_about(struct tcp_connection flow, struct frame quoted);
