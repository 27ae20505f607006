// Starts, ticks and stops the parts of the agent that serve the running generation.
#pragma once

#include "agent/conn_gc.h"
#include "agent/recorder.h"
#include "agent/sensors.h"
#include "datapath/attach/nat.h"
#include "datapath/maps/agent_link.h"
#include "datapath/store/store.h"
#include "report/events/poller.h"
#include "supervisor/pattern_finder.h"

struct subsystems {
	struct event_base *loop;
	struct agent_link link;
	struct delay_queue *delay_queue;
	bool is_on_loopback;
	struct nat_watch nat; // only for a queue there
	struct busy_server *busy;
	struct rules *rules; // the supervisor's
	struct supervisor supervisor;
	struct mapping manual_index; // only while calls are observed
	uint32_t switch_changes;     // that the supervisor knows of
	struct sensors sensors;
	struct pattern_finder floods;
	struct event_poller poller;
	struct recorder recorder;
	struct membership *membership;
	struct conn_gc conn_gc;
};

void subsystems_open(struct subsystems *subsystems, struct event_base *loop);
void subsystems_close(struct subsystems *subsystems);

// Moves on to the store's generation. One subsystem's failure does not stop the others.
int subsystems_start(struct subsystems *subsystems, const struct store *store, struct error *error);
// For when weir is down. It also signs off from the fleet.
void subsystems_stop(struct subsystems *subsystems);

// Moves the controllers on, and sends a heartbeat, even if it fails to read a sensor.
int subsystems_tick(struct subsystems *subsystems, uint64_t now_ns, struct error *error);

// If either is true, call subsystems_start() again on the same generation.
bool subsystems_have_missed_switch(const struct subsystems *subsystems);
bool subsystems_need_repair(const struct subsystems *subsystems);

// What `weir status` asks of the agent.
json_t *subsystems_describe(struct subsystems *subsystems, uint64_t now_ns);
