// How long a service takes of itself, which no shedding can shorten.
//
// In a queue, a call that joins twice the crowd waits twice as long, and the answers come no more
// often. Without one it is the other way round. The crowd varies as traffic comes and goes, and
// failing that, as it is shed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PACE_HISTORY_STEPS = 512 };

// Ready for use when zeroed.
struct pace {
	double own_s; // 0 unless that is late

	float waiting[PACE_HISTORY_STEPS]; // a ring, of the calls at each step
	uint64_t steps;
	double step_s;
	double step_answers;
	double throughput;
	// Fading sums over the answers whose crowd is known.
	struct pace_sums {
		double count, crowd, latency, throughput;
		double crowd_squared, latency_squared, crowd_by_latency, crowd_by_throughput;
	} sums;
	double silent_s; // for which calls have waited since the last answer
	// Since new work was last answered, or the latency left `settled_latency_s`.
	double settled_s;
	double settled_latency_s;
};

// A connection or flow has had its first answer.
void pace_note_new_work(struct pace *pace);
void pace_note_answer(struct pace *pace, double latency_s, double weight);
// Returns whether own_s has risen by much.
bool pace_step(struct pace *pace, double waiting, double late_s, double seconds);
