#include "control/shed.h"

#include <math.h>

#define SMOOTHING_S 0.4
// A queue that is off its target is brought back over about this long. Quicker would overshoot,
// since a queue shows in the answers only once they come.
#define QUEUE_SETTLING_S 0.8
// Shares of the throughput by which it is corrected when a signal is off by its whole threshold.
#define MAX_GAIN 0.25
#define MIN_GAIN 0.05
#define MAX_CUT 0.7
// The most by which one step's proposal exceeds what is being done.
#define MAX_GROWTH 1.5
// So that admitting nothing is not where it stays.
#define SEED_SHARE 0.01
#define CONNECTION_SETTLING_S 1.0
// Past this, a share no longer tells how much too much there is.
#define SATURATED_SHARE 0.97
#define SATURATED_CUT 0.2
// A tenth, and a margin for the luck of the draw.
#define KEPT_SHARE 0.12
// Of a server whose throughput is unknown, or has faded.
#define LEAST_FINISHED_WORK 10.0
#define FINISHED_WORK_FADING_S 60.0
#define SEED_WORK_FACTOR 3.0
// Calls arrive unevenly, so even a server that keeps up has a few waiting.
#define SPARE_CALLS 3.0

// Answers are prompt within so many times their calm latency, or within the margin of it.
#define PROMPT_FACTOR 3.0
#define PROMPT_MARGIN_S 0.1
#define CALM_LATENCY_FALL_S 2.0
#define CALM_LATENCY_RISE_S 60.0
// A signal is excused when it has stayed put for so long with the work cut to this share.
#define EXCUSING_S 1.0
#define EXCUSING_WORK_SHARE 0.5
// The other cause may end unnoticed while the services are overloaded too.
#define EXCUSED_SHEDDING_S 60.0

static void smooth(double *average, double value, double weight)
{
	*average += weight * (value - *average);
}

static double sum_below(const double *by_priority, enum priority end)
{
	double sum = 0;

	for (enum priority priority = 0; priority < end; priority++)
		sum += by_priority[priority];
	return sum;
}

static void absorb(struct shedder *shedder, const struct load_sample *sample)
{
	double weight = shedder->has_samples ? 1 - exp(-sample->seconds / SMOOTHING_S) : 1,
	       connections = 0, meant = 0;

	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
		const struct new_work *light = &sample->work[priority],
				      *heavy = light + PRIORITY_COUNT;
		double of_heavy = (double)(heavy->admitted + heavy->shed) / sample->seconds;

		meant += shedder->offered[priority] * (1 - shedder_share(shedder, priority));
		smooth(&shedder->offered[priority],
		       (double)(light->admitted + light->shed) / sample->seconds + of_heavy,
		       weight);
		smooth(&shedder->heavy_offered[priority], of_heavy, weight);
		smooth(&shedder->admitted[priority],
		       (double)(light->admitted + heavy->admitted) / sample->seconds, weight);
		connections += (double)(light->admitted_connections + heavy->admitted_connections);
		if (priority != PRIORITY_CRITICAL && light->admitted + heavy->admitted)
			shedder->unadmitted_s = 0;
	}
	shedder->unadmitted_s += sample->seconds;

	double opened = shedder->has_samples ? sample->connections - shedder->connections : 0;
	double queued = shedder->has_samples ? sample->backlog - shedder->backlog : 0;

	// Each proposal builds on the last, so the luck of the draw would add up.
	if (shedder_is_shedding(shedder))
		smooth(&shedder->let_in, meant, weight);
	else
		shedder->let_in = sum_below(shedder->admitted, PRIORITY_COUNT);
	smooth(&shedder->cpu, sample->cpu, weight);
	smooth(&shedder->pressure, sample->pressure, weight);
	smooth(&shedder->admitted_connections, connections / sample->seconds, weight);
	smooth(&shedder->departures, (connections - opened) / sample->seconds, weight);
	smooth(&shedder->backlog_growth, queued / sample->seconds, weight);
	smooth(&shedder->finished_work, sample->finished_work / sample->seconds, weight);
	smooth(&shedder->answers, sample->answers / sample->seconds, weight);
	smooth(&shedder->answer_seconds, sample->answer_seconds / sample->seconds, weight);
	shedder->most_finished_work =
		fmax(fmax(shedder->finished_work, LEAST_FINISHED_WORK),
		     shedder->most_finished_work * exp(-sample->seconds / FINISHED_WORK_FADING_S));
	shedder->has_requests = sample->has_requests;
	shedder->connections = sample->connections;
	shedder->backlog = sample->backlog;
	shedder->in_flight = sample->in_flight;
	shedder->has_samples = true;
}

