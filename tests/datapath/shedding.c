// Shedding, as the programs carry it out and as the supervisor drives it.
#include <sys/param.h>

#include "../support/random.h"
#include "agent.h"

// The ports of the services, and the number of a client.
enum { LOW = 1, NORMAL, HIGH, TRIAL, OUTBOUND, UNMATCHED };
enum { CRITICAL = 22, ALLOWED = 50 };

#define SERVICES \
	"allow: [198.18.1.50, '2001:db8:1:32::/64']\n" \
	"services:\n" \
	"  low: {match: [tcp/1, udp/1], priority: low}\n" \
	"  normal: {match: [tcp/2, udp/2]}\n" \
	"  high: {match: [tcp/3, udp/3], priority: high}\n" \
	"  trial: {match: tcp/4, dry-run: true}\n" \
	"  calls: {match: tcp/5, direction: out, observe: true}\n" \
	"  ssh: {match: tcp/22}\n"

static struct tcp_connection next_to(enum family family, unsigned port, uint8_t sender)
{
	static unsigned number;
	struct lane lane = { .port = port,
			     .family = family,
			     .direction = port == OUTBOUND ? DIRECTION_OUT : DIRECTION_IN };

	return lane_connection(&lane, sender, number++ % 50000);
}

static bool is_served(struct tcp_connection connection)
{
	return connects(connection) && initiator_sends(&connection, "question") &&
	       responder_sends(&connection, "answer") &&
	       passes(from_responder(connection, TCP_BIT_FIN | TCP_BIT_ACK));
}

static unsigned admitted_of(unsigned count, enum family family, unsigned port)
{
	unsigned admitted = 0;

	while (count--)
		admitted += half_opens(next_to(family, port, 1));
	return admitted;
}

static void start(const char *yaml)
{
	load_rules(EXACT_TICK_NS, yaml);
	agent_start();
}

Test(shedding, takes_its_share_of_new_work_and_nothing_else)
{
	start(SERVICES "system: {cpu: 80%}");
	for_each_family(family) {
		struct tcp_connection open = next_to(family, LOW, 1),
				      flow = next_to(family, LOW, 2);
		struct simulated_outcome outcome;

		agent_shed((double[PRIORITY_COUNT]){ 0 });
		cr_assert(connects(open));
		cr_assert(passes(datagram_of(flow, "a")) && passes(reply_of(flow, "a")));

		agent_shed((double[]){ 1, 0.75, 0.25, 1 });
		cr_expect(!passes_with(from_initiator(next_to(family, LOW, 1), TCP_BIT_SYN),
				       &outcome) &&
			  outcome.answer_bytes);
		expect_number(admitted_of(200, family, LOW), 0);
		expect_between(admitted_of(2000, family, NORMAL), 390, 610);
		expect_between(admitted_of(2000, family, HIGH), 1390, 1610);
		expect_action(datagram_of(next_to(family, LOW, 1), "a"), "low: refused by system");

		agent_shed((double[]){ 1, 1, 1, 1 });
		expect_number(admitted_of(50, family, CRITICAL), 50);
		expect_number(admitted_of(50, family, UNMATCHED), 50);
		expect_number(admitted_of(50, family, OUTBOUND), 50);
		expect_action(from_initiator(next_to(family, TRIAL, 1), TCP_BIT_SYN),
			      "trial: passed, would be refused by system");
		cr_expect(is_served(next_to(family, LOW, ALLOWED)));
		cr_expect(initiator_sends(&open, "GET /\n\n") &&
			  responder_sends(&open, "HTTP/1.1 200") &&
			  initiator_sends(&open, "GET /\n\n"));
		cr_expect(passes(datagram_of(flow, "b")));

		clock_advance(NS_PER_SECOND);
		expect_number(admitted_of(50, family, LOW), 50);
	}
}

