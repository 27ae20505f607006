#include "model_host.h"

#include <math.h>

#include "../support/expect.h"
#include "../support/random.h"

enum { STEPS_PER_SECOND = 10, BATCH_THREADS = 16 };

#define STEP_S (1 / (double)STEPS_PER_SECOND)
#define CRITICAL_LATENCY_S 0.001
#define LOAD_MEMORY_S 60.0
// /proc/stat counts in ticks, of which a step has few.
#define CPU_READING_ERROR 0.05

// Above 0 and below 1.
static double uniform(void)
{
	return ((double)(random_next() >> 12) + 0.5) * 0x1p-52;
}

static double exponential(double mean)
{
	return -mean * log(uniform());
}

static double within(double error)
{
	return error * (2 * uniform() - 1);
}

static uint64_t poisson(double mean)
{
	uint64_t count = 0;

	if (mean > 100)
		return (uint64_t)(mean + sqrt(-2 * mean * log(uniform())) * cos(M_PI * uniform()));
	while ((mean -= exponential(1)) > 0)
		count++;
	return count;
}

static void serve(struct model_host *host, double arrived_s, struct load_sample *sample)
{
	double started_s = fmax(arrived_s, host->busy_until_s);
	double work_s = (host->has_batch_job ? 2 : 1) * (0.5 + exponential(0.5)) / host->capacity;

	sample->cpu += work_s / STEP_S;
	sample->pressure += (started_s - fmax(arrived_s, host->contended_until_s)) / STEP_S;
	host->contended_until_s = started_s;
	host->busy_until_s = started_s + work_s;
	*vector_append(&host->calls) =
		(struct model_call){ arrived_s, host->busy_until_s + host->waiting_s };
}

static void offer(struct model_host *host, enum priority priority, double factor,
		  struct load_sample *sample)
{
	double expected = factor * host->offered[priority] * host->capacity * STEP_S;
	double shed = host->shedder.shed[priority];
	uint64_t admitted = poisson(expected * (1 - shed));

	sample->work[priority] = (struct new_work){ poisson(expected * shed), admitted, admitted };
}

// As a share of a step.
static double overhang(const struct model_host *host, double until_s)
{
	return fmax(until_s - host->now_s, 0) / STEP_S;
}

static void take_arrivals(struct model_host *host, struct load_sample *sample)
{
	double factor = 1 + within(host->unsteadiness), share_left = 1;
	uint64_t count = 0;

	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
		offer(host, priority, factor, sample);
		count += priority == PRIORITY_CRITICAL ? 0 : sample->work[priority].admitted;
	}
	sample->cpu = overhang(host, host->busy_until_s);
	sample->pressure = overhang(host, host->contended_until_s);
	host->now_s += STEP_S;
	// So many uniform times, in order.
	for (; count; count--) {
		share_left *= pow(uniform(), 1 / (double)count);
		if (uniform() >= host->silent_share)
			serve(host, host->now_s - share_left * STEP_S, sample);
	}
	sample->cpu -= overhang(host, host->busy_until_s);
	sample->pressure -= overhang(host, host->contended_until_s);
	if (host->has_batch_job)
		sample->cpu = sample->pressure = 1;
}

static uint64_t in_ns(double seconds)
{
	return (uint64_t)(seconds * NS_PER_SECOND);
}

// Leaves in `all` every call, and in `sample` those that tell of a queue. Returns how many answers
// were in time.
static double take_answers(struct model_host *host, struct load_sample *sample,
			   struct load_sample *all)
{
	bool is_owed = !host->is_unframed || shedder_is_shedding(&host->shedder);
	double timely = 0;

	host->lateness.is_shed = shedder_is_shedding(&host->shedder);
	host->lateness.late_ns = in_ns(shedder_late_s(&host->shedder, &host->rule));
	for (size_t i = host->first_unanswered; i < host->calls.count; i++) {
		const struct model_call *call = &host->calls.items[i];
		double waited_s = fmin(call->answered_s, host->now_s) - call->arrived_s;
		bool is_answered = call->answered_s <= host->now_s, is_late = waited_s > DEADLINE_S;
		double delay_s = fmax(waited_s - host->lateness.pace.own_s, 0);

		host->first_unanswered += is_answered;
		if (is_late && host->clients_reset)
			continue;
		timely += is_answered && !is_late;
		all->answers += is_answered;
		all->answer_seconds += is_answered ? waited_s : 0;
		sample->connections += !is_answered;
		sample->backlog += !is_answered && !is_late;
		if (is_answered && lateness_note_answer(&host->lateness, in_ns(call->arrived_s),
							in_ns(waited_s), 1, false)) {
			sample->answers++;
			sample->answer_seconds += delay_s;
		} else if (!is_answered && !is_late &&
			   lateness_note_waiting(&host->lateness, in_ns(call->arrived_s),
						 in_ns(waited_s), false)) {
			sample->in_flight++;
			sample->stalled += is_owed;
			sample->stalled_seconds += is_owed ? delay_s : 0;
		}
	}
	if (all->answers > 0)
		pace_note_new_work(&host->lateness.pace);
	sample->was_in_vain = lateness_step(&host->lateness, STEP_S);
	return timely;
}