static bool is_answering(const struct shedder *shedder)
{
	return shedder->answers * SMOOTHING_S >= 0.5;
}

// A server that has stopped answering shows only in how long its calls have waited.
static double mean_latency_s(const struct shedder *shedder, const struct load_sample *sample)
{
	bool is_stalled = !(sample->answers > 0) && sample->stalled > SPARE_CALLS;

	return fmax(is_answering(shedder) ? shedder->answer_seconds / shedder->answers : 0,
		    is_stalled ? sample->stalled_seconds / sample->stalled : 0);
}

static double prompt_latency_s(const struct shedder *shedder)
{
	return fmax(PROMPT_FACTOR * shedder->calm_latency_s,
		    shedder->calm_latency_s + PROMPT_MARGIN_S);
}

double shedder_late_s(const struct shedder *shedder, const struct system_rule *rule)
{
	return rule->thresholds[SIGNAL_LATENCY] > 0 ? rule->thresholds[SIGNAL_LATENCY]
						    : prompt_latency_s(shedder);
}

static void measure(struct shedder *shedder, const struct load_sample *sample)
{
	double latency_s = mean_latency_s(shedder, sample), *calm_s = &shedder->calm_latency_s;

	// The average would take a second to get near its ceiling, and a queue is already growing.
	if (sample->cpu >= SATURATED_SHARE && latency_s > prompt_latency_s(shedder))
		shedder->cpu = fmax(shedder->cpu, sample->cpu);
	shedder->signals[SIGNAL_CPU].value = shedder->cpu;
	shedder->signals[SIGNAL_LOAD].value = sample->load;
	shedder->signals[SIGNAL_PRESSURE].value = shedder->pressure;
	shedder->signals[SIGNAL_CONCURRENT].value = sample->connections;
	shedder->signals[SIGNAL_RATE].value = shedder->admitted_connections;
	shedder->signals[SIGNAL_LATENCY].value = latency_s;
	if (!is_answering(shedder))
		return;
	if (!(*calm_s > 0))
		*calm_s = latency_s;
	else if (latency_s < *calm_s)
		smooth(calm_s, latency_s, fmin(sample->seconds / CALM_LATENCY_FALL_S, 1));
	else if (!shedder_is_shedding(shedder))
		smooth(calm_s, fmin(latency_s, PROMPT_FACTOR * *calm_s),
		       fmin(sample->seconds / CALM_LATENCY_RISE_S, 1));
}

// What a signal asks for.
struct shed_step {
	double excess; // how far past its threshold it is; 1 is at it
	double work;   // new work a second, of every priority, that would bring it there
};

// Whatever was let in and is no longer waiting. Counting answers instead would miss the work that
// never asks for one.
static double work_done(const struct shedder *shedder)
{
	return fmax(shedder->let_in - shedder->backlog_growth, 0);
}

static struct shed_step propose_for_queue(const struct shedder *shedder, double excess,
					  double target_s)
{
	double gain = fmin(target_s / QUEUE_SETTLING_S, MAX_GAIN);
	double correction = gain * (1 - excess) + fmax(MIN_GAIN - gain, 0) * fmax(1 - excess, -1);

	return (struct shed_step){ excess, work_done(shedder) * (1 + fmax(correction, -MAX_CUT)) };
}

static struct shed_step propose_promptness(const struct shedder *shedder)
{
	double target_s = prompt_latency_s(shedder);
	struct shed_step proposal = propose_for_queue(
		shedder, shedder->signals[SIGNAL_LATENCY].value / target_s, target_s);

	if (shedder->in_flight <= SPARE_CALLS)
		proposal.excess = fmin(proposal.excess, 1);
	return proposal;
}

// For `cpu` and `pressure`, which are shares of the time.
static struct shed_step propose_for_share(const struct shedder *shedder, enum signal signal,
					  double excess)
{
	const struct signal_state *state = &shedder->signals[signal];
	struct shed_step prompt = propose_promptness(shedder);
	double factor = signal == SIGNAL_CPU ? 1 / fmax(excess, 1 / MAX_GROWTH)
					     : fmax(1 + MAX_GAIN * (1 - excess), 1 - MAX_GAIN);

	if (state->is_excused)
		return prompt;
	if (excess > 1 && state->value >= SATURATED_SHARE)
		return (struct shed_step){ excess, fmin(work_done(shedder) *
								fmin(factor, 1 - SATURATED_CUT),
							prompt.work) };
	return (struct shed_step){ excess, work_done(shedder) * factor };
}

