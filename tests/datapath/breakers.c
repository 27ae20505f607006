// Breakers, from the calls that the programs see to the packets that they refuse.
#include "race.h"
#include "script.h"

enum { MIN_CALLS = 5, PROBES = 3, OPEN_MS = 2000, LOST_PROBE_MS = 3100, ALLOWED = 50 };

#define BREAKER(keys) "breaker: {error-count: 5, min-calls: 5, open: 2s, " keys "}"
#define REQUEST "GET / HTTP/1.1\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n\r\n"
#define FAILED "HTTP/1.1 500 No\r\n\r\n"

static bool asks(struct tcp_connection *connection)
{
	return connects(*connection) && initiator_sends(connection, REQUEST);
}

static bool is_answered(struct tcp_connection connection, const char *answer)
{
	return asks(&connection) && responder_sends(&connection, answer);
}

static unsigned admitted_of(unsigned count, const struct lane *lane, uint8_t sender)
{
	unsigned admitted = 0;

	while (count--)
		admitted += connects(next_from(lane, sender));
	return admitted;
}

static const char *state_of(const struct lane *lane)
{
	return json_string_value(
		value_at_path(agent_status(), "services.%s.breaker", lane->service));
}

#define expect_state(lane, state) expect_text(state_of(lane), state, "In %s.", (lane)->service)

static void trip(const struct lane *lane)
{
	for (unsigned sender = 1; sender <= MIN_CALLS; sender++)
		expect_lane(lane, is_answered(next_from(lane, (uint8_t)sender), FAILED), true);
	expect_state(lane, "open");
}

static void await_probes(const struct lane *lane)
{
	agent_run_ms(OPEN_MS + 100);
	expect_state(lane, "half-open");
}

static void expect_probes_close(const struct lane *lane)
{
	for (unsigned i = 0; i < PROBES; i++) {
		expect_state(lane, "half-open");
		expect_lane(lane, is_answered(next_from(lane, 9), OK), true);
	}
	expect_state(lane, "closed");
}

static void expect_whole_cycle(const struct lane *lane)
{
	struct simulated_outcome outcome;

	trip(lane);
	expect_lane(lane, passes_with(from_initiator(next_from(lane, 9), TCP_BIT_SYN), &outcome),
		    false);
	cr_expect(outcome.answer_bytes, "%s does not reject", lane->service);
	expect_lane(lane, passes(lane_udp(lane, 9)), false);
	expect_lane(lane, lane_status(lane, "reasons.breaker"), 2);
	await_probes(lane);
	expect_lane(lane, is_answered(next_from(lane, 9), FAILED), true);
	agent_run_ms(OPEN_MS + 100);
	expect_state(lane, "open");
	await_probes(lane);
	expect_probes_close(lane);
	expect_lane(lane, admitted_of(20, lane, 9), 20);
}

static struct lane raced_lane;

static struct frame raced_syn(unsigned number)
{
	return from_initiator(lane_connection(&raced_lane, 9, number), TCP_BIT_SYN);
}

static struct frame raced_ack(unsigned number)
{
	return from_initiator(lane_connection(&raced_lane, 9, number), TCP_BIT_ACK);
}

static void expect_exact_probes_from_every_cpu(const struct lane *lane)
{
	struct race race = { raced_syn, .keys = 600, .packets_per_key = 1 };

	raced_lane = *lane;
	trip(lane);
	await_probes(lane);
	if (lane->direction == DIRECTION_IN) {
		for (unsigned number = 0; number < race.keys; number++)
			cr_assert(half_opens(lane_connection(lane, 9, number)));
		race = (struct race){ raced_ack, .keys = race.keys, .packets_per_key = 1 };
	}
	run_race(&race);
	expect_lane(lane, race.passed, 200);
	agent_run_ms(300);
	expect_lane(lane, admitted_of(5, lane, 10), 0);
}

static void expect_lost_probes_replaced(const struct lane *lane)
{
	struct tcp_connection repeated = next_from(lane, 9);

	trip(lane);
	await_probes(lane);
	expect_lane(lane, passed_of(4, from_initiator(repeated, TCP_BIT_SYN)), 4);
	expect_lane(lane, asks(&repeated), true);
	expect_lane(lane, admitted_of(10, lane, 9), PROBES - 1);
	agent_run_ms(LOST_PROBE_MS);
	expect_probes_close(lane);
}

