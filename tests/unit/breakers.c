// The breakers of one service, given outcomes directly.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/random.h"
#include "control/circuits.h"

enum {
	OK = EVENT_CALL | EVENT_TIMED,
	FAILED = OK | EVENT_ERROR,
	SLOW = OK | EVENT_SLOW,
	REFUSED = EVENT_CALL | EVENT_ERROR | EVENT_UNREACHABLE,
	REPORTED = EVENT_REPORTED | EVENT_ANONYMOUS,
	PROBES = 3,
	TICK_MS = 100,
};

#define COUNTED "error-count: 5, min-calls: 5, open: 1s"

static struct {
	struct rules rules;
	struct circuits circuits;
	uint32_t epoch;
	uint64_t now_ns;
} service;

static void stop(void)
{
	circuits_free(&service.circuits);
	rules_free(&service.rules);
}

TestSuite(breakers, .fini = stop);

static void start(enum direction direction, const char *keys)
{
	AUTO_FREE char *yaml = format_text("services: {s: {match: tcp/80, breaker: {%s}}}", keys);

	stop();
	service.rules = rules_of(yaml);
	service.circuits = (struct circuits){ &service.rules.services.items->breaker,
					      .inbound = direction == DIRECTION_IN };
	service.now_ns = NS_PER_HOUR;
}

static void wait_ms(unsigned duration_ms)
{
	for (unsigned waited_ms = 0; waited_ms < duration_ms; waited_ms += TICK_MS) {
		service.now_ns += TICK_MS * NS_PER_MS;
		circuits_tick(&service.circuits, &service.epoch, service.now_ns);
		circuits_prune(&service.circuits);
	}
}

// A call that starts now has started_ns 0.
static void note(unsigned count, struct call_event event)
{
	event.weight = event.weight ? event.weight : 1;
	event.started_ns = event.started_ns ? event.started_ns : service.now_ns;
	while (count--)
		circuits_note(&service.circuits, &event, service.now_ns);
}

#define calls(count, outcome, ...) note(count, (struct call_event){ .flags = outcome, __VA_ARGS__ })
#define probes(count, outcome, ...) calls(count, outcome, .probe = service.epoch, __VA_ARGS__)
#define FROM(number) .parties.source = (number)
#define TO(number) .parties.destination_high = (number)
#define expect_state(state, ...) \
	expect_text(breaker_phase_name(circuits_state(&service.circuits)), state, __VA_ARGS__)

static struct breaker_state breaker_state(void)
{
	return breaker_state_of(&service.circuits.all.items[0]->breaker, service.circuits.rule,
				service.now_ns);
}

static unsigned ms_until_probes(void)
{
	unsigned waited_ms = 0;

	for (; circuits_state(&service.circuits) == BREAKER_OPEN; waited_ms += TICK_MS)
		wait_ms(TICK_MS);
	return waited_ms;
}

static void open_until_probes(const char *keys, uint16_t outcome)
{
	start(DIRECTION_OUT, keys);
	calls(5, outcome);
	expect_state("open");
	ms_until_probes();
}

Test(breakers, open_when_a_trigger_is_reached_and_not_before)
{
	static const struct {
		const char *keys;
		unsigned healthy, to_open;
		uint16_t outcome;
	} cases[] = {
		{ "error-ratio: 100%, min-calls: 5", 0, 5, FAILED },
		{ "error-ratio: 50%", 20, 20, FAILED },
		{ "error-ratio: 10%", 27, 3, REFUSED },
		{ "error-ratio: 0.1%", 999, 1, FAILED },
		{ "error-count: 7", 1000, 7, FAILED },
		{ "error-count: 2", 0, 10, FAILED },
		{ "slow: 1s, slow-ratio: 25%", 30, 10, SLOW },
		{ "slow: 1s, slow-ratio: 100%", 0, 10, SLOW },
		{ "error-count: 99, slow: 1s, slow-ratio: 50%", 10, 10, SLOW },
	};

	for_each_case(given, cases) {
		start(DIRECTION_OUT, given->keys);
		calls(given->healthy, OK);
		calls(given->to_open - 1, given->outcome);
		expect_state("closed", "With %s.", given->keys);
		calls(1, given->outcome);
		expect_state("open", "With %s.", given->keys);
	}
}

