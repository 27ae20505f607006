// Records traffic in the history (report/history/history.h). The event poller adds floods and
// refusals.
#pragma once

#include "agent/sensors.h"
#include "report/history/history.h"

// It starts zeroed.
struct recorder {
	struct history *history; // null until it follows a generation, or if that failed
	struct sensors sensors;

	// Of the generation that it follows, if there are labels.
	struct packed *labels;
	int counters;

	struct packed *counted; // the labels, with their counts as of `counted_ns`
	uint64_t counted_ns;
	double most_shed; // since then
};

// Starts on a generation, or moves on to the next.
int recorder_follow(struct recorder *recorder, struct state state, struct packed *labels,
		    struct error *error);
void recorder_tick(struct recorder *recorder, const struct shedder *shedder, uint64_t now_ns);
// Records the step so far, and closes the counters and the history.
void recorder_close(struct recorder *recorder);
