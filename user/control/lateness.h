// Whether a service's late calls wait in a queue, which shedding could shorten, or are slow of
// themselves, as a long poll is.
//
// A queue holds up every call that joins it. So it shows as a run of slow calls, all begun since
// the newest that was answered promptly, which is much longer than the service's usual runs. A
// small server shows it sooner, by answering in turn and each time later. Only the time
// beyond the service's own latency counts.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "control/pace.h"

// Ready for use when zeroed.
struct lateness {
	// Its owner sets these.
	uint64_t late_ns;    // a call that takes longer is late
	bool is_shed;	     // new work is
	bool sheds_requests; // and so can refuse callers that keep their connections

	// Of the newest call that was answered promptly.
	uint64_t prompt_started_ns;
	uint64_t prompt_latency_ns;
	// Of the last answer, and how many running have been in turn and later than the one before.
	uint64_t last_started_ns;
	uint64_t last_latency_ns;
	unsigned climb;
	bool has_climbed;	// to lateness, in this run
	double answered_behind; // of the run
	double run;		// as of the last step
	double usual_run;
	double confidence; // from 0 to 1, as prompt answers show what is usual
	double kept_s;	   // for which no call has been a new connection's
	bool is_queueing;
	bool was_queueing; // when the run before this one ended

	struct lateness_counts {
		double prompt_answers, waiting, waiting_behind;
	} step;

	struct pace pace;
};

// What is left of a latency or an age without the service's own latency.
uint64_t lateness_delay_ns(const struct lateness *lateness, uint64_t waited_ns);

// A connection or flow has had its first answer, or awaits it.
void lateness_note_newcomer(struct lateness *lateness, bool is_answered);

// Each returns whether the call tells of a queue. One that `may_be_slow` of itself does only while
// answers climb.
bool lateness_note_answer(struct lateness *lateness, uint64_t started_ns, uint64_t latency_ns,
			  double weight, bool may_be_slow);
bool lateness_note_waiting(struct lateness *lateness, uint64_t started_ns, uint64_t age_ns,
			   bool may_be_slow);

bool lateness_is_overtaken(const struct lateness *lateness, uint64_t started_ns);

// After a step's answers, and then each of the calls that still wait. Returns whether it has just
// found that shedding does not help.
bool lateness_step(struct lateness *lateness, double seconds);