Test(breakers, heed_only_their_own_triggers)
{
	start(DIRECTION_OUT, "error-ratio: 100%, min-calls: 5");
	calls(4, FAILED);
	calls(1, OK);
	calls(100, SLOW);
	expect_state("closed");
	start(DIRECTION_OUT, "slow: 1s, slow-ratio: 1%");
	calls(100, FAILED);
	expect_state("closed");
}

Test(breakers, open_on_the_success_that_makes_up_min_calls)
{
	start(DIRECTION_OUT, "error-ratio: 50%");
	calls(9, FAILED);
	calls(1, OK);
	expect_state("open");
}

Test(breakers, weigh_sampled_calls)
{
	start(DIRECTION_OUT, "error-ratio: 50%");
	calls(1, OK, .weight = 16);
	calls(15, FAILED);
	expect_state("closed");
}

Test(breakers, count_over_a_window_that_slides)
{
	start(DIRECTION_OUT, COUNTED);
	calls(2, FAILED);
	wait_ms(5000);
	calls(2, FAILED);
	wait_ms(5000);
	calls(2, FAILED);
	expect_state("closed");
	wait_ms(4900);
	calls(1, FAILED);
	expect_state("open");
}

Test(breakers, open_when_successes_slide_out_of_the_window)
{
	start(DIRECTION_OUT, "error-ratio: 50%");
	calls(100, OK);
	wait_ms(5000);
	calls(20, FAILED);
	wait_ms(4900);
	expect_state("closed");
	wait_ms(TICK_MS);
	expect_state("open");
}

Test(breakers, double_the_open_time_up_to_its_most_and_forget_it_on_closing)
{
	static const unsigned open_ms[] = { 2000, 4000, 5000, 5000 };

	open_until_probes(COUNTED ", max-open: 5s", FAILED);
	for_each_case(expected_ms, open_ms) {
		expect_number(breaker_state().probes_left, PROBES);
		probes(PROBES - 1, OK);
		probes(1, FAILED);
		expect_number(breaker_state().retry_after_s, *expected_ms / 1000);
		expect_number(ms_until_probes(), *expected_ms);
	}
	probes(PROBES, OK);
	calls(4, FAILED);
	expect_state("closed");
	calls(1, FAILED);
	expect_number(ms_until_probes(), 1000);
}

Test(breakers, judge_probes_by_their_triggers)
{
	open_until_probes("slow: 1s, slow-ratio: 50%, min-calls: 5", SLOW);
	probes(1, SLOW);
	expect_state("open");
	ms_until_probes();
	probes(PROBES, FAILED);
	expect_state("closed");
}

Test(breakers, recover_gradually_and_back_off_further_on_a_relapse)
{
	open_until_probes(COUNTED ", recover: 10s", FAILED);
	probes(PROBES, OK);
	expect_between(breaker_state().refused_share, 0.899 * WHOLE_SHARE, 0.9 * WHOLE_SHARE);
	wait_ms(5000);
	expect_between(breaker_state().refused_share, 0.449 * WHOLE_SHARE, 0.45 * WHOLE_SHARE);
	calls(5, FAILED);
	expect_number(ms_until_probes(), 2000);
	probes(PROBES, OK);
	wait_ms(10000);
	expect_number(breaker_state().refused_share, 0);
	calls(5, FAILED);
	expect_number(ms_until_probes(), 1000);
}

Test(breakers, ignore_old_calls_and_old_probes)
{
	open_until_probes(COUNTED, FAILED);

	uint32_t old_epoch = service.epoch;

	probes(1, FAILED);
	ms_until_probes();
	calls(9, OK);
	calls(9, OK, .probe = old_epoch);
	calls(9, FAILED);
	calls(9, FAILED, .probe = old_epoch);
	expect_state("half-open");
	probes(PROBES, OK);
	calls(9, FAILED, .started_ns = service.now_ns - NS_PER_MS);
	expect_state("closed");
}

Test(breakers, replace_lost_probes)
{
	open_until_probes(COUNTED ", timeout: 2s", FAILED);

	const struct breaker *breaker = &service.circuits.all.items[0]->breaker;
	uint32_t grants = breaker->grants;

	probes(1, OK);
	probes(2, EVENT_REACHED);
	wait_ms(4900);
	expect_number(breaker->grants, grants);
	wait_ms(TICK_MS);
	expect_number(breaker->grants, grants + 1);
	expect_number(breaker_state().probes_left, PROBES - 1);
	probes(PROBES - 1, OK);
	expect_state("closed");
}

