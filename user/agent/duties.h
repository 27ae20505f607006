// What the agent does for the running generation.
#pragma once

#include "agent/recorder.h"
#include "agent/sensors.h"
#include "datapath/agent_link.h"
#include "datapath/store.h"
#include "report/lookout.h"
#include "supervisor/floods.h"

struct duties {
	struct event_base *loop;
	struct agent_link link;
	struct holder *holder;
	struct busy_server *busy;
	struct rules *rules; // the supervisor's
	struct supervisor supervisor;
	struct mapping manual_index; // only while calls are observed
	uint32_t switch_changes;     // that the supervisor knows of
	struct sensors sensors;
	struct flood_watch floods;
	struct lookout lookout;
	struct recorder recorder;
	struct membership *membership;
	int sweep_program;
	uint64_t swept_ns;
};

void duties_open(struct duties *duties, struct event_base *loop);
void duties_close(struct duties *duties);

// Moves on to the store's generation. One duty's failure does not stop the others.
int duties_take_up(struct duties *duties, const struct store *store, struct error *error);
// For when weir is down. It also signs off from the fleet.
void duties_lay_down(struct duties *duties);

// Moves the controllers on, and renews the lease. It does both even if it fails to read a sensor.
int duties_tick(struct duties *duties, uint64_t now_ns, struct error *error);

// In either case, the same generation has to be taken up again.
bool duties_have_missed_switch(const struct duties *duties);
bool duties_need_repair(const struct duties *duties);

// What `weir status` asks of the agent.
json_t *duties_describe(struct duties *duties, uint64_t now_ns);