Test(shedding, spares_an_answered_flow_after_the_agent_restarts)
{
	struct tcp_connection flow = next_to(FAMILY_V4, LOW, 2);

	start(SERVICES "system: {cpu: 80%}");
	cr_assert(passes(datagram_of(flow, "a")) && passes(reply_of(flow, "a")));
	agent_start();
	agent_shed((double[]){ 1, 1, 1, 1 });
	cr_expect(passes(datagram_of(flow, "b")));
	cr_expect(!passes(datagram_of(next_to(FAMILY_V4, LOW, 2), "a")));
}

// Offers each port 200 connections a second, and returns how many were admitted to each.
static void offer_evenly(unsigned seconds, unsigned admitted[HIGH + 1])
{
	for (unsigned port = LOW; port <= HIGH; port++)
		admitted[port] = 0;
	for (unsigned tenth = 0; tenth < 10 * seconds; tenth++) {
		for (unsigned port = LOW; port <= HIGH; port++)
			admitted[port] += admitted_of(20, tenth % FAMILY_COUNT, port);
		agent_run_ms(100);
	}
}

Test(shedding, holds_a_rate_by_priority)
{
	unsigned admitted[HIGH + 1];

	start(SERVICES "system: {rate: 300 connections/s}");
	offer_evenly(3, admitted);
	offer_evenly(5, admitted);
	expect_number(admitted[LOW], 0);
	expect_between(admitted[NORMAL], 400, 600);
	expect_number(admitted[HIGH], 1000);
	cr_expect(json_is_true(value_at_path(agent_status(), "system.shedding")));
	agent_run_ms(2000);
	cr_expect(json_is_false(value_at_path(agent_status(), "system.shedding")));
}

static unsigned announcements;

static void count_announcement(json_t *event)
{
	announcements++;
	json_decref(event);
}

Test(shedding, that_comes_and_goes_is_announced_once)
{
	unsigned admitted[HIGH + 1];

	start(SERVICES "system: {rate: 300 connections/s}");
	agent_announce_to(count_announcement);
	for (int burst = 0; burst < 5; burst++) {
		offer_evenly(1, admitted);
		agent_run_ms(1500);
		cr_expect(json_is_false(value_at_path(agent_status(), "system.shedding")));
	}
	expect_number(announcements, 1);
	agent_run_ms(3000);
	expect_number(announcements, 2);
}

static double signal_value(const char *name)
{
	agent_run_ms(100);
	return json_number_value(value_at_path(agent_status(), "system.signals.%s.value", name));
}

Test(shedding, measures_inbound_services_only)
{
	start(SERVICES "system: {concurrent: 100, latency: 1s}");
	for_each_family(family) {
		struct tcp_connection in = next_to(family, HIGH, 1),
				      out = next_to(family, OUTBOUND, 1);

		cr_assert(connects(in) && connects(out) && half_opens(next_to(family, LOW, 1)) &&
			  connects(next_to(family, UNMATCHED, 1)));
		cr_assert(initiator_sends(&out, "question"));
		agent_run_ms(500);
		cr_assert(initiator_sends(&in, "question"));
		agent_run_ms(40);
		cr_assert(responder_sends(&in, "answer") && responder_sends(&out, "answer"));
		expect_between(signal_value("latency"), 0.039, 0.041);
	}
	expect_number(signal_value("concurrent"), FAMILY_COUNT);
}

Test(shedding, counts_the_connections_that_the_table_has_grown_for)
{
	enum { OPEN = 6000 };

	start(SERVICES "capacity: 64\nsystem: {concurrent: 100, dry-run: true}");
	for (unsigned i = 0; i < OPEN; i++)
		cr_assert(connects(next_to(FAMILY_V4, HIGH, 1)));
	expect_number(signal_value("concurrent"), OPEN);
	expect_number(signal_value("concurrent"), OPEN);
}

Test(shedding, backs_off_when_the_cpu_is_busy_with_something_else)
{
	unsigned least_served = 20, served = 0;

	start(SERVICES "system: {cpu: 80%}");
	simulated_host.sample.cpu = 1;
	for (unsigned tenth = 0; tenth < 120; tenth++) {
		served = 0;
		for (unsigned i = 0; i < 20; i++)
			served += is_served(next_to(i % FAMILY_COUNT, NORMAL, 1));
		least_served = served < least_served ? served : least_served;
		agent_run_ms(100);
	}
	expect_between(least_served, 0, 10);
	expect_number(served, 20);
	cr_expect(json_is_true(value_at_path(agent_status(), "system.signals.cpu.excused")));
}

