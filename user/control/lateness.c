#include "control/lateness.h"

#include <math.h>

#include "base/clock.h"

// Among calls that are slow by chance, one run in e^10 is so many times as long as their mean.
#define UNUSUAL_FACTOR 10.0
#define LEAST_UNUSUAL_RUN 8.0
// What is taken for usual until prompt answers have shown otherwise.
#define PRESUMED_RUN 10.0
#define LEARNING_WEIGHT 0.1
// A call is behind a prompt one when it has taken twice as long, and this much more.
#define BEHIND_MARGIN_NS (50 * NS_PER_MS)

bool lateness_is_overtaken(const struct lateness *lateness, uint64_t started_ns)
{
	return started_ns < lateness->prompt_started_ns;
}

static bool is_behind(const struct lateness *lateness, uint64_t started_ns, uint64_t waited_ns)
{
	return !lateness_is_overtaken(lateness, started_ns) &&
	       (waited_ns > lateness->late_ns ||
		waited_ns > 2 * lateness->prompt_latency_ns + BEHIND_MARGIN_NS);
}

bool lateness_note_answer(struct lateness *lateness, uint64_t started_ns, uint64_t latency_ns,
			  double weight, bool is_shed)
{
	bool is_overtaken = lateness_is_overtaken(lateness, started_ns);

	if (latency_ns > lateness->late_ns) {
		lateness->answered_behind += is_overtaken ? 0 : weight;
		return lateness->is_queueing || (is_shed && !is_overtaken);
	}
	lateness->prompt_answers += weight;
	if (!is_overtaken) {
		lateness->prompt_started_ns = started_ns;
		lateness->prompt_latency_ns = latency_ns;
		lateness->answered_behind = 0;
	}
	return true;
}

bool lateness_note_waiting(struct lateness *lateness, uint64_t started_ns, uint64_t age_ns,
			   bool is_shed)
{
	lateness->waiting_behind += is_behind(lateness, started_ns, age_ns);
	return lateness->is_queueing || (!lateness_is_overtaken(lateness, started_ns) &&
					 (is_shed || age_ns <= lateness->late_ns));
}

// The first of a step's prompt answers ends the run, and the rest end runs of none. A queue's runs
// are no guide to the usual, so they raise it only by degrees.
static void learn(struct lateness *lateness)
{
	double weight = 1 - pow(1 - LEARNING_WEIGHT, lateness->prompt_answers);
	double run = lateness->is_queueing ? fmin(lateness->run, 1.2 * lateness->usual_run + 1)
					   : lateness->run;

	lateness->usual_run += weight * (run / lateness->prompt_answers - lateness->usual_run);
	lateness->doubt_dispelled += weight * (1 - lateness->doubt_dispelled);
}

void lateness_step(struct lateness *lateness)
{
	if (lateness->prompt_answers > 0)
		learn(lateness);

	double usual_run = lateness->usual_run + (1 - lateness->doubt_dispelled) * PRESUMED_RUN;

	lateness->run = lateness->answered_behind + lateness->waiting_behind;
	lateness->is_queueing = lateness->run > LEAST_UNUSUAL_RUN + UNUSUAL_FACTOR * usual_run;
	lateness->prompt_answers = lateness->waiting_behind = 0;
}
