#include "control/lateness.h"

#include <math.h>

#include "base/clock.h"

// Among calls that are slow by chance, one run in e^10 is so many times as long as their mean.
#define UNUSUAL_FACTOR 10.0
#define LEAST_UNUSUAL_RUN 20.0
// What is taken for usual until prompt answers have shown otherwise.
#define PRESUMED_RUN 10.0
#define LEARNING_WEIGHT 0.1
// A call is behind a prompt one when it has taken twice as long, and this much more.
#define BEHIND_MARGIN_NS (50 * NS_PER_MS)
// So many answers climb by chance less than once in a hundred times.
#define UNUSUAL_CLIMB 4
// Less than this part of the latency is jitter.
#define CLIMB_DIVISOR 50
#define CLOSED_CROWD_S 1.0

uint64_t lateness_delay_ns(const struct lateness *lateness, uint64_t waited_ns)
{
	uint64_t own_ns = (uint64_t)(lateness->pace.own_s * NS_PER_SECOND);

	return waited_ns > own_ns ? waited_ns - own_ns : 0;
}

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

// One long run may be chance, so it takes two to count what a prompt call has overtaken.
static bool counts_though_late(const struct lateness *lateness, uint64_t started_ns)
{
	if (lateness_is_overtaken(lateness, started_ns))
		return lateness->is_queueing && lateness->was_queueing;
	return lateness->is_queueing || (lateness->is_shed && !(lateness->pace.own_s > 0));
}

static void note_climb(struct lateness *lateness, uint64_t started_ns, uint64_t latency_ns)
{
	bool climbs = started_ns > lateness->last_started_ns &&
		      latency_ns - latency_ns / CLIMB_DIVISOR > lateness->last_latency_ns;

	lateness->climb = climbs ? lateness->climb + 1 : 0;
	lateness->last_started_ns = started_ns;
	lateness->last_latency_ns = latency_ns;
	lateness->has_climbed = latency_ns > lateness->late_ns &&
				(lateness->has_climbed || lateness->climb >= UNUSUAL_CLIMB);
}

void lateness_note_newcomer(struct lateness *lateness, bool is_answered)
{
	lateness->kept_s = 0;
	if (is_answered)
		pace_note_new_work(&lateness->pace);
}

bool lateness_note_answer(struct lateness *lateness, uint64_t started_ns, uint64_t latency_ns,
			  double weight, bool may_be_slow)
{
	bool is_overtaken = lateness_is_overtaken(lateness, started_ns);

	pace_note_answer(&lateness->pace, (double)latency_ns / NS_PER_SECOND, weight);
	latency_ns = lateness_delay_ns(lateness, latency_ns);
	note_climb(lateness, started_ns, latency_ns);
	if (latency_ns > lateness->late_ns) {
		if (may_be_slow && !lateness->has_climbed)
			return false;
		lateness->answered_behind += is_overtaken ? 0 : weight;
		return counts_though_late(lateness, started_ns);
	}
	lateness->step.prompt_answers += weight;
	if (!is_overtaken) {
		lateness->prompt_started_ns = started_ns;
		lateness->prompt_latency_ns = latency_ns;
		lateness->answered_behind = 0;
	}
	return true;
}

bool lateness_note_waiting(struct lateness *lateness, uint64_t started_ns, uint64_t age_ns,
			   bool may_be_slow)
{
	age_ns = lateness_delay_ns(lateness, age_ns);
	lateness->step.waiting++;
	if (may_be_slow && !lateness->has_climbed)
		return false;
	lateness->step.waiting_behind += is_behind(lateness, started_ns, age_ns);
	return counts_though_late(lateness, started_ns) ||
	       (age_ns <= lateness->late_ns && !lateness_is_overtaken(lateness, started_ns));
}

// The first of a step's prompt answers ends the run, and the rest end runs of none. A queue's runs
// are no guide to the usual, so they raise it only by degrees.
static void learn(struct lateness *lateness)
{
	double weight = 1 - pow(1 - LEARNING_WEIGHT, lateness->step.prompt_answers);
	double run = lateness->is_queueing ? fmin(lateness->run, 1.2 * lateness->usual_run + 1)
					   : lateness->run;

	lateness->usual_run += weight * (run / lateness->step.prompt_answers - lateness->usual_run);
	lateness->confidence += weight * (1 - lateness->confidence);
	lateness->was_queueing = lateness->is_queueing;
}

bool lateness_step(struct lateness *lateness, double seconds)
{
	const struct lateness_counts *step = &lateness->step;
	bool is_slower = pace_step(&lateness->pace, step->waiting,
				   (double)lateness->late_ns / NS_PER_SECOND, seconds);

	if (step->prompt_answers > 0)
		learn(lateness);

	double usual_run = lateness->usual_run + (1 - lateness->confidence) * PRESUMED_RUN;

	if (is_slower) {
		lateness->answered_behind = lateness->step.waiting_behind = 0;
		lateness->has_climbed = false;
	}
	lateness->run = lateness->answered_behind + step->waiting_behind;
	lateness->kept_s += seconds;

	// Callers that keep their connections wait in a crowd that cannot grow, as long polls do.
	bool is_closed_crowd = lateness->sheds_requests && lateness->kept_s > CLOSED_CROWD_S;

	lateness->is_queueing = lateness->has_climbed ||
				(!is_closed_crowd &&
				 lateness->run > LEAST_UNUSUAL_RUN + UNUSUAL_FACTOR * usual_run);
	lateness->step = (struct lateness_counts){ 0 };
	return is_slower && lateness->is_shed;
}