Test(shedding, leaves_a_source_over_its_limit_to_the_limit_and_charges_nobody)
{
	start("system: {cpu: 80%}\n"
	      "services: {s: {match: tcp/2, limits: {each: {per: source, rate: 3 "
	      "connections/h}}}}");
	agent_shed((double[PRIORITY_COUNT]){ 0 });
	expect_number(admitted_of(3, FAMILY_V4, NORMAL), 3);
	agent_shed((double[PRIORITY_COUNT]){ 1, 1 });
	expect_number(admitted_of(10, FAMILY_V4, NORMAL) + admitted_of(7, FAMILY_V6, NORMAL), 0);
	expect_status("services.s.reasons.each", 10);
	expect_status("services.s.reasons.system", 7);
	agent_shed((double[PRIORITY_COUNT]){ 0 });
	expect_number(admitted_of(7, FAMILY_V6, NORMAL), 3);
}

#define FETCH "GET / HTTP/1.1\r\n\r\n"
#define FETCHED "HTTP/1.1 200 OK\r\n\r\n"

enum { STEP_MS = 100, MOST_CALLS = 2000, HOG = 200 };

// Clients that each make one call, which the server answers after a time.
struct callers {
	const char *request;
	unsigned per_second;
	unsigned latency_ms; // 0 for never
	unsigned jitter_ms;  // either way
	unsigned turn_ms;    // for which each call holds up the next
	bool come_at_random;
	uint8_t sender; // 0 for many
	bool are_datagrams;

	unsigned offered, admitted, busy_until_ms;
	struct tcp_connection connections[MOST_CALLS];
	unsigned due_ms[MOST_CALLS]; // 0 once answered
};

static void call_once(struct callers *callers, unsigned now_ms)
{
	struct tcp_connection *connection = &callers->connections[callers->admitted];
	uint8_t sender = callers->sender ? callers->sender : (uint8_t)(51 + callers->offered % 140);

	*connection = next_to(FAMILY_V4, NORMAL, sender);
	callers->offered++;
	if (callers->are_datagrams
		    ? !passes(datagram_of(*connection, callers->request))
		    : !connects(*connection) || !initiator_sends(connection, callers->request))
		return;

	unsigned begun_ms = MAX(now_ms, callers->busy_until_ms);

	callers->busy_until_ms = begun_ms + callers->turn_ms;
	callers->due_ms[callers->admitted++] =
		callers->latency_ms
			? begun_ms + random_between(callers->latency_ms - callers->jitter_ms,
						    callers->latency_ms + callers->jitter_ms)
			: 0;
}

static void step_callers(struct callers *callers, unsigned now_ms)
{
	for (unsigned ms = 0; callers->come_at_random && ms < STEP_MS; ms++)
		if (random_below(1000) < callers->per_second)
			call_once(callers, now_ms);
	while (!callers->come_at_random && callers->offered * 1000 < callers->per_second * now_ms)
		call_once(callers, now_ms);
	for (unsigned i = 0; i < callers->admitted; i++) {
		if (!callers->due_ms[i] || callers->due_ms[i] > now_ms)
			continue;
		responder_sends(&callers->connections[i], FETCHED);
		callers->due_ms[i] = 0;
	}
}

// Returns how many of the visitors were refused. They come evenly, and are answered at once.
static unsigned run_beside_visitors(struct callers *callers, unsigned seconds,
				    unsigned visitor_gap_ms)
{
	unsigned refused = 0;

	for (unsigned now_ms = STEP_MS; now_ms <= 1000 * seconds; now_ms += STEP_MS) {
		step_callers(callers, now_ms);
		agent_run_ms(STEP_MS / 2);
		if (now_ms % visitor_gap_ms == 0)
			refused += !is_served(next_to(FAMILY_V4, NORMAL, 1));
		agent_run_ms(STEP_MS / 2);
	}
	return refused;
}