static enum priority highest_sheddable(const struct model_host *host)
{
	enum priority highest = PRIORITY_HIGH;

	while (highest > PRIORITY_LOW && !(host->offered[highest] > 0))
		highest--;
	return highest;
}

static void check_verdict(const struct model_host *host)
{
	const double *shed = host->shedder.shed;
	bool is_sound = !(shed[PRIORITY_CRITICAL] > 0) && shed[highest_sheddable(host)] <= 0.9;

	for (enum priority priority = 0; priority < PRIORITY_CRITICAL; priority++) {
		is_sound &= shed[priority] >= 0 && shed[priority] <= 1;
		for (enum priority lower = 0; lower < priority; lower++)
			is_sound &= !(shed[priority] > 0) || !(host->offered[priority] > 0) ||
				    !(host->offered[lower] > 0) || shed[lower] >= 1;
	}
	if (!is_sound)
		cr_assert_fail("at %.1f s it sheds %g, %g, %g and %g", host->now_s, shed[0],
			       shed[1], shed[2], shed[3]);
}

// Adds the step's part of a second to the means of `second`.
static void step(struct model_host *host, struct model_results *second)
{
	struct load_sample sample = { .seconds = STEP_S }, all = { 0 };
	double admitted = 0;

	take_arrivals(host, &sample);
	second->goodput.mean += take_answers(host, &sample, &all) / host->capacity;
	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
		admitted += (double)sample.work[priority].admitted;
		second->shed[priority].mean += host->shedder.shed[priority] * STEP_S;
	}

	double critical = (double)sample.work[PRIORITY_CRITICAL].admitted;
	double runnable = (double)(host->calls.count - host->first_unanswered) +
			  (host->has_batch_job ? BATCH_THREADS : 0);

	capacity_note(&host->shown, (uint64_t)all.answers, in_ns(all.answer_seconds),
		      in_ns(host->now_s));
	sample.carried = capacity_in_flight(&host->shown);
	sample.answers += critical;
	sample.answer_seconds += critical * CRITICAL_LATENCY_S;
	sample.finished_work = all.answers + critical;
	sample.load = host->load += (runnable - host->load) * STEP_S / LOAD_MEMORY_S;

	second->admitted.mean += (admitted - critical) / host->capacity;
	second->signals[SIGNAL_CPU].mean += sample.cpu * STEP_S;
	second->signals[SIGNAL_LOAD].mean += sample.backlog * STEP_S;
	second->signals[SIGNAL_PRESSURE].mean += sample.pressure * STEP_S;
	second->signals[SIGNAL_CONCURRENT].mean += sample.connections * STEP_S;
	second->signals[SIGNAL_RATE].mean += admitted;
	second->signals[SIGNAL_LATENCY].mean +=
		(all.answer_seconds + critical * CRITICAL_LATENCY_S) /
		fmax(all.answers + critical, 1) * STEP_S;

	sample.cpu = fmin(fmax(sample.cpu + within(CPU_READING_ERROR) * (sample.cpu < 0.99), 0), 1);
	shedder_step(&host->shedder, &host->rule, highest_sheddable(host), &sample);
	check_verdict(host);
}

static void gather(struct spread *spread, struct spread second, unsigned seconds_before)
{
	spread->mean += (second.mean - spread->mean) / (seconds_before + 1);
	spread->least = seconds_before ? fmin(spread->least, second.mean) : second.mean;
	spread->most = fmax(spread->most, second.mean);
}

struct model_results model_host_run(struct model_host *host, unsigned seconds)
{
	struct model_results results = { 0 };

	for (unsigned before = 0; before < seconds; before++) {
		struct model_results second = { 0 };

		for (int i = 0; i < STEPS_PER_SECOND; i++)
			step(host, &second);
		gather(&results.goodput, second.goodput, before);
		gather(&results.admitted, second.admitted, before);
		for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++)
			gather(&results.signals[signal], second.signals[signal], before);
		for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++)
			gather(&results.shed[priority], second.shed[priority], before);
	}
	return results;
}

void model_host_free(struct model_host *host)
{
	free(host->calls.items);
}
