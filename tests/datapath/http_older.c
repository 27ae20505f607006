// Connections whose start weir did not see: those older than it, and those crowded out of its
// table.
#include "framing_rules.h"

static void expect_requests_counted_in_mid_course(void)
{
	for (int is_proxy = 0; is_proxy < 2; is_proxy++) {
		struct http_ends ends =
			http_unseen_connection(client(FAMILY_V4, 9, is_proxy ? 1 : 2), PORT);
		uint64_t before = requests_admitted("s.a");

		expect_number(http_exchange(&ends, "\x01 the rest of\r\nan upload"), ADMITTED);
		expect_number(client_says(&ends, POST("Content-Length: 8")).status, ADMITTED);
		expect_number(http_exchange(&ends, "{\"a\": 1}"), ADMITTED);
		expect_number(http_exchange(&ends, CHUNKED "1\r\na\r\n0\r\n\r\n"), ADMITTED);
		expect_number(client_says(&ends, POST("Content-Length: 25")).status, ADMITTED);
		expect_number(http_exchange(&ends, "\nGET /b HTTP/1.1 200 51\n\n"), ADMITTED);
		expect_number(http_exchange(&ends, GET("/a")), ADMITTED);
		expect_number(requests_admitted("s.a") - before, 4);
		expect_number(status_after_silence(&ends, SHUT), STATUS_TOO_MANY);
	}
}

Test(http_older, a_stream_is_taken_up_in_mid_course)
{
	static const char *const hidden[] = {
		SHUT,
		"the end of a body" SHUT,
		"{}" SHUT,
		POST("Content-Length: 99") SHUT,
		"GET /a HTTP/1.1\r\nA: b" SHUT,
		"GET /shut HTTP/1.10\r\n\r\n",
		"GET /shut HTTP/1.1 \r\n\r\n",
		PREFACE SHUT,
	};

	load_framing_rules();
	expect_requests_counted_in_mid_course();
	outlast_older_connections(PORT);
	expect_requests_counted_in_mid_course();
	for_each_case(text, hidden) {
		for (size_t bytes = 1; bytes <= SEGMENT_BYTES; bytes *= SEGMENT_BYTES) {
			struct http_ends ends = http_unseen_connection(newcomer(), PORT);

			expect_between(
				client_sends(&ends, *text, strlen(*text), bytes).passed_bytes, 0,
				strlen(*text) - 1, "In segments of %zu: %s", bytes, *text);
		}
	}
}

// Each text is a segment of an upload that is in flight, and then another upload follows.
static void expect_quotes_passed(struct prefix source, const char *first)
{
	static const char *const quotes[] = { SHUT, "WARC/1.0\r\n\r\n" SHUT SHUT, SHUT };
	struct http_ends ends = http_unseen_connection(source, PORT);

	expect_number(client_says(&ends, first).status, ADMITTED, "For %s", first);
	server_says(&ends, "HTTP/1.1 100 Continue\r\n\r\n");
	for_each_case(quote, quotes)
		expect_number(client_says(&ends, *quote).status, ADMITTED, "After %s", first);
	server_says(&ends, OK_ANSWER);
	expect_number(http_exchange(&ends, POST("Content-Length: 22") SHUT), ADMITTED);
	expect_number(status_after_silence(&ends, SHUT), STATUS_TOO_MANY, "After %s", first);
}

Test(http_older, a_refusal_waits_for_a_slow_answer_but_not_for_one_to_a_quoted_request)
{
	load_framing_rules();
	for (int is_quoted = 0; is_quoted < 2; is_quoted++) {
		struct http_ends ends = http_unseen_connection(newcomer(), PORT);

		// The server answers an upload before its body has come.
		http_exchange(&ends, is_quoted ? POST("Content-Length: 19") : GET("/a"));
		if (!is_quoted)
			http_exchange(&ends, GET("/a"));
		expect_number(client_says(&ends, GET("/a")).status, ADMITTED);
		expect_number(status_after_silence(&ends, SHUT) == STATUS_TOO_MANY, is_quoted);
	}
}

