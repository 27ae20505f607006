// Calls that outlast a breaker's timeout: how they count, and how `cut` ends them.
#include "../support/text_builder.h"
#include "datapath/load/skeleton.h"
#include "script.h"

#define BREAKER(keys) "breaker: {error-ratio: 50%, timeout: 2s, open: 1h, " keys "}"
#define CUTTING BREAKER("cut: true, min-calls: 100")
#define HTTP "protocol: http, "
#define REQUEST "GET /a HTTP/1.1\r\nHost: h\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

enum { TIMEOUT_MS = 2100, KEEPALIVE_GAP_MS = 600 };

static void load_services(const char *const *services, size_t count)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services:\n");
	for (size_t i = 0; i < count; i++)
		for_each_supervised_lane(lane, i) text_add(
			&yaml, "  %s: {match: tcp/%u, direction: %s, %s}\n", lane.service,
			lane.port, lane.direction == DIRECTION_IN ? "in" : "out", services[i]);
	load_rules(EXACT_TICK_NS, yaml.data);
	loaded_simulator()->program.skeleton->bss->simulation.ends_react = true;
	agent_start();
}

// Checks each of the services in each family and direction.
#define check_services(check, ...) \
	do { \
		const char *services[] = { __VA_ARGS__ }; \
		load_services(services, ARRAY_LENGTH(services)); \
		for (size_t i = 0; i < ARRAY_LENGTH(services); i++) \
			for_each_supervised_lane(lane, i) check(&lane); \
	} while (0)

static struct tcp_connection asking(const struct lane *lane, uint8_t sender, const char *request)
{
	struct tcp_connection connection = next_from(lane, sender);

	cr_assert(connects(connection) && initiator_sends(&connection, request), "in %s",
		  lane->service);
	return connection;
}

// What the initiator's ACK is answered with: HTTP, "reset", "dropped" or "passed".
static const char *reply_to_ack(struct tcp_connection connection)
{
	static struct simulated_outcome outcome;

	outcome = (struct simulated_outcome){ 0 };
	if (passes_with(from_initiator(connection, TCP_BIT_ACK), &outcome))
		return "passed";

	const char *http = memmem(outcome.answer, outcome.answer_bytes, "HTTP/1.1", 8);

	if (!http)
		return outcome.answer_bytes ? "reset" : "dropped";
	outcome.answer[outcome.answer_bytes] = '\0';
	return http;
}

#define expect_reply(lane, connection, part) \
	expect_text_has(reply_to_ack(connection), part, "In %s.", (lane)->service)

static uint64_t observed(const struct lane *lane, const char *figure)
{
	return count_at_path(agent_status(), "services.%s.observed.%s", lane->service, figure);
}

static bool is_open(const struct lane *lane)
{
	return strcmp(json_string_value(
			      value_at_path(agent_status(), "services.%s.breaker", lane->service)),
		      "open") == 0;
}

static void expect_http_cut(const struct lane *lane)
{
	struct tcp_connection get = asking(lane, 1, REQUEST);
	struct tcp_connection head = asking(lane, 1, "HEAD /a HTTP/1.1\r\nHost: h\r\n\r\n");

	agent_run_ms(TIMEOUT_MS - 300);
	expect_reply(lane, get, "passed");
	agent_run_ms(300);
	expect_reply(lane, get, "\r\n\r\n504 Gateway Timeout\n");
	cr_expect_not(strstr(reply_to_ack(head), "\r\n\r\n504"), "in %s", lane->service);
	// The answer was lost.
	agent_run_ms(KEEPALIVE_GAP_MS);
	expect_reply(lane, head, "HTTP/1.1 504 ");
	expect_reply(lane, get, "HTTP/1.1 504 ");
	get.responder_sequence += 100;
	expect_reply(lane, get, "dropped");
	expect_lane(lane, observed(lane, "in_flight"), 0);
	expect_lane(lane, observed(lane, "total.errors"), 2);
}

Test(hanging_calls, are_cut_with_a_504_in_http)
{
	check_services(expect_http_cut, CUTTING, HTTP CUTTING,
		       HTTP CUTTING ", routes: {a: {path: /a}}",
		       HTTP "routes: {a: {path: /a, " CUTTING "}}", "refuse: drop, " CUTTING);
}

static void expect_reset(const struct lane *lane)
{
	struct tcp_connection connection = asking(lane, 1, "*1\r\n$4\r\nPING\r\n");
	struct tcp_connection forged = connection;

	agent_run_ms(TIMEOUT_MS);
	forged.initiator_sequence += 1000;
	expect_reply(lane, forged, "passed");
	expect_reply(lane, connection, "reset");
	agent_run_ms(KEEPALIVE_GAP_MS);
	expect_reply(lane, connection, "reset");
	expect_lane(lane, lane_status(lane, "reasons.breaker"), 1);
}