static void expect_limit_wastes_no_probe(const struct lane *lane)
{
	expect_lane(lane, admitted_of(20, lane, 8), 4);
	trip(lane);
	await_probes(lane);
	expect_lane(lane, admitted_of(20, lane, 8), 0);
	expect_probes_close(lane);
}

static void expect_old_calls_change_nothing(const struct lane *lane)
{
	struct tcp_connection aborted = next_from(lane, 6), answered = next_from(lane, 7),
			      probe = next_from(lane, 8);

	cr_assert(asks(&aborted) && asks(&answered));
	trip(lane);
	await_probes(lane);
	expect_lane(lane, asks(&probe), true);
	responder_sends(&answered, OK);
	passes(from_responder(aborted, TCP_BIT_RST));
	expect_state(lane, "half-open");
	responder_sends(&probe, OK);
	expect_state(lane, "closed");
}

static void expect_next_requests(const struct lane *lane, bool cuts)
{
	struct tcp_connection http = next_from(lane, 6), other = next_from(lane, 7),
			      uploading = next_from(lane, 8), probe = next_from(lane, 9);

	cr_assert(asks(&http) && responder_sends(&http, OK));
	cr_assert(asks(&probe) && responder_sends(&probe, OK));
	cr_assert(connects(other) && initiator_sends(&other, "PING\r\n") &&
		  responder_sends(&other, "+PONG\r\n"));
	cr_assert(connects(uploading) && initiator_sends(&uploading, "PUT / HTTP/1.1\r\n\r\n"));
	trip(lane);
	expect_lane(lane, initiator_sends(&http, ""), true);
	expect_lane(lane, initiator_sends(&http, REQUEST), false);
	expect_lane(lane, initiator_sends(&http, REQUEST), false);
	expect_lane(lane, initiator_sends(&other, "PING\r\n"), !cuts);
	expect_lane(lane, initiator_sends(&uploading, "the body"), true);
	expect_lane(lane, lane_status(lane, "reasons.breaker"), 2 + cuts);
	await_probes(lane);
	for (unsigned i = 0; i < PROBES; i++)
		expect_lane(lane, initiator_sends(&probe, REQUEST) && responder_sends(&probe, OK),
			    true);
	expect_state(lane, "closed");
}

static void expect_next_http_request_refused(const struct lane *lane)
{
	expect_next_requests(lane, false);
}

static void expect_every_next_request_cut(const struct lane *lane)
{
	expect_next_requests(lane, true);
}

static void expect_answered_flows_go_on(const struct lane *lane)
{
	struct tcp_connection flow = next_from(lane, 6), unanswered = next_from(lane, 7);

	cr_assert(passes(datagram_of(flow, "a")) && passes(reply_of(flow, "a")) &&
		  passes(datagram_of(unanswered, "a")));
	trip(lane);
	expect_lane(lane, passes(datagram_of(unanswered, "b")), false);
	for (unsigned i = 0; i < 3; i++) {
		agent_run_ms(8000);
		expect_lane(lane, passes(datagram_of(flow, "b")) && passes(reply_of(flow, "b")),
			    true);
	}
	agent_run_ms(11000);
	expect_lane(lane, passes(datagram_of(flow, "c")), false);
}

// Its server has died, but the flow's sender goes on.
static void expect_flow_that_waits_in_vain_refused(const struct lane *lane)
{
	struct tcp_connection flow = next_from(lane, 6);

	cr_assert(passes(datagram_of(flow, "a")) && passes(reply_of(flow, "a")));
	trip(lane);
	for (unsigned second = 0; second < 11; second++) {
		passes(datagram_of(flow, "b"));
		agent_run_ms(1000);
	}
	expect_lane(lane, passes(datagram_of(flow, "c")), false);
}

static void expect_one_way_probes_close(const struct lane *lane)
{
	for (unsigned sender = 1; sender <= MIN_CALLS; sender++) {
		struct tcp_connection flow = next_from(lane, (uint8_t)sender);

		passes(datagram_of(flow, "a"));
		passes(port_unreachable_about(flow, datagram_of(flow, "a")));
	}
	expect_state(lane, "open");
	await_probes(lane);
	expect_lane(lane, passed_of(10, lane_udp(lane, 1)),
		    lane->direction == DIRECTION_IN ? 10 : PROBES);
	agent_run_ms(1100);
	expect_state(lane, "closed");
}

