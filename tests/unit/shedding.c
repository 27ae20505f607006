// System protection's controller, against simulated servers.
#include <math.h>

#include "../support/expect.h"
#include "model_host.h"

#define AUTO_HOST CLEANUP(model_host_free) struct model_host
#define NORMAL offered[PRIORITY_NORMAL]
#define for_each_signal(signal) for (enum signal signal = 0; (signal) < SIGNAL_COUNT; (signal)++)

#define USUAL_CAPACITY 2000.0

enum { SETTLING_S = 10, STEADY_S = 20 };

// Holding pressure or CPU down costs throughput; the rest keep the server busy.
static const double least_goodputs[SIGNAL_COUNT] = {
	[SIGNAL_CPU] = 0.85,	    [SIGNAL_LOAD] = 0.93, [SIGNAL_PRESSURE] = 0.72,
	[SIGNAL_CONCURRENT] = 0.93, [SIGNAL_RATE] = 0.82, [SIGNAL_LATENCY] = 0.93,
};

static const enum signal host_signals[] = { SIGNAL_CPU, SIGNAL_LOAD, SIGNAL_PRESSURE };

static struct model_host host_under(enum signal signal, double capacity)
{
	const double thresholds[SIGNAL_COUNT] = {
		[SIGNAL_CPU] = 0.9,
		[SIGNAL_LOAD] = 4,
		[SIGNAL_PRESSURE] = 0.6,
		[SIGNAL_CONCURRENT] = 0.2 * capacity,
		[SIGNAL_RATE] = 0.9 * capacity,
		[SIGNAL_LATENCY] = 0.2,
	};
	struct model_host host = { .capacity = capacity };

	host.rule.thresholds[signal] = thresholds[signal];
	return host;
}

static struct model_results offer(struct model_host *host, double times_capacity, unsigned seconds)
{
	host->NORMAL = times_capacity;
	return model_host_run(host, seconds);
}

static struct model_results settled_at(struct model_host *host, double times_capacity)
{
	offer(host, times_capacity, SETTLING_S);
	return model_host_run(host, STEADY_S);
}

// Names the case in a message.
#define UNDER(host, signal) "Under %s at %g/s.", signal_name(signal), (host)->capacity

static void expect_no_shedding(struct model_host *host, enum signal signal, double times_capacity,
			       unsigned seconds)
{
	// A small server does queue now and then, by chance.
	expect_between(offer(host, times_capacity, seconds).shed[PRIORITY_NORMAL].mean, 0,
		       host->capacity < USUAL_CAPACITY ? 0.1 : 0, UNDER(host, signal));
}

// A second's count varies by its square root whatever the controller does.
static void expect_steady(const struct model_host *host, enum signal signal,
			  const struct model_results *results)
{
	double chance = 1 / sqrt(host->capacity), threshold = host->rule.thresholds[signal];

	expect_between(results->goodput.mean, least_goodputs[signal], 1.1, UNDER(host, signal));
	expect_between(results->admitted.most - results->admitted.least, 0,
		       0.1 + 8 * chance + host->unsteadiness, UNDER(host, signal));
	if (signal == SIGNAL_LOAD)
		expect_between(results->signals[SIGNAL_LATENCY].mean, 0, 0.25, UNDER(host, signal));
	else
		expect_between(results->signals[signal].mean / threshold, 0.9 - 2 * chance,
			       1.1 + 2 * chance + host->unsteadiness / 3, UNDER(host, signal));
	cr_expect(!host->shedder.signals[signal].is_excused, UNDER(host, signal));
	expect_number(host->lateness.pace.own_s, 0, UNDER(host, signal));
}

Test(shedding, is_needed_by_the_simulated_server)
{
	AUTO_HOST host = { .capacity = USUAL_CAPACITY };

	expect_between(offer(&host, 0.8, 5).goodput.mean, 0.77, 0.83);
	offer(&host, 3, 3);
	expect_number(model_host_run(&host, 3).goodput.most, 0);
}

Test(shedding, settles_at_each_threshold_after_a_step_and_lets_go_after_it)
{
	static const double capacities[] = { 50, 500, 5000, 50000 };

	for_each_case(capacity, capacities) {
		for_each_signal(signal)
		{
			AUTO_HOST host = host_under(signal, *capacity);

			expect_no_shedding(&host, signal, 0.4, 3);
			// The load average is slow to notice a few calls.
			offer(&host, 3, signal == SIGNAL_LOAD && *capacity < 100 ? SETTLING_S : 0);

			struct model_results results = settled_at(&host, 3);

			expect_steady(&host, signal, &results);
			cr_log_info("%s at %g/s: %.0f%% of capacity in time", signal_name(signal),
				    *capacity, 100 * results.goodput.mean);
			offer(&host, 0.4, 3);
			expect_no_shedding(&host, signal, 0.4, 3);
		}
	}
}

