#include "control/shed.h"

#include <math.h>

#define SMOOTHING_S 0.4
#define CALM_LATENCY_MEMORY_S 60.0
// The share of its throughput by which a queue is drained, or let grow, when it is off by its whole
// target.
#define QUEUE_GAIN 0.25
#define MAX_QUEUE_CUT 0.7
// The most by which one step's proposal exceeds what is being done.
#define MAX_GROWTH 1.5
// So that admitting nothing is not where it stays.
#define SEED_SHARE 0.01
#define CONNECTION_SETTLING_S 1.0
// A tenth, and a margin for the luck of the draw.
#define KEPT_SHARE 0.12
// Calls arrive unevenly, so even a server that keeps up has a few waiting.
#define SPARE_CALLS 3.0
// A signal is excused when it has stayed put for so long under shedding this deep.
#define EXCUSING_ADMITTED_SHARE 0.5
#define EXCUSING_S 1.0
#define PROMPT_FACTOR 3.0
#define PROMPT_MARGIN_S 0.05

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
	       connections = 0;

	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
		const struct new_work *work = &sample->work[priority];

		smooth(&shedder->offered[priority],
		       (double)(work->admitted + work->shed) / sample->seconds, weight);
		smooth(&shedder->admitted[priority], (double)work->admitted / sample->seconds,
		       weight);
		connections += (double)work->admitted_connections;
	}

	double growth = shedder->has_samples ? sample->connections - shedder->connections : 0;

	smooth(&shedder->cpu, sample->cpu, weight);
	smooth(&shedder->pressure, sample->pressure, weight);
	smooth(&shedder->admitted_connections, connections / sample->seconds, weight);
	smooth(&shedder->departures, (connections - growth) / sample->seconds, weight);
	smooth(&shedder->finished_work, sample->finished_work / sample->seconds, weight);
	smooth(&shedder->answers, sample->answers / sample->seconds, weight);
	smooth(&shedder->answer_seconds, sample->answer_seconds / sample->seconds, weight);
	smooth(&shedder->in_flight, sample->in_flight, weight);
	shedder->connections = sample->connections;
	shedder->has_samples = true;
}

// A server that has stopped answering shows only in how long its calls have waited.
static double mean_latency_s(const struct shedder *shedder, const struct load_sample *sample)
{
	bool is_answering = shedder->answers * SMOOTHING_S >= 0.5;

	if (is_answering)
		return shedder->answer_seconds / shedder->answers;
	return sample->in_flight > SPARE_CALLS ? sample->in_flight_seconds / sample->in_flight : 0;
}

static void measure(struct shedder *shedder, const struct load_sample *sample)
{
	double latency_s = mean_latency_s(shedder, sample);

	shedder->signals[SIGNAL_CPU].value = shedder->cpu;
	shedder->signals[SIGNAL_LOAD].value = sample->load;
	shedder->signals[SIGNAL_PRESSURE].value = shedder->pressure;
	shedder->signals[SIGNAL_CONCURRENT].value = sample->connections;
	shedder->signals[SIGNAL_RATE].value = shedder->admitted_connections;
	shedder->signals[SIGNAL_LATENCY].value = latency_s;
	if (latency_s > 0 &&
	    (latency_s < shedder->calm_latency_s || !(shedder->calm_latency_s > 0)))
		shedder->calm_latency_s = latency_s;
	else if (latency_s > 0 && !shedder_is_shedding(shedder))
		smooth(&shedder->calm_latency_s, fmin(latency_s, 2 * shedder->calm_latency_s),
		       sample->seconds / CALM_LATENCY_MEMORY_S);
}

// How far past its threshold the signal is; 1 is at it.
static double excess_of(const struct shedder *shedder, const struct system_rule *rule,
			enum signal signal, const struct load_sample *sample)
{
	double excess = shedder->signals[signal].value / rule->thresholds[signal];

	// The load average takes a minute to move, so it only arms a check that is quick.
	if (signal == SIGNAL_LOAD && excess > 1)
		return shedder->in_flight / (sample->carried + SPARE_CALLS);
	return signal == SIGNAL_LOAD ? 0 : excess;
}