static void expect_opening_while_calls_still_wait(const struct lane *lane)
{
	for (unsigned sender = 1; sender <= MIN_CALLS; sender++) {
		struct tcp_connection waiting = next_from(lane, (uint8_t)sender);

		cr_assert(asks(&waiting));
	}
	agent_run_ms(499);
	expect_state(lane, "closed");
	agent_run_ms(101);
	expect_lane(lane, admitted_of(1, lane, 9), 0);
}

static void expect_gradual_recovery(const struct lane *lane)
{
	trip(lane);
	await_probes(lane);
	expect_probes_close(lane);
	expect_lane_between(lane, admitted_of(500, lane, 9), 15, 95);
	agent_run_ms(5000);
	expect_lane_between(lane, admitted_of(500, lane, 9), 200, 345);
	agent_run_ms(5100);
	expect_lane(lane, admitted_of(100, lane, 9), 100);
}

static struct tcp_connection to_second_server(const struct lane *lane)
{
	struct tcp_connection connection = next_from(lane, 9);

	connection.flow.destination = server(lane->family, 2);
	return connection;
}

static void expect_other_destinations_spared(const struct lane *lane)
{
	trip(lane);
	expect_lane(lane, admitted_of(1, lane, 9), 0);
	await_probes(lane);
	for (unsigned i = 0; i < 2 * PROBES; i++)
		expect_lane(lane, is_answered(to_second_server(lane), OK), true);
	expect_probes_close(lane);
	expect_lane(lane, admitted_of(10, lane, 9), 10);
}

static void expect_lone_source_shut_out_alone(const struct lane *lane)
{
	for (unsigned i = 0; i < MIN_CALLS; i++)
		is_answered(next_from(lane, 9), FAILED);
	expect_state(lane, lane->direction == DIRECTION_IN ? "closed" : "open");
	expect_lane(lane, admitted_of(1, lane, 9), 0);
	expect_lane(lane, admitted_of(1, lane, 1), lane->direction == DIRECTION_IN);
	agent_run_ms(OPEN_MS + 100);
	for (unsigned i = 0; i < PROBES; i++)
		expect_lane(lane, is_answered(next_from(lane, 9), OK), true);
	agent_run_ms(0);
	expect_lane(lane, admitted_of(10, lane, 9), 10);
}

static void expect_allowed_spared(const struct lane *lane)
{
	struct tcp_connection allowed = next_from(lane, ALLOWED);

	if (lane->direction == DIRECTION_OUT)
		allowed.flow.destination = client(lane->family, 1, ALLOWED);
	trip(lane);
	expect_lane(lane, asks(&allowed) && responder_sends(&allowed, OK), true);
	expect_lane(lane, initiator_sends(&allowed, REQUEST), true);
}

static void expect_dry_run_only_counts(const struct lane *lane)
{
	struct tcp_connection kept = next_from(lane, 9);

	trip(lane);
	expect_lane(lane, asks(&kept) && responder_sends(&kept, OK), true);
	expect_lane(lane, initiator_sends(&kept, REQUEST), true);
	expect_lane(lane, lane_status(lane, "would_refuse_reasons.breaker"), 2);
	await_probes(lane);
	expect_probes_close(lane);
}

static void expect_verdict_lapses_with_the_heartbeat(const struct lane *lane)
{
	trip(lane);
	agent_reload();
	agent_run_ms(100);
	clock_advance(NS_PER_SECOND - 1);
	expect_lane(lane, admitted_of(5, lane, 9), 0);
	clock_advance(1);
	expect_lane(lane, admitted_of(5, lane, 9), 5);
	agent_start();
	expect_lane(lane, admitted_of(5, lane, 9), 5);
	expect_state(lane, "closed");
}

static void report(const struct lane *lane, unsigned count, const char *outcome)
{
	AUTO_FREE char *line = format_text("%s %s", lane->service, outcome);

	while (count--)
		agent_report(line);
}

static void expect_reports_replace_the_wire(const struct lane *lane)
{
	report(lane, MIN_CALLS - 1, "error 30ms");
	for (unsigned sender = 1; sender <= MIN_CALLS; sender++)
		is_answered(next_from(lane, (uint8_t)sender), FAILED);
	expect_text(seen_in(lane), "4 calls, 4 errors, 30 ms");
	report(lane, 1, "error");
	expect_lane(lane, admitted_of(1, lane, 9), 0);
	await_probes(lane);
	for (unsigned i = 0; i < PROBES; i++)
		expect_lane(lane, is_answered(next_from(lane, 9), OK), true);
	expect_state(lane, "half-open");
	report(lane, PROBES, "ok");
	expect_state(lane, "closed");
}