// Returns how many times the server has got it.
static unsigned repeat_on_older_connection(const char *first, const char *text)
{
	struct http_ends ends = http_unseen_connection(newcomer(), PORT);
	unsigned passed = 0;

	client_says(&ends, first);
	while (passed < 10 && http_exchange(&ends, text) == ADMITTED)
		passed++;
	return passed;
}

Test(http_older, an_older_connection_may_quote_requests_but_hide_few)
{
	static const char *const firsts[] = { "a record\r\n\r\n" SHUT,
					      GET("/a") "\r\n\r\nWARC/1.0\r\n",
					      "GET /a b c\r\n",
					      POST("Content-Length: 3") "abc{}\n",
					      "\x01" SHUT,
					      SHUT,
					      SHUT SHUT };

	load_framing_rules();
	reload_framing_rules();
	for_each_case(first, firsts) {
		expect_quotes_passed(newcomer(), *first);
		expect_quotes_passed(client(FAMILY_V4, 9, 1), *first);
	}

	struct http_ends ends = http_unseen_connection(newcomer(), PORT);

	expect_number(http_exchange(&ends, "with no line feed}"), ADMITTED);
	expect_number(http_exchange(&ends, POST("Content-Length: 22") SHUT), ADMITTED);
	ends = http_unseen_connection(newcomer(), PORT);
	ends.client_next += SEGMENT_BYTES;
	server_acknowledges(&ends);
	expect_number(client_says(&ends, "\r\n" SHUT).status, ADMITTED);
	ends = http_unseen_connection(newcomer(), PORT);
	http_exchange(&ends, GET("/a"));
	client_says(&ends, POST("Content-Length: 99999"));
	server_says(&ends, "the rest of an earlier answer");
	expect_number(http_exchange(&ends, SHUT), ADMITTED);
	expect_number(status_after_silence(&ends, SHUT), STATUS_TOO_MANY);
	expect_number(repeat_on_older_connection("", SHUT), 1);
	expect_number(repeat_on_older_connection("", "\r\n" SHUT), 1);
	expect_number(repeat_on_older_connection("", "GET /shut HTTP/1.10\r\n\r\n"), 1);
	expect_number(repeat_on_older_connection("a body\n", "\r\n" SHUT), 1);
	expect_number(repeat_on_older_connection(POST("Content-Length: 99999"), SHUT), 1);
	ends = http_unseen_connection(newcomer(), PORT);
	http_exchange(&ends, GET("/a"));
	expect_number(client_segment(&ends, 1, SHUT, strlen(SHUT), TCP_BIT_ACK).status, DROPPED);
	client_says(&ends, POST("Content-Length: 99999"));
	expect_number(http_exchange(&ends, SHUT), ADMITTED);
	expect_number(http_exchange(&ends, SHUT), ADMITTED);
	expect_number(status_after_silence(&ends, SHUT), STATUS_TOO_MANY);
}

Test(http_older, a_few_may_turn_up_at_any_time)
{
	load_framing_rules();
	outwait_older_connections(PORT);
	clock_advance(60 * NS_PER_MINUTE);
	reload_framing_rules();
	expect_quotes_passed(newcomer(), SHUT);
	for (int i = 1; i < LATECOMERS; i++)
		expect_number(repeat_on_older_connection("", SHUT), 1);
	expect_number(repeat_on_older_connection("", SHUT), 0);
}

#define SHUT_SERVICE \
	"services: {s: {match: tcp/80, protocol: http, " \
	"routes: {shut: {path: /shut, limits: {l: {rate: 0 requests/s}}}}}}\n"

Test(http_older, every_connection_is_older_than_a_resized_table)
{
	load_http_rules(SHUT_SERVICE "capacity: 65536");
	outlast_older_connections(PORT);

	struct http_ends ends = http_connect(newcomer(), PORT);

	client_says(&ends, POST("Content-Length: 22"));
	reload_http_rules(SHUT_SERVICE "capacity: 262144");
	server_acknowledges(&ends);
	expect_number(http_exchange(&ends, SHUT), ADMITTED);
	expect_number(status_after_silence(&ends, SHUT), STATUS_TOO_MANY);
}