Test(breakers, take_getting_through_for_success_only_if_that_was_the_trouble)
{
	open_until_probes(COUNTED, REFUSED);
	probes(PROBES, EVENT_REACHED);
	wait_ms(900);
	expect_state("half-open");
	wait_ms(TICK_MS);
	expect_state("closed");
	open_until_probes(COUNTED, FAILED);
	probes(PROBES, EVENT_REACHED);
	wait_ms(60000);
	expect_state("half-open");
}

Test(breakers, that_reports_opened_wait_for_reports_but_not_for_ever)
{
	open_until_probes(COUNTED, FAILED | REPORTED);
	probes(PROBES, OK);
	calls(1, FAILED | REPORTED, .started_ns = service.now_ns - NS_PER_SECOND);
	expect_state("half-open");
	calls(1, FAILED | REPORTED);
	expect_number(ms_until_probes(), 2000);
	probes(PROBES, OK);
	wait_ms(3000);
	expect_state("closed");
}

Test(breakers, for_each_destination_are_independent_bounded_and_forgotten)
{
	start(DIRECTION_OUT, COUNTED ", per: destination");
	calls(4, FAILED, TO(1));
	calls(4, FAILED, TO(2));
	calls(4, FAILED, TO(1), .family = FAMILY_V6);
	expect_state("closed");
	calls(1, FAILED, TO(2));
	expect_state("open");
	for (uint64_t number = 3; number < 2000; number++)
		calls(1, OK, TO(number));
	expect_number(service.circuits.all.count, MAX_DESTINATION_CIRCUITS);
	ms_until_probes();
	probes(PROBES, OK, TO(1));
	expect_state("half-open");
	probes(PROBES, OK, TO(2));
	expect_state("closed");
	wait_ms(10000);
	expect_number(service.circuits.all.count, 0);
}

Test(breakers, shut_out_two_failing_sources_alone_and_everyone_with_the_third)
{
	start(DIRECTION_IN, COUNTED);
	calls(50, FAILED, FROM(1));
	calls(50, FAILED, FROM(2));
	calls(50, OK, FROM(3));
	expect_state("closed");
	expect_number(service.circuits.source_count, 2);
	calls(1, FAILED, FROM(3));
	expect_state("open");
	wait_ms(TICK_MS);
	expect_number(service.circuits.source_count, 0);
}

Test(breakers, do_not_count_a_bystander_as_a_third_source)
{
	start(DIRECTION_IN, "error-count: 40");
	calls(1, FAILED, FROM(3));
	calls(1, FAILED, FROM(4));
	calls(38, FAILED, FROM(1));
	expect_state("closed");
	expect_number(service.circuits.source_count, 1);
}

Test(breakers, forgive_a_source_whose_probes_succeed)
{
	start(DIRECTION_IN, COUNTED);
	calls(5, FAILED, FROM(1));
	wait_ms(1000);
	probes(PROBES, OK, FROM(1));
	calls(4, FAILED, FROM(1));
	wait_ms(TICK_MS);
	expect_number(service.circuits.source_count, 0);
}

// Clients that come, fail and never return must not add up to a reason to shut everyone out.
Test(breakers, forget_sources_that_never_come_back)
{
	start(DIRECTION_IN, COUNTED);
	for (uint64_t source = 1; source <= 2 * (uint64_t)MAX_SOURCE_CIRCUITS; source++) {
		calls(5, FAILED, FROM(source));
		expect_state("closed", "At source %u.", (unsigned)source);
		wait_ms(60000);
	}
}

Test(breakers, take_anonymous_reports_as_from_many_sources)
{
	start(DIRECTION_IN, COUNTED);
	calls(5, FAILED | REPORTED);
	expect_state("open");
}

Test(windows, sort_latencies_into_buckets_and_forget_them)
{
	static const uint64_t latencies_ns[] = { 0, NS_PER_MS / 4, NS_PER_MS / 4 + 1, NS_PER_HOUR };
	const uint64_t span_ns = 10 * NS_PER_SECOND;
	struct latency_window window = { 0 };

	for_each_case(latency_ns, latencies_ns)
		latency_window_add(
			&window, span_ns,
			&(struct call_event){ .latency_ns = *latency_ns, .flags = OK, .weight = 2 },
			NS_PER_DAY);
	latency_window_add(&window, span_ns, &(struct call_event){ .flags = REFUSED, .weight = 1 },
			   NS_PER_DAY + span_ns - 1);

	struct latencies total = latency_window_total(&window);

	expect_number(total.answers, 8);
	expect_number(total.sum_ns, 2 * (NS_PER_HOUR + NS_PER_MS / 2 + 1));
	cr_expect(total.buckets[0] == 4 && total.buckets[1] == 2 &&
		  total.buckets[LATENCY_BUCKETS - 1] == 2);
	latency_window_add(&window, span_ns, NULL, NS_PER_DAY + span_ns);
	expect_number(latency_window_total(&window).answers, 0);
}

