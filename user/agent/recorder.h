// Writes traffic and refusals in the history (report/history.h). The lookout adds the floods.
#pragma once

#include "agent/sensors.h"
#include "report/history.h"

// It starts zeroed.
struct recorder {
	struct history *history; // null until it follows a generation, or if that failed
	struct sensors sensors;

	// Of the generation that it follows, if there are labels.
	json_t *labels;
	int counters;
	char *folder;
	uint64_t generation;
	uint64_t counting_since_ns;

	json_t *counted; // the labels, with their counts as of `counted_ns`
	uint64_t counted_ns;
	double most_shed; // since then
	uint64_t tallied_ns;
};

// Starts on the current generation, or moves on to it. The caller holds the store.
int recorder_follow(struct recorder *recorder, struct state state, const json_t *manifest,
		    struct error *error);
void recorder_tick(struct recorder *recorder, const struct shedder *shedder, uint64_t now_ns);
// Writes down the step so far, and lets go of the generation and the history.
void recorder_close(struct recorder *recorder);