Test(breakers, refuse_new_work_until_probes_succeed)
{
	static const struct lane_case cases[] = {
		{ BREAKER(""), expect_whole_cycle },
		{ BREAKER("per: destination"), expect_whole_cycle },
		{ BREAKER("probes: 200"), expect_exact_probes_from_every_cpu },
		{ BREAKER("probes: 200, per: destination"), expect_exact_probes_from_every_cpu },
		{ BREAKER(""), expect_lost_probes_replaced },
		{ BREAKER("") ", limits: {l: {per: source, rate: 4 connections/h}}",
		  expect_limit_wastes_no_probe },
		{ BREAKER("probes: 1"), expect_old_calls_change_nothing },
		{ BREAKER(""), expect_next_http_request_refused },
		{ BREAKER("cut: true"), expect_every_next_request_cut },
		{ "breaker: {error-count: 5, min-calls: 5, open: 1m}",
		  expect_answered_flows_go_on },
		{ "breaker: {error-count: 5, min-calls: 5, open: 1m}",
		  expect_flow_that_waits_in_vain_refused },
		{ BREAKER(""), expect_one_way_probes_close },
		{ BREAKER("timeout: 500ms"), expect_opening_while_calls_still_wait },
		{ BREAKER("slow: 500ms, slow-ratio: 50%"), expect_opening_while_calls_still_wait },
		{ BREAKER("recover: 10s"), expect_gradual_recovery },
		{ BREAKER("per: destination"), expect_other_destinations_spared },
		{ BREAKER(""), expect_lone_source_shut_out_alone },
		{ BREAKER(""), expect_allowed_spared },
		{ BREAKER("dry-run: true"), expect_dry_run_only_counts },
		{ BREAKER(""), expect_verdict_lapses_with_the_heartbeat },
		{ BREAKER("per: destination"), expect_verdict_lapses_with_the_heartbeat },
		{ BREAKER(""), expect_reports_replace_the_wire },
	};
	const char *services[ARRAY_LENGTH(cases)];

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		services[i] = cases[i].limit;
	load_supervised_lanes("allow: [198.18.1.50, '2001:db8:1:32::/64']", services,
			      ARRAY_LENGTH(cases));
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		for_each_supervised_lane(lane, i) cases[i].check(&lane);
}

static struct lane inbound_lane(const char *service, enum family family)
{
	if (family == FAMILY_V4)
		load_supervised_lanes("", &service, 1);
	for_each_supervised_lane(lane, 0)
	{
		if (lane.direction == DIRECTION_IN && lane.family == family)
			return lane;
	}
	abort();
}

Test(breakers, spend_no_probe_on_a_sender_that_has_not_proved_its_address)
{
	for_each_family(family) {
		struct lane lane = inbound_lane(BREAKER("timeout: 500ms"), family);
		struct tcp_connection surplus = next_from(&lane, 8);

		trip(&lane);
		await_probes(&lane);
		for (uint8_t forged = 100; forged < 120; forged++) {
			struct tcp_connection connection = next_from(&lane, forged);

			half_opens(connection);
			connection.responder_sequence += 99999;
			passes(from_initiator(connection, TCP_BIT_ACK));
			passes(lane_udp(&lane, forged));
		}
		agent_run_ms(700);
		cr_assert(half_opens(surplus));
		expect_lane(&lane, admitted_of(10, &lane, 9), PROBES);
		expect_lane(&lane, passes(from_initiator(surplus, TCP_BIT_ACK)), false);
		expect_lane(&lane, initiator_sends(&surplus, REQUEST), false);
		agent_run_ms(LOST_PROBE_MS + 500);
		expect_probes_close(&lane);
	}
}

static void send_unanswered(const struct lane *lane, uint8_t first_sender)
{
	for (unsigned i = 0; i < MIN_CALLS; i++)
		passes(datagram_of(next_from(lane, (uint8_t)(first_sender + i)), "junk"));
}

static void send_answered(const struct lane *lane, uint8_t first_sender)
{
	for (unsigned i = 0; i < MIN_CALLS; i++) {
		struct tcp_connection flow = next_from(lane, (uint8_t)(first_sender + i));

		cr_assert(passes(datagram_of(flow, "a")) && passes(reply_of(flow, "a")));
	}
}