Test(shedding, follows_a_ramp_up_and_down)
{
	for_each_signal(signal)
	{
		AUTO_HOST host = host_under(signal, USUAL_CAPACITY);

		for (int second = -30; second <= 30; second++) {
			double offered = 3.3 - 0.1 * abs(second);

			expect_between(offer(&host, offered, 1).goodput.mean / fmin(offered, 1),
				       0.7, 1.4, UNDER(&host, signal));
		}
		expect_no_shedding(&host, signal, 0.3, 1);
	}
}

Test(shedding, is_steady_under_unsteady_clients_and_beside_critical_work)
{
	for_each_signal(signal)
	{
		AUTO_HOST host = host_under(signal, USUAL_CAPACITY);

		host.unsteadiness = 0.5;
		host.offered[PRIORITY_CRITICAL] = 0.02;

		struct model_results results = settled_at(&host, 3);

		expect_steady(&host, signal, &results);
	}
}

Test(shedding, is_not_misled_by_silent_connections_resets_or_time_off_the_cpu)
{
	for_each_signal(signal)
	{
		AUTO_HOST host = host_under(signal, USUAL_CAPACITY);

		host.rule.thresholds[SIGNAL_RATE] *= 2;
		host.silent_share = 0.5;
		host.waiting_s = 0.03;
		host.clients_reset = true;
		offer(&host, 1, 3);

		struct model_results results = settled_at(&host, 6);

		results.admitted.most /= 2;
		results.admitted.least /= 2;
		expect_steady(&host, signal, &results);
		offer(&host, 1, 3);
		expect_no_shedding(&host, signal, 1, 3);
	}
}

Test(shedding, holds_a_latency_where_only_answers_show_the_calls)
{
	static const double steps[] = { 1.5, 3, 7 };

	for_each_case(times_capacity, steps) {
		AUTO_HOST host = host_under(SIGNAL_LATENCY, USUAL_CAPACITY);

		host.is_unframed = host.clients_reset = true;
		offer(&host, 0.5, 3);
		offer(&host, *times_capacity, SETTLING_S);

		struct model_results results = settled_at(&host, *times_capacity);

		expect_steady(&host, SIGNAL_LATENCY, &results);
	}
}

Test(shedding, meets_a_sudden_overload_in_time_with_or_without_a_history)
{
	for (unsigned calm_s = 0; calm_s <= 10; calm_s += 10) {
		AUTO_HOST host = host_under(SIGNAL_LATENCY, 200);

		offer(&host, 0.3, calm_s);
		expect_between(offer(&host, 3, 20).goodput.mean, 0.85, 1.1);
	}
}

Test(shedding, holds_a_latency_shorter_than_its_step)
{
	AUTO_HOST host = host_under(SIGNAL_LATENCY, 5000);

	host.rule.thresholds[SIGNAL_LATENCY] = 0.02;
	offer(&host, 3, 5);

	struct model_results results = settled_at(&host, 3);

	expect_between(results.goodput.least, 0.9, 1.1);
	expect_between(results.signals[SIGNAL_LATENCY].mean, 0.015, 0.025);
}

Test(shedding, obeys_the_strictest_signal)
{
	AUTO_HOST host = host_under(SIGNAL_LATENCY, USUAL_CAPACITY);

	host.rule.thresholds[SIGNAL_CPU] = 0.8;
	expect_between(settled_at(&host, 3).admitted.mean, 0.77, 0.83);
	host.rule.thresholds[SIGNAL_RATE] = 0.5 * USUAL_CAPACITY;
	expect_between(settled_at(&host, 3).admitted.mean, 0.48, 0.52);
}

Test(shedding, takes_the_lowest_priority_first)
{
	for_each_signal(signal)
	{
		AUTO_HOST host = host_under(signal, USUAL_CAPACITY);

		host.offered[PRIORITY_LOW] = 1;
		host.offered[PRIORITY_HIGH] = 0.3;
		host.offered[PRIORITY_CRITICAL] = 0.05;

		struct model_results mild = settled_at(&host, 0.2), harsh = settled_at(&host, 1.5);

		expect_between(mild.shed[PRIORITY_LOW].mean, 0.4, 0.8, UNDER(&host, signal));
		expect_number(mild.shed[PRIORITY_NORMAL].most, 0, UNDER(&host, signal));
		expect_between(harsh.shed[PRIORITY_LOW].least, 0.999, 1.001, UNDER(&host, signal));
		expect_between(harsh.shed[PRIORITY_NORMAL].mean, 0.45, 0.75, UNDER(&host, signal));
		expect_number(harsh.shed[PRIORITY_HIGH].most, 0, UNDER(&host, signal));
	}
}