Test(hanging_calls, are_cut_with_a_reset_in_other_protocols)
{
	check_services(expect_reset, CUTTING);
}

static void expect_answers_spared(const struct lane *lane)
{
	static const char begun[] = "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nthe start";
	struct tcp_connection streaming = asking(lane, 1, REQUEST), late = asking(lane, 1, REQUEST),
			      pipelined = asking(lane, 1, REQUEST),
			      uploading = asking(
				      lane, 1,
				      "POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n12");

	cr_assert(responder_sends(&streaming, begun) && responder_sends(&pipelined, begun) &&
		  initiator_sends(&pipelined, REQUEST) && responder_sends(&pipelined, "and more"));
	agent_run_ms(TIMEOUT_MS);
	cr_assert(responder_sends(&late, "HTTP/1.1 20"));
	expect_reply(lane, late, "passed");
	expect_reply(lane, streaming, "passed");
	expect_reply(lane, pipelined, "passed");
	expect_reply(lane, uploading, "passed");
}

Test(hanging_calls, are_not_cut_once_an_answer_has_begun_or_in_an_upload)
{
	check_services(expect_answers_spared, CUTTING, HTTP CUTTING);
}

static void expect_left_hanging(const struct lane *lane)
{
	struct tcp_connection answered = asking(lane, 1, REQUEST), reset = asking(lane, 1, REQUEST);

	agent_run_ms(3 * TIMEOUT_MS);
	expect_reply(lane, answered, "passed");
	expect_lane(lane, observed(lane, "in_flight"), 2);
	cr_assert(responder_sends(&answered, OK) && passes(from_initiator(reset, TCP_BIT_RST)));
	agent_run_ms(100);
	expect_lane(lane, observed(lane, "in_flight"), 0);
	expect_lane(lane, observed(lane, "total.calls"), 2);
}

Test(hanging_calls, stay_in_flight_without_cut_or_in_a_dry_run)
{
	check_services(expect_left_hanging, BREAKER("min-calls: 100"), "dry-run: true, " CUTTING,
		       HTTP BREAKER("min-calls: 100, cut: true, dry-run: true"),
		       HTTP CUTTING ", routes: {a: {path: /a, dry-run: true}}");
}

static void expect_place_freed(const struct lane *lane)
{
	struct tcp_connection first = asking(lane, 1, REQUEST), second = next_from(lane, 1);

	cr_assert(connects(second));
	expect_lane(lane, initiator_sends(&second, REQUEST), false);
	agent_run_ms(TIMEOUT_MS);
	expect_reply(lane, first, "HTTP/1.1 504 ");
	asking(lane, 1, REQUEST);
}

Test(hanging_calls, free_their_places_when_they_are_cut)
{
	check_services(expect_place_freed, HTTP CUTTING ", limits: {l: {concurrent: 1 request}}");
}

static void expect_few_callers_open(const struct lane *lane)
{
	for (uint8_t sender = 1; sender <= 3; sender++)
		asking(lane, sender, REQUEST);
	agent_run_ms(TIMEOUT_MS);
	expect_lane(lane, is_open(lane), true);
}

Test(hanging_calls, of_a_few_callers_open_the_breaker)
{
	check_services(expect_few_callers_open, BREAKER(""), HTTP BREAKER("cut: true"));
}

Test(hanging_calls, of_one_caller_open_the_breaker_unless_min_calls_is_set_or_others_are_answered)
{
	const char *services[] = { BREAKER("window: 1s"), BREAKER("window: 1s"),
				   BREAKER("window: 1s"), BREAKER("min-calls: 10") };
	struct lane sequential = lane_of(0, 2), stuck = lane_of(1, 2), overtaken = lane_of(2, 2),
		    patient = lane_of(3, 2);

	load_services(services, ARRAY_LENGTH(services));
	asking(&stuck, 1, REQUEST);
	asking(&patient, 1, REQUEST);
	asking(&overtaken, 1, REQUEST);
	agent_run_ms(10);

	struct tcp_connection later = asking(&overtaken, 1, REQUEST);

	cr_assert(responder_sends(&later, OK));
	for (int i = 0; i < 3; i++) {
		cr_expect_not(is_open(&sequential) || is_open(&stuck));

		struct tcp_connection call = asking(&sequential, 1, REQUEST);

		agent_run_ms(TIMEOUT_MS);
		passes(from_initiator(call, TCP_BIT_RST));
	}
	cr_expect(is_open(&sequential));
	cr_expect(is_open(&stuck));
	agent_run_ms(10 * TIMEOUT_MS);
	cr_expect_not(is_open(&overtaken));
	cr_expect_not(is_open(&patient));
}