Test(breakers, take_ignored_datagrams_for_junk_while_the_server_may_be_well)
{
	for_each_family(family) {
		struct lane lane = inbound_lane(
			BREAKER("timeout: 500ms, slow: 200ms, slow-ratio: 1%"), family);

		send_answered(&lane, 1);
		send_unanswered(&lane, 100);
		agent_run_ms(700);
		send_unanswered(&lane, 1);
		agent_run_ms(10);
		send_answered(&lane, 10);
		agent_run_ms(700);
		expect_text(seen_in(&lane), "10 calls");
		send_unanswered(&lane, 1);
		agent_run_ms(700);
		expect_state(&lane, "open");
		await_probes(&lane);
		send_unanswered(&lane, 100);
		agent_run_ms(700);
		send_answered(&lane, 20);
		expect_state(&lane, "closed");
	}
}

Test(breakers, open_for_a_server_that_answers_strangers_after_the_timeout)
{
	struct lane lane = inbound_lane(BREAKER("timeout: 500ms"), FAMILY_V4);
	struct tcp_connection flows[MIN_CALLS];

	for (unsigned i = 0; i < MIN_CALLS; i++) {
		flows[i] = next_from(&lane, (uint8_t)(100 + i));
		cr_assert(passes(datagram_of(flows[i], "a")));
	}
	agent_run_ms(700);
	expect_text(seen_in(&lane), "nothing");
	for_each_case(flow, flows)
		cr_assert(passes(reply_of(*flow, "a")) && passes(reply_of(*flow, "a")));
	agent_run_ms(100);
	expect_text(seen_in(&lane), "5 calls, 5 errors, 700 ms");
	expect_state(&lane, "open");
}

static struct host_ports ports;

Test(breakers, open_for_a_server_that_leaves_its_datagrams_unread)
{
	struct lane lane = inbound_lane(BREAKER("timeout: 500ms"), FAMILY_V4);

	simulated_host.sample.ports = &ports;
	ports.states[target_of(TRANSPORT_UDP, lane.port)] = PORT_BOUND | PORT_UNREAD;
	send_unanswered(&lane, 100);
	agent_run_ms(700);
	expect_state(&lane, "open");
}

static void refuse_syns(const struct lane *lane, unsigned port)
{
	for (unsigned sender = 1; sender <= MIN_CALLS; sender++) {
		struct tcp_connection connection = next_from(lane, (uint8_t)sender);

		connection.flow.destination_port = (uint16_t)port;
		passes(from_initiator(connection, TCP_BIT_SYN));
		passes(from_responder(connection, TCP_BIT_RST | TCP_BIT_ACK));
	}
	agent_run_ms(100);
}

Test(breakers, count_refusals_only_at_a_port_that_has_served)
{
	struct lane lane = { "web", .port = 80 };

	load_rules(EXACT_TICK_NS, "services: {web: {match: [tcp/80, tcp/443], " BREAKER("") "}}");
	agent_start();
	simulated_host.sample.ports = &ports;
	ports.states[target_of(TRANSPORT_TCP, 80)] = PORT_BOUND;
	agent_run_ms(100);
	refuse_syns(&lane, 443);
	cr_assert(is_answered(next_from(&lane, 1), OK));
	ports.states[target_of(TRANSPORT_TCP, 80)] = 0;
	refuse_syns(&lane, 443);
	expect_text(seen_in(&lane), "1 calls");
	refuse_syns(&lane, 80);
	expect_state(&lane, "open");
	await_probes(&lane);
	refuse_syns(&lane, 443);
	expect_state(&lane, "half-open");
	refuse_syns(&lane, 80);
	expect_state(&lane, "open");
}

Test(breakers, count_refusals_at_a_port_that_has_served_only_http2)
{
	struct lane lane = { "web", .port = 80 }, secure = { "web", .port = 443 };
	struct tcp_connection multiplexed = next_from(&secure, 1);

	load_rules(EXACT_TICK_NS, "services: {web: {match: [tcp/80, tcp/443], " BREAKER("") "}}");
	agent_start();
	cr_assert(is_answered(next_from(&lane, 1), OK));
	cr_assert(connects(multiplexed) && initiator_sends(&multiplexed, "PRI * HTTP/2.0\r\n\r\n"));
	refuse_syns(&lane, 443);
	expect_state(&lane, "open");
}