// The load average takes a minute to move, so it only arms a check that is quick. That then holds
// until the demand falls, or the average would swing about its threshold.
static struct shed_step propose_for_load(const struct shedder *shedder, double excess,
					 const struct load_sample *sample)
{
	double target_s = prompt_latency_s(shedder);
	double carried = fmax(sample->carried + SPARE_CALLS, shedder->answers * target_s);

	if (excess <= 1 && !shedder->signals[SIGNAL_LOAD].is_engaged)
		return (struct shed_step){ excess, INFINITY };
	return propose_for_queue(shedder, shedder->in_flight / carried, target_s);
}

static struct shed_step propose(const struct shedder *shedder, enum signal signal, double threshold,
				const struct load_sample *sample)
{
	double excess = shedder->signals[signal].value / threshold;
	double work_per_connection = shedder->admitted_connections > 0
					     ? sum_below(shedder->admitted, PRIORITY_COUNT) /
						       shedder->admitted_connections
					     : 1;

	switch (signal) {
	case SIGNAL_LOAD:
		return propose_for_load(shedder, excess, sample);
	case SIGNAL_CONCURRENT:
		return (struct shed_step){ excess,
					   work_per_connection * (shedder->departures +
								  threshold * (1 - excess) /
									  CONNECTION_SETTLING_S) };
	case SIGNAL_RATE:
		return (struct shed_step){ excess, work_per_connection * threshold };
	case SIGNAL_LATENCY:
		// Only new work can show how new work fares.
		if (shedder->unadmitted_s > fmax(threshold, SMOOTHING_S) + sample->seconds)
			return (struct shed_step){ 0, INFINITY };
		return propose_for_queue(shedder, excess, threshold);
	default:
		return propose_for_share(shedder, signal, excess);
	}
}

// Whether the signal would stay past its threshold even with no work admitted. Work that is
// answered is measured by that, since what an overloaded server drops costs it little.
static bool seems_driven_elsewhere(const struct shedder *shedder, const struct signal_state *state,
				   double excess)
{
	double offered = sum_below(shedder->offered, PRIORITY_CRITICAL);
	double admitted_share =
		offered > 0 ? sum_below(shedder->admitted, PRIORITY_CRITICAL) / offered : 1;
	bool is_answered = state->unshed_work > 0;
	double work_share =
		is_answered ? fmax(shedder->finished_work / state->unshed_work, admitted_share)
			    : admitted_share;

	return work_share <= (is_answered ? EXCUSING_WORK_SHARE : 2 * KEPT_SHARE) &&
	       state->unshed_excess - (state->unshed_excess - excess) / (1 - work_share) > 1;
}

static void consider_excusing(const struct shedder *shedder, struct signal_state *state,
			      double excess, double seconds)
{
	if (state->is_excused && state->is_engaged)
		state->excused_shedding_s += seconds;
	if (excess <= 1 || state->excused_shedding_s >= EXCUSED_SHEDDING_S) {
		*state = (struct signal_state){ state->value, .is_engaged = state->is_engaged };
		return;
	}
	state->unshed_excess = fmax(state->unshed_excess, excess);
	state->unshed_work = fmax(state->unshed_work, shedder->finished_work);
	if (propose_promptness(shedder).excess > 1)
		state->unmoved_s = 0;
	else if (seems_driven_elsewhere(shedder, state, excess))
		state->unmoved_s += seconds;
	// The services were refused for nothing, so they are not let back in by degrees.
	if (!state->is_excused && state->unmoved_s >= EXCUSING_S) {
		state->is_excused = true;
		state->is_engaged = false;
	}
}

// Refused requests come again, so that any share of them may be more than the services can do.
// Returns what to count of `offered`, which for those is at most so many times their throughput.
static double discount_retries(const struct shedder *shedder, double offered, double factor)
{
	return shedder->has_requests ? fmin(offered, factor * shedder->most_finished_work)
				     : offered;
}

// The least share to admit of the highest priority that can be shed.
static double kept_share(const struct shedder *shedder, double offered)
{
	return offered > 0 ? KEPT_SHARE * discount_retries(shedder, offered, 1) / offered
			   : KEPT_SHARE;
}