Test(breakers, ignore_a_family_that_the_service_never_had)
{
	start(DIRECTION_OUT, COUNTED);
	calls(1, OK, .family = FAMILY_V4);
	calls(50, REFUSED, .family = FAMILY_V6);
	expect_state("closed");
	calls(5, REFUSED, .family = FAMILY_V4);
	expect_state("open");
}

Test(breakers, leave_the_probes_to_others_when_one_source_keeps_failing_them)
{
	start(DIRECTION_IN, COUNTED);
	for (unsigned source = 1; source <= 5; source++)
		calls(1, FAILED, FROM(source));
	for (int round = 0; round < 2; round++) {
		ms_until_probes();
		probes(1, FAILED, FROM(9));
	}
	cr_expect(service.circuits.source_count == 1);
	ms_until_probes();
	note(PROBES, (struct call_event){ .flags = OK, FROM(1), .probe = breaker_state().epoch });
	expect_state("closed");
}

// Makes the call if the source's breaker, or else the service's, lets it through.
static bool is_let_through(uint64_t source, uint16_t outcome)
{
	const struct breaker *breaker = &(struct breaker){ 0 };

	vector_for_each(circuit, &service.circuits.all)
		if ((*circuit)->kind == CIRCUIT_SERVICE ||
		    ((*circuit)->parties.source == source &&
		     (*circuit)->breaker.state != BREAKER_CLOSED))
			breaker = &(*circuit)->breaker;
	if (breaker->state == BREAKER_OPEN)
		return false;
	calls(1, outcome, FROM(source),
	      .probe = breaker->state == BREAKER_HALF_OPEN ? breaker->epoch : 0);
	return true;
}

// For a minute, twenty clients make ten calls a second, and the broken ones fifteen that fail.
// Returns the share of the twenty's calls that were let through.
static double share_let_through(unsigned broken_clients, unsigned failing_percent)
{
	enum { CLIENTS = 20, TICKS = 600 };
	unsigned let_through = 0;

	start(DIRECTION_IN, "error-ratio: 50%, open: 2s");
	for (unsigned tick = 0; tick < TICKS; tick++) {
		for (unsigned i = 0; broken_clients && i < 1 + tick % 2; i++)
			is_let_through(CLIENTS + random_below(broken_clients), FAILED);
		let_through += is_let_through(random_below(CLIENTS),
					      random_below(100) < failing_percent ? FAILED : OK);
		wait_ms(TICK_MS);
	}
	return let_through / (double)TICKS;
}

Test(breakers, serve_the_rest_however_many_sources_fail_alone)
{
	expect_between(share_let_through(3, 0), 0.95, 1);
	expect_between(share_let_through(10, 0), 0.85, 1);
	// Each has to fail a call to be found out, and these call once in seven seconds.
	expect_between(share_let_through(100, 0), 0.4, 1);
}

Test(breakers, open_for_a_service_that_fails_a_share_of_everyones_calls)
{
	expect_between(share_let_through(0, 100), 0, 0.05);
	expect_between(share_let_through(0, 70), 0, 0.4);
	expect_between(share_let_through(3, 70), 0, 0.4);
}

Test(breakers, stay_closed_when_the_failures_are_of_sources_that_keep_failing_alone)
{
	start(DIRECTION_IN, "error-ratio: 50%, min-calls: 20");
	for (int round = 0; round < 4; round++) {
		for (unsigned source = 1; source <= 4; source++)
			calls(1, FAILED, FROM(source));
		wait_ms(TICK_MS);
		calls(1, OK, FROM(9));
	}
	expect_state("closed");
	expect_number(service.circuits.source_count, 4);
}

Test(breakers, close_on_the_calls_of_a_pool_that_makes_no_probes)
{
	open_until_probes(COUNTED, FAILED);
	calls(PROBES, OK);
	expect_state("half-open");
	wait_ms(3100);
	expect_state("closed");
}
