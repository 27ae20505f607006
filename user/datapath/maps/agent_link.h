// The agent's side of what it shares with the programs: its heartbeat, its listeners and its tap.
#pragma once

#include "datapath/maps/state.h"
#include "weir/agent.h"
#include "weir/records.h"

// How long the programs trust an agent that has sent no heartbeat.
#define HEARTBEAT_TIMEOUT_NS NS_PER_SECOND

struct agent_link {
	struct mapping state; // one struct agent_state
	struct mapping diversions;
	uint64_t flow_salt;
	uint32_t id; // the same from `up` to `down`
};

// The link must be closed even after a failure.
int agent_link_open(struct agent_link *link, struct state state, uint64_t flow_salt,
		    struct error *error);
void agent_link_close(struct agent_link *link);

// A heartbeat that ends at 0 is given up.
void agent_link_heartbeat(const struct agent_link *link, const struct agent_state *offered);

// Why the connection of this arriving packet was diverted. Returns false if that is forgotten.
bool agent_link_find_diversion(const struct agent_link *link, const struct packet *packet,
			       struct diversion *diversion);

// Returns 1 if an agent's heartbeat is alive, 0 if not, and -1 on failure.
// An agent that cannot read `layout` is not running, though its heartbeat has yet to lapse.
int agent_is_running(struct state state, uint64_t layout, struct error *error);

// The tap through which packets come to be held. Closing it is all that withdraws it.
struct delay_tap {
	int frames;
	int link;
	unsigned ifindex;
	struct mapping tickets;
	uint32_t tickets_id;
	uint64_t release_tag; // the kernel's digest of the program on it
	uint32_t next_ticket;
};

// Returns null on failure.
struct delay_tap *delay_tap_open(struct state state, struct error *error);
void delay_tap_close(struct delay_tap *tap);
bool delay_tap_is_up(const struct delay_tap *tap);
// Whether the generation still issues its tickets in the table that the tap reads, and would
// release packets as the tap does.
bool delay_tap_serves(const struct delay_tap *tap, struct state state);

// Returns the frame's length, 0 for a frame without a ticket, or -1 if there is none to read.
ssize_t delay_tap_receive(struct delay_tap *tap, uint8_t *frame, size_t frame_bytes,
			  struct ticket *ticket);
void delay_tap_release(struct delay_tap *tap, uint8_t *frame, size_t bytes, struct ticket ticket);