// Returns the share of `offered` to shed.
static double spend_on(double *budget, double offered, double least)
{
	double share = *budget >= offered ? 1 : fmax(*budget / fmax(offered, 1e-9), least);

	*budget = share < 1 ? 0 : *budget - offered;
	return 1 - share;
}

// The priority from which light sources are not the cause: that of the services whose late answers
// go mostly to heavy ones.
static enum priority lowest_blameless(const struct load_sample *sample,
				      enum priority highest_sheddable)
{
	enum priority latest = 0;

	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++)
		if (sample->heavy_late[priority] > sample->heavy_late[latest])
			latest = priority;
	if (2 * sum_below(sample->heavy_late, PRIORITY_COUNT) <=
	    sum_below(sample->late, PRIORITY_COUNT))
		return PRIORITY_CRITICAL;
	return latest < highest_sheddable ? latest : highest_sheddable;
}

// `ceiling` is the part of `budget` that binds whoever is the cause.
static void spend(struct shedder *shedder, double budget, double ceiling,
		  enum priority highest_sheddable, enum priority blameless)
{
	budget -= shedder->offered[PRIORITY_CRITICAL];
	ceiling -= shedder->offered[PRIORITY_CRITICAL];
	for (int priority = PRIORITY_CRITICAL - 1; priority >= 0; priority--) {
		double heavy = shedder->heavy_offered[priority];
		double light = fmax(shedder->offered[priority] - heavy, 0);
		bool is_kept = priority == (int)highest_sheddable;
		double least = is_kept ? kept_share(shedder, light) : 0;
		double least_heavy = is_kept ? kept_share(shedder, heavy) : 0;
		double by_budget = spend_on(&budget, light, least);
		double by_ceiling = spend_on(&ceiling, light, least);

		shedder->shed[priority] = priority >= (int)blameless ? by_ceiling : by_budget;
		shedder->heavy_shed[priority] =
			fmax(spend_on(&budget, heavy, least_heavy), by_budget);
		spend_on(&ceiling, heavy, least_heavy);
	}
}

bool shedder_is_shedding(const struct shedder *shedder)
{
	return sum_below(shedder->shed, PRIORITY_COUNT) +
		       sum_below(shedder->heavy_shed, PRIORITY_COUNT) >
	       0;
}

double shedder_share(const struct shedder *shedder, enum priority priority)
{
	double offered = shedder->offered[priority], light = shedder->shed[priority];
	double heavy_part = offered > 0 ? fmin(shedder->heavy_offered[priority] / offered, 1) : 0;

	return light + heavy_part * (shedder->heavy_shed[priority] - light);
}

void shedder_step(struct shedder *shedder, const struct system_rule *rule,
		  enum priority highest_sheddable, const struct load_sample *sample)
{
	double budget = INFINITY, ceiling = INFINITY;

	// The services were refused for nothing, so they are not let back in by degrees.
	if (sample->was_in_vain) {
		shedder->answers = shedder->answer_seconds = 0;
		shedder->signals[SIGNAL_LATENCY].is_engaged =
			shedder->signals[SIGNAL_LOAD].is_engaged = false;
		return;
	}
	absorb(shedder, sample);
	measure(shedder, sample);

	double offered = sum_below(shedder->offered, PRIORITY_COUNT);

	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++) {
		struct signal_state *state = &shedder->signals[signal];
		double threshold = rule->thresholds[signal];

		if (!(threshold > 0))
			continue;
		if (signal == SIGNAL_CPU || signal == SIGNAL_PRESSURE)
			consider_excusing(shedder, state, state->value / threshold,
					  sample->seconds);

		struct shed_step proposal = propose(shedder, signal, threshold, sample);

		if (proposal.excess < 1 && signal != SIGNAL_RATE)
			proposal.work += SEED_SHARE *
					 discount_retries(shedder, offered, SEED_WORK_FACTOR) *
					 (1 - proposal.excess);
		state->is_engaged =
			proposal.excess > 1 || (state->is_engaged && proposal.work < offered);
		if (state->is_engaged)
			budget = fmin(budget, proposal.work);
		if (state->is_engaged && (signal == SIGNAL_RATE || signal == SIGNAL_CONCURRENT))
			ceiling = fmin(ceiling, proposal.work);
	}
	spend(shedder, budget, ceiling, highest_sheddable,
	      lowest_blameless(sample, highest_sheddable));
}