// New work a second, of every priority, that would bring the signal to its threshold.
static double propose(const struct shedder *shedder, const struct system_rule *rule,
		      enum signal signal, double excess)
{
	double admitted = sum_below(shedder->admitted, PRIORITY_COUNT);
	// Where work is not answered, or not visibly, what was admitted is all that is known.
	bool is_backlogged = shedder->in_flight > SPARE_CALLS &&
			     (shedder->finished_work > 0 || signal == SIGNAL_LATENCY);
	double done = is_backlogged ? shedder->finished_work : admitted;
	double work_per_connection =
		shedder->admitted_connections > 0 ? admitted / shedder->admitted_connections : 1;

	switch (signal) {
	case SIGNAL_RATE:
		return work_per_connection * rule->thresholds[signal];
	case SIGNAL_CONCURRENT:
		return work_per_connection *
		       (shedder->departures +
			rule->thresholds[signal] * (1 - excess) / CONNECTION_SETTLING_S);
	case SIGNAL_CPU:
		return done / fmax(excess, 1 / MAX_GROWTH);
	default:
		return done * fmax(1 + QUEUE_GAIN * (1 - excess), 1 - MAX_QUEUE_CUT);
	}
}

static bool is_prompt(const struct shedder *shedder)
{
	double calm_s = shedder->calm_latency_s;

	return shedder->signals[SIGNAL_LATENCY].value <=
	       fmax(PROMPT_FACTOR * calm_s, calm_s + PROMPT_MARGIN_S);
}

// Decides whether the signal would stay past its threshold even with no work admitted.
static void consider_excusing(struct shedder *shedder, struct signal_state *state, double excess,
			      double seconds)
{
	double offered = sum_below(shedder->offered, PRIORITY_CRITICAL);
	double admitted_share =
		offered > 0 ? sum_below(shedder->admitted, PRIORITY_CRITICAL) / offered : 1;

	if (excess <= 1 || !is_prompt(shedder)) {
		state->is_excused = false;
		state->unmoved_s = 0;
		state->unshed_excess = excess;
	} else if (admitted_share > EXCUSING_ADMITTED_SHARE) {
		state->unshed_excess = fmax(state->unshed_excess, excess);
		state->unmoved_s = 0;
	} else if (state->unshed_excess - (state->unshed_excess - excess) / (1 - admitted_share) >
		   1) {
		state->unmoved_s += seconds;
		state->is_excused |= state->unmoved_s >= EXCUSING_S &&
				     (admitted_share <= 2 * KEPT_SHARE || shedder->answers > 0);
	}
}

static void spend(struct shedder *shedder, double budget, enum priority highest_sheddable)
{
	budget -= shedder->offered[PRIORITY_CRITICAL];
	for (int priority = PRIORITY_CRITICAL - 1; priority >= 0; priority--) {
		double offered = shedder->offered[priority];
		double least = priority == (int)highest_sheddable ? KEPT_SHARE : 0;
		double share = budget >= offered ? 1 : fmax(budget / fmax(offered, 1e-9), least);

		shedder->shed[priority] = 1 - share;
		budget -= share * offered;
	}
}

bool shedder_is_shedding(const struct shedder *shedder)
{
	return sum_below(shedder->shed, PRIORITY_COUNT) > 0;
}

void shedder_step(struct shedder *shedder, const struct system_rule *rule,
		  enum priority highest_sheddable, const struct load_sample *sample)
{
	double budget = INFINITY;

	absorb(shedder, sample);
	measure(shedder, sample);

	double offered = sum_below(shedder->offered, PRIORITY_COUNT);

	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++) {
		struct signal_state *state = &shedder->signals[signal];

		if (!(rule->thresholds[signal] > 0))
			continue;

		double excess = excess_of(shedder, rule, signal, sample);
		double proposal = propose(shedder, rule, signal, excess);

		if (signal <= SIGNAL_PRESSURE)
			consider_excusing(shedder, state, excess, sample->seconds);
		if (excess < 1 && signal != SIGNAL_RATE)
			proposal += SEED_SHARE * offered * (1 - excess);
		state->is_engaged =
			!state->is_excused &&
			(excess > 1 || (state->is_engaged && proposal < offered)) &&
			(signal != SIGNAL_LOAD || state->value > rule->thresholds[signal]);
		if (state->is_engaged)
			budget = fmin(budget, proposal);
	}
	spend(shedder, budget, highest_sheddable);
}