Test(shedding, leaves_the_highest_class_a_tenth_however_bad_it_gets)
{
	for (enum priority highest = 0; highest < PRIORITY_CRITICAL; highest++) {
		for_each_signal(signal)
		{
			AUTO_HOST host = host_under(signal, 100);

			host.offered[PRIORITY_LOW] = 1;
			host.offered[highest] = 20;
			model_host_run(&host, SETTLING_S);
			expect_between(model_host_run(&host, 5).shed[highest].mean, 0.8, 0.9,
				       UNDER(&host, signal));
			cr_expect(!host.shedder.signals[signal].is_excused, UNDER(&host, signal));
		}
	}
}

Test(shedding, backs_off_from_a_batch_job_but_not_from_overload_beside_it)
{
	static const double capacities[] = { 100, 5000 };

	for_each_case(capacity, capacities) {
		for_each_case(signal, host_signals) {
			AUTO_HOST host = host_under(*signal, *capacity);

			offer(&host, 0.2, 5);
			host.has_batch_job = true;
			offer(&host, 0.2, 4);
			expect_no_shedding(&host, *signal, 0.2, 70);
			expect_number(host.shedder.signals[*signal].is_excused,
				      *signal != SIGNAL_LOAD, UNDER(&host, *signal));

			struct model_results results = settled_at(&host, 1.5);

			expect_between(results.goodput.mean, 0.42, 0.55, UNDER(&host, *signal));
			expect_between(results.signals[SIGNAL_LATENCY].mean, 0, 0.25,
				       UNDER(&host, *signal));
		}
	}
}

Test(shedding, holds_the_threshold_again_once_the_batch_job_has_gone_unnoticed)
{
	AUTO_HOST host = host_under(SIGNAL_CPU, 500);

	host.has_batch_job = true;
	offer(&host, 0.2, 15);
	cr_assert(host.shedder.signals[SIGNAL_CPU].is_excused);
	offer(&host, 3, 5);
	host.has_batch_job = false;
	offer(&host, 3, 60);

	struct model_results results = settled_at(&host, 3);

	expect_steady(&host, SIGNAL_CPU, &results);
}

Test(shedding, by_load_needs_a_high_average_as_well_as_a_backlog)
{
	AUTO_HOST host = host_under(SIGNAL_LOAD, 100);

	host.rule.thresholds[SIGNAL_LOAD] = 1000;
	expect_no_shedding(&host, SIGNAL_LOAD, 3, 10);
	host.rule.thresholds[SIGNAL_LOAD] = 4;
	expect_between(offer(&host, 3, 3).shed[PRIORITY_NORMAL].mean, 0.5, 0.9);
}

Test(shedding, by_load_spares_a_slow_service_the_calls_that_it_can_carry)
{
	AUTO_HOST host = host_under(SIGNAL_LOAD, USUAL_CAPACITY);

	host.waiting_s = 0.5;
	offer(&host, 0.5, 10);
	cr_assert(host.load > 4);
	expect_no_shedding(&host, SIGNAL_LOAD, 0.5, 90);
}

Test(shedding, spares_a_slow_server_until_it_has_a_queue_as_well)
{
	static const double capacities[] = { 60, 2000 };

	for_each_case(capacity, capacities) {
		AUTO_HOST host = host_under(SIGNAL_LATENCY, *capacity);

		host.waiting_s = 0.5;
		offer(&host, 0.5, 8);
		expect_number(offer(&host, 0.5, 60).shed[PRIORITY_NORMAL].most, 0);
		expect_between(settled_at(&host, 3).goodput.mean, 0.65, 1.1);
	}
}

Test(shedding, recovers_from_a_server_that_stalled)
{
	AUTO_HOST host = host_under(SIGNAL_LATENCY, USUAL_CAPACITY);

	offer(&host, 0.5, 3);
	host.busy_until_s = host.now_s + 8;
	offer(&host, 0.5, 5);
	expect_between(offer(&host, 0.5, 3).shed[PRIORITY_NORMAL].least, 0.8, 0.9);
	offer(&host, 0.5, 10);
	expect_no_shedding(&host, SIGNAL_LATENCY, 0.5, 3);
}

Test(capacity, is_the_best_throughput_times_the_least_latency_of_the_last_minute)
{
	struct capacity capacity = { 0 };

	expect_number(capacity_in_flight(&capacity), 0);
	capacity_note(&capacity, 10, 10 * (20 * NS_PER_MS), NS_PER_HOUR);
	for (uint64_t tenth = 0; tenth < 10; tenth++)
		capacity_note(&capacity, 100, 100 * (500 * NS_PER_MS),
			      NS_PER_HOUR + NS_PER_SECOND + tenth * 100 * NS_PER_MS);
	capacity_note(&capacity, 0, 0, NS_PER_HOUR + 59 * NS_PER_SECOND);
	expect_number(capacity_in_flight(&capacity), 20);
	capacity_note(&capacity, 0, 0, NS_PER_HOUR + 60 * NS_PER_SECOND);
	expect_number(capacity_in_flight(&capacity), 500);
	capacity_note(&capacity, 0, 0, NS_PER_DAY);
	expect_number(capacity_in_flight(&capacity), 0);
}
