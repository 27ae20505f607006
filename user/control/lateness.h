// Whether a service's late calls wait in a queue, which shedding could shorten, or are slow of
// themselves, as a long poll is.
//
// A queue holds up every call that joins it. So it shows as a run of slow calls, all begun since
// the newest that was answered promptly, which is much longer than the service's usual runs.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Ready for use when zeroed.
struct lateness {
	uint64_t late_ns; // a call that takes longer is late; its owner sets it
	// Of the newest call that was answered promptly.
	uint64_t prompt_started_ns;
	uint64_t prompt_latency_ns;
	double prompt_answers;	// in this step
	double answered_behind; // of the run
	double waiting_behind;	// in this step
	double run;		// as of the last step
	double usual_run;
	double doubt_dispelled; // from 0 to 1, as prompt answers show what is usual
	bool is_queueing;
};

// Each returns whether the call tells of a queue. While new work `is_shed`, late calls do unless a
// prompt one has overtaken them.
bool lateness_note_answer(struct lateness *lateness, uint64_t started_ns, uint64_t latency_ns,
			  double weight, bool is_shed);
bool lateness_note_waiting(struct lateness *lateness, uint64_t started_ns, uint64_t age_ns,
			   bool is_shed);

bool lateness_is_overtaken(const struct lateness *lateness, uint64_t started_ns);

// After a step's answers, and then each of the calls that still wait.
void lateness_step(struct lateness *lateness);