Test(shedding, spares_a_server_that_answers_fresh_calls_promptly)
{
	static struct callers crowds[] = {
		{ FETCH, .per_second = 5 },
		{ FETCH, .per_second = 5, .latency_ms = 4000 },
		{ "BLPOP jobs 0\r\n", .per_second = 5, .latency_ms = 4000 },
		{ "half a request", .per_second = 60 },
		{ "junk", .per_second = 60, .are_datagrams = true },
	};
	static const unsigned gaps_ms[] = { 100, 1000, 5000 };

	start(SERVICES "system: {latency: 1s}");
	for_each_case(crowd, crowds) {
		for_each_case(gap_ms, gaps_ms) {
			static struct callers callers;

			callers = *crowd;
			agent_start();
			expect_number(run_beside_visitors(&callers, 20, *gap_ms) + callers.offered -
					      callers.admitted,
				      0, "Beside crowd %td, with a visitor each %u ms.",
				      crowd - crowds, *gap_ms);
		}
	}
}

Test(shedding, lets_a_visitor_in_to_find_out_whether_waiting_calls_are_a_queue)
{
	static struct callers polls = { .request = FETCH };

	start(SERVICES "system: {latency: 1s}");
	while (polls.offered < 500)
		call_once(&polls, 0);
	expect_number(run_beside_visitors(&polls, 30, 3000), 0);
}

Test(shedding, ends_when_fewer_calls_are_answered_no_sooner)
{
	static struct callers polls = { FETCH, .per_second = 100, .latency_ms = 2000 };

	start(SERVICES "system: {latency: 1s}");
	run_beside_visitors(&polls, 19, 60000);
	expect_between(polls.admitted, 900, 1800);
	cr_expect(json_is_false(value_at_path(agent_status(), "system.shedding")));
}

// With a visitor to another service each 200 ms. Returns how many of either were refused.
static unsigned run_beside_another_service(struct callers *callers, unsigned from_s, unsigned to_s)
{
	unsigned refused_before = callers->offered - callers->admitted, refused = 0;

	for (unsigned now_ms = 1000 * from_s; now_ms < 1000 * to_s; now_ms += STEP_MS) {
		step_callers(callers, now_ms);
		agent_run_ms(STEP_MS / 2);
		if (now_ms % (2 * STEP_MS) == 0)
			refused += !is_served(next_to(FAMILY_V4, LOW, 1));
		agent_run_ms(STEP_MS / 2);
	}
	return refused + callers->offered - callers->admitted - refused_before;
}

static const struct callers slow_pages[] = {
	{ FETCH, .per_second = 20, .latency_ms = 1500, .jitter_ms = 450, .come_at_random = true },
	{ FETCH, .per_second = 20, .latency_ms = 1500, .come_at_random = true },
	{ FETCH, .per_second = 30, .latency_ms = 600, .jitter_ms = 180, .come_at_random = true },
};

Test(shedding, spares_a_server_that_is_no_slower_for_a_crowd)
{
	start(SERVICES "system: {latency: 200ms}");
	for_each_case(pages, slow_pages) {
		static struct callers callers;

		callers = *pages;
		agent_start();
		agent_run_ms(3000);
		expect_number(run_beside_another_service(&callers, 0, 40), 0, "Of pages %td.",
			      pages - slow_pages);
		expect_between(json_number_value(value_at_path(
				       agent_status(), "services.normal.observed.latency.own_ms")),
			       0.75 * pages->latency_ms, 1.25 * pages->latency_ms);
	}
}

Test(shedding, ends_for_good_on_a_server_that_was_slow_before_the_agent_began)
{
	start(SERVICES "system: {latency: 200ms}");
	for_each_case(pages, slow_pages) {
		static struct callers callers;

		callers = *pages;
		run_beside_another_service(&callers, 0, 3);
		agent_start();
		run_beside_another_service(&callers, 3, 28);
		expect_number(run_beside_another_service(&callers, 28, 55), 0, "Of pages %td.",
			      pages - slow_pages);
	}
}

