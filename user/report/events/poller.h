// Finds the events that the programs make, by looking at their state: bans that limits impose, and
// floods. The packet path does nothing for it.
#pragma once

#include "datapath/maps/ban_table.h"
#include "report/events/throttle.h"
#include "report/history/history.h"

#define EVENT_POLLER_PERIOD_NS (250 * NS_PER_MS)

// It starts zeroed, but for `announce`.
struct event_poller {
	announcer *announce;
	struct packed *labels;
	int counters; // open while there are labels
	struct ban_table bans;

	VECTOR(struct surge) surges;
	struct throttle ban_throttle;
	struct throttle flood_throttle;

	struct history *history; // may be null
	uint64_t generation;
	uint64_t counting_since_ns;
	uint64_t written_ns;
};

// Starts on a generation, or moves on to the next, in which floods under way go on.
int event_poller_follow(struct event_poller *poller, struct state state, struct packed *labels,
			const struct identities *identities, struct error *error);
// Has it write the floods and refusals of the current generation in the history too, until it is
// closed. The caller holds the store.
void event_poller_write_in(struct event_poller *poller, struct history *history,
			   uint64_t counting_since_ns);
void event_poller_poll(struct event_poller *poller, struct state state, uint64_t now_ns);
void event_poller_close(struct event_poller *poller);
