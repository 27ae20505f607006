#include "control/pace.h"

#include <math.h>

#define THROUGHPUT_SMOOTHING_S 0.5
// Or twice the latency, if that is longer.
#define FADING_S 2.0
#define LEAST_ANSWERS 6.0
// Of the crowd, as a share of its mean.
#define LEAST_DEVIATION 0.25
// Between 0, for what does not move with the crowd, and 1, for what is in proportion to it.
#define DIVIDING_ELASTICITY 0.4
#define STANDARD_ERRORS 2.5
#define SETTLING_S 3.0
// A latency that is down to this share has changed.
#define FALLEN_SHARE 0.8

void pace_note_new_work(struct pace *pace)
{
	pace->settled_s = 0;
}

void pace_note_answer(struct pace *pace, double latency_s, double weight)
{
	uint64_t age = pace->steps ? (uint64_t)fmax(latency_s / pace->step_s, 1) : 1;
	struct pace_sums *sums = &pace->sums;

	pace->step_answers += weight;
	// The first calls to be seen may have joined others that were not.
	if (2 * age > pace->steps || age > PACE_HISTORY_STEPS)
		return;

	double crowd = pace->waiting[(pace->steps - age) % PACE_HISTORY_STEPS];

	sums->count += weight;
	sums->crowd += weight * crowd;
	sums->latency += weight * latency_s;
	sums->throughput += weight * pace->throughput;
	sums->crowd_squared += weight * crowd * crowd;
	sums->latency_squared += weight * latency_s * latency_s;
	sums->crowd_by_latency += weight * crowd * latency_s;
	sums->crowd_by_throughput += weight * crowd * pace->throughput;
}

static void fade(struct pace_sums *sums, double kept)
{
	sums->count *= kept;
	sums->crowd *= kept;
	sums->latency *= kept;
	sums->throughput *= kept;
	sums->crowd_squared *= kept;
	sums->latency_squared *= kept;
	sums->crowd_by_latency *= kept;
	sums->crowd_by_throughput *= kept;
}

// As a share of the product of the two means.
static double covariance(const struct pace_sums *sums, double products, double first, double second)
{
	return first * second > 0 ? sums->count * products / (first * second) - 1 : 0;
}

// Latency alone would mislead where a queue is full of calls that were given up, and are not seen.
static bool ignores_the_crowd(const struct pace_sums *sums)
{
	double variance = covariance(sums, sums->crowd_squared, sums->crowd, sums->crowd);

	if (sums->count < LEAST_ANSWERS || variance < LEAST_DEVIATION * LEAST_DEVIATION)
		return false;

	double of_latency =
		covariance(sums, sums->crowd_by_latency, sums->crowd, sums->latency) / variance;
	double of_throughput =
		covariance(sums, sums->crowd_by_throughput, sums->crowd, sums->throughput) /
		variance;
	double jitter = covariance(sums, sums->latency_squared, sums->latency, sums->latency);
	double error = sqrt(fmax(jitter, 0) / variance / sums->count);

	return fabs(of_latency) + STANDARD_ERRORS * error < DIVIDING_ELASTICITY &&
	       of_throughput > DIVIDING_ELASTICITY;
}

// Shedding cannot thin a crowd that keeps its connections, so there is nothing to wait for.
static bool has_settled(struct pace *pace, double latency_s, bool is_late, double seconds)
{
	if (!is_late || latency_s < FALLEN_SHARE * pace->settled_latency_s ||
	    FALLEN_SHARE * latency_s > pace->settled_latency_s)
		pace->settled_s = 0;
	if (!(pace->settled_s > 0))
		pace->settled_latency_s = latency_s;
	pace->settled_s += seconds;
	return pace->settled_s >= SETTLING_S && pace->silent_s < latency_s;
}

bool pace_step(struct pace *pace, double waiting, double late_s, double seconds)
{
	double latency_s = pace->sums.count > 0 ? pace->sums.latency / pace->sums.count : 0;
	bool is_late = latency_s > fmax(late_s, pace->own_s + late_s / 2);
	bool is_own =
		has_settled(pace, latency_s, is_late, seconds) || ignores_the_crowd(&pace->sums);
	bool has_risen = is_own && is_late;

	if (pace->step_answers > 0 || !(waiting > 0))
		pace->silent_s = 0;
	else
		pace->silent_s += seconds;
	// Callers who give up would hide a stall behind the service's own latency.
	if (pace->silent_s > 2 * fmax(latency_s, pace->own_s) + FADING_S) {
		pace->sums = (struct pace_sums){ 0 };
		pace->own_s = 0;
		has_risen = false;
	} else if (is_own || (latency_s > 0 && latency_s < FALLEN_SHARE * pace->own_s)) {
		pace->own_s = latency_s > late_s ? latency_s : 0;
	}
	fade(&pace->sums, exp(-seconds / fmax(FADING_S, 2 * latency_s)));
	if (seconds > 0) {
		pace->throughput += (1 - exp(-seconds / THROUGHPUT_SMOOTHING_S)) *
				    (pace->step_answers / seconds - pace->throughput);
		pace->step_s += (seconds - pace->step_s) / fmin((double)pace->steps + 1, 10);
		pace->waiting[pace->steps++ % PACE_HISTORY_STEPS] = (float)waiting;
	}
	pace->step_answers = 0;
	return has_risen;
}