Test(shedding, spares_other_services_beside_polls_on_connections_that_stay_open)
{
	enum { POLLERS = 30 };
	static struct callers nobody;
	struct tcp_connection pollers[POLLERS];
	unsigned refused = 0;

	start(SERVICES "system: {latency: 200ms}");
	for (unsigned i = 0; i < POLLERS; i++)
		cr_assert(connects(pollers[i] = next_to(FAMILY_V4, NORMAL, 2)));
	for (unsigned second = 0; second < 30; second++) {
		for (unsigned i = 0; i < POLLERS; i++)
			cr_assert(initiator_sends(&pollers[i], "BLPOP q 1\r\n"));
		// The first few seconds show that the polls are no new work.
		refused += run_beside_another_service(&nobody, 0, 1) * (second >= 7);
		for (unsigned i = 0; i < POLLERS; i++)
			cr_assert(responder_sends(&pollers[i], "*-1\r\n"));
	}
	expect_number(refused, 0);
}

// Five times what the server can do.
#define QUEUEING .per_second = 100, .latency_ms = 50, .turn_ms = 50

Test(shedding, is_not_put_off_by_a_prompt_health_check)
{
	static struct callers calm = { FETCH, .per_second = 50, .latency_ms = 100 },
			      late = { FETCH, QUEUEING };

	start(SERVICES "system: {latency: 500ms}");
	expect_number(run_beside_visitors(&calm, 3, 1000), 0);
	run_beside_visitors(&late, 15, 1000);
	expect_between(late.admitted, 0, late.offered / 2);
}

Test(shedding, is_not_put_off_by_prompt_errors)
{
	static struct callers late = { FETCH, QUEUEING };

	start(SERVICES "system: {latency: 500ms}");
	for (unsigned now_ms = STEP_MS; now_ms <= 6000; now_ms += STEP_MS) {
		struct tcp_connection surplus = next_to(FAMILY_V4, NORMAL, 1);

		step_callers(&late, now_ms);
		agent_run_ms(STEP_MS / 2);
		if (connects(surplus) && initiator_sends(&surplus, FETCH))
			responder_sends(&surplus, "HTTP/1.1 502 Bad Gateway\r\n\r\n");
		agent_run_ms(STEP_MS / 2);
	}
	expect_between(late.admitted, 0, late.offered * 3 / 4);
}

Test(shedding, takes_from_the_source_of_the_late_calls_and_not_from_the_rest)
{
	static struct callers hog = { "question", QUEUEING, .sender = HOG };

	start(SERVICES "system: {latency: 500ms}");
	expect_number(run_beside_visitors(&hog, 10, 2000), 0);
	expect_between(hog.admitted, 0, hog.offered * 3 / 4);
	expect_text(json_string_value(json_array_get(
			    value_at_path(agent_status(), "services.normal.shed_first"), 0)),
		    "198.18.1.200");
}

Test(shedding, does_not_take_a_proxy_for_a_heavy_source)
{
	static struct callers relayed = { FETCH, QUEUEING, .sender = HOG };

	start(SERVICES "proxies: [198.18.1.200]\nsystem: {latency: 500ms}");
	run_beside_visitors(&relayed, 6, 60000);
	expect_between(relayed.admitted, 0, relayed.offered * 3 / 4);
	cr_expect(!json_object_get(value_at_path(agent_status(), "services.normal"), "shed_first"));
}

Test(shedding, starts_when_hellos_of_two_segments_go_unanswered)
{
	static const char half[] = "\x16\3\1\0\x10"
				   "one half";
	unsigned refused = 0;

	start(SERVICES "system: {latency: 500ms}");
	for (unsigned i = 0; i < 400; i++) {
		struct tcp_connection connection = next_to(FAMILY_V4, NORMAL, 1);
		struct frame first = from_initiator(connection, TCP_BIT_ACK);

		frame_add_data(&first, half, sizeof(half) - 1);
		refused += !(connects(connection) && connection_carries(&connection, first) &&
			     initiator_sends(&connection, "the rest"));
		if (i % 10 == 0)
			agent_run_ms(STEP_MS);
	}
	expect_between(refused, 50, 400);
}
