// Segments that come ahead of a hole, and clients that are far ahead of their server.
#include <sys/param.h>

#include "../support/random.h"
#include "../support/text_builder.h"
#include "http_ends.h"
#include "weir/streams.h"

enum { PORT = 80 };

#define RULES \
	"proxies: [198.18.9.1]\n" \
	"services: {s: {match: tcp/80, protocol: http, routes: {a: {path: /a}, " \
	"user: {path: /user, limits: {l: {per: cookie id, rate: 1 request/h}}}, " \
	"shut: {path: /shut, limits: {l: {rate: 1 request/d}}}}}}"
#define SHUT GET("/shut")
#define CHUNKED "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
#define OK_ANSWER_HEAD "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"
#define NO_CONTENT "HTTP/1.1 204 No Content\r\n\r\n"

static struct http_ends connect_newcomer(void)
{
	static uint32_t count;

	count++;
	return http_connect(stranger(count % FAMILY_COUNT, count), PORT);
}

static void load_early_rules(void)
{
	load_http_rules(RULES);
	cr_assert(http_status(client(FAMILY_V4, 1, 1), PORT, SHUT) == ADMITTED);
}

static struct fate send_at(const struct http_ends *ends, size_t offset, const char *text)
{
	return client_segment(ends, (int64_t)offset, text, strlen(text), TCP_BIT_ACK);
}

// Sends all but the first segment, which must pass, and then that one.
static struct fate send_first_last(struct http_ends *ends, const char *text)
{
	size_t bytes = strlen(text);

	for (size_t at = (bytes - 1) / SEGMENT_BYTES * SEGMENT_BYTES; at; at -= SEGMENT_BYTES)
		cr_assert(client_segment(ends, (int64_t)at, text + at,
					 MIN(SEGMENT_BYTES, bytes - at), TCP_BIT_ACK)
					  .status == ADMITTED,
			  "At byte %zu.", at);

	struct fate fate = client_segment(ends, 0, text, SEGMENT_BYTES, TCP_BIT_ACK);

	if (fate.status == ADMITTED)
		ends->client_next += (uint32_t)bytes;
	return fate;
}

static void expect_heads_decided_at_the_hole(void)
{
	AUTO_FREE char *head =
		format_text("GET /user HTTP/1.1\r\nCookie: a=%06000d; id=7\r\n\r\n", 0);
	struct http_ends ends = connect_newcomer();

	expect_number(send_first_last(&ends, head).status, ADMITTED);
	expect_number(requests_admitted("s.user"), 1);
	expect_number(server_says(&ends, OK_ANSWER).status, ADMITTED);
	ends = connect_newcomer();
	expect_number(send_first_last(&ends, head).status, STATUS_TOO_MANY);
}

static void expect_chunks_followed(void)
{
	struct http_ends ends = connect_newcomer();
	AUTO_TEXT text = { 0 };

	text_add(&text, CHUNKED);
	while (text.bytes < 300000) {
		unsigned bytes = random_between(1, random_one_in(20) ? 5000 : 100);

		text_add(&text, "%x\r\n%0*d\r\n", bytes, (int)bytes, 0);
	}
	text_add(&text, "0\r\n\r\n");
	ends.client_next = -100000U;
	ends = http_shake_hands(ends);
	expect_number(send_first_last(&ends, text.data).status, ADMITTED);
	server_says(&ends, OK_ANSWER);
	expect_number(http_exchange(&ends, GET("/a")), ADMITTED);
	expect_number(client_says(&ends, SHUT).status, STATUS_TOO_MANY);
}

static void expect_copies_kept_by_a_reload(void)
{
	struct http_ends ends = connect_newcomer();

	expect_number(send_at(&ends, 20, "\r\n").status, ADMITTED);
	reload_http_rules(RULES);
	expect_number(send_at(&ends, 0, "GET /shut HTTP/1.1\r\n").status, STATUS_TOO_MANY);
}

static void expect_wrong_guesses_harmless(void)
{
	struct http_ends ends = http_unseen_connection(client(FAMILY_V4, 1, 2), PORT);

	expect_number(client_says(&ends, GET("/a")).status, ADMITTED);
	expect_number(send_at(&ends, 2, "a record").status, ADMITTED);
	expect_number(send_at(&ends, 0, "{\n").status, ADMITTED);
}

Test(http_early, segments_pass_and_are_read_when_the_hole_fills)
{
	load_early_rules();
	expect_heads_decided_at_the_hole();
	expect_chunks_followed();
	expect_number(counted_packets(COUNTER_OUT_OF_ORDER), 0);
	expect_copies_kept_by_a_reload();
	expect_wrong_guesses_harmless();
}

static void expect_versions_held_back(void)
{
	struct http_ends ends = connect_newcomer();

	for (int padding = 1010; padding < 1030; padding++) {
		for (int bytes = 1; bytes <= 8; bytes++) {
			AUTO_FREE char *text =
				format_text("%0*d%.*s", padding, 0, bytes, "HTTP/1.1");

			expect_number(send_at(&ends, 9, text).passed_bytes, 0, "For %s", text);
		}
	}
	expect_number(send_at(&ends, 9, "/ HTTP/1.1 \r\nA: b").passed_bytes, 0);
	expect_number(send_at(&ends, 9, "HTTPS HH HTT.").status, ADMITTED);
	expect_number(send_at(&ends, 99, "\"GET / HTTP/1.1\" 200 51\n").status, ADMITTED);
	expect_number(send_at(&ends, 9, "/ HTTP/1.10\r\n\r\n").passed_bytes, 0);
}

static void expect_no_swapping(void)
{
	static const char line[] = "POST /a HTTP/1.1\r\n";
	struct http_ends ends = connect_newcomer();
	size_t at = strlen(line);

	expect_number(send_at(&ends, at, "Content-Length: 99\r\n\r\n").status, ADMITTED);
	expect_number(send_at(&ends, at + 16, "00").passed_bytes, 0);
	expect_number(send_at(&ends, 0, "POST /a HTTP/1.1\r\nContent-Length: 00").passed_bytes, 0);
	expect_number(send_at(&ends, 0, line).status, ADMITTED);
	expect_number(send_at(&ends, at + 16, "00").passed_bytes, 0, "After it has been read.");
	expect_number(send_at(&ends, at + 16, "99").status, ADMITTED);
}

// Some servers take a line without a version for a request.
static void expect_no_junk_behind_a_head(void)
{
	static const char line[] = "GET /a HTTP/1.1\r\n";
	struct http_ends ends = connect_newcomer();

	expect_number(send_at(&ends, strlen(line), "\r\nGET /shut\r\n").status, ADMITTED);
	expect_number(send_at(&ends, 0, line).status, STATUS_MALFORMED);
}

static void expect_forgeries_dropped(void)
{
	struct http_ends ends = connect_newcomer();

	expect_number(send_at(&ends, 2 << 20, "a").passed_bytes, 0);
	ends.server_next -= 1 << 20;
	expect_number(send_at(&ends, 9, "a").passed_bytes, 0);
}

// Its stream lacks bytes that the server has, which may be a request's first line.
static void expect_relayed_clients_searched(void)
{
	struct http_ends ends = http_connect(client(FAMILY_V4, 9, 1), PORT);

	client_says(&ends, "PROXY TCP4 100.64.0.2 198.19.0.1 1 80\r\n");
	ends.client_next += 20;
	server_acknowledges(&ends);
	expect_number(client_says(&ends, "\r\n").status, STATUS_TOO_MANY);
}

// A connection without a stream, whose server has an early segment behind each of its holes.
// Returns how many of those were filled.
static unsigned fill_unknown_holes(const char *filling, unsigned holes)
{
	static uint32_t count = 1000;
	struct http_ends ends = http_unseen_connection(stranger(FAMILY_V4, count++), PORT);
	unsigned filled = 0;

	for (; filled < holes && client_says(&ends, filling).status == ADMITTED; filled++) {
		ends.client_next += strlen("TTP/1.1\r\n\r\nGET /a ");
		server_acknowledges(&ends);
	}
	return filled;
}

static void expect_no_gain_from_a_lost_stream(void)
{
	outlast_older_connections(PORT);
	expect_number(fill_unknown_holes("H", 50), 2);
	expect_number(fill_unknown_holes("HTTP/1.1\r\n", 50), 3);
	expect_number(fill_unknown_holes("a part of an upload", 50), 50);
}

Test(http_early, segments_hide_no_request)
{
	load_early_rules();
	expect_versions_held_back();
	expect_no_swapping();
	expect_no_junk_behind_a_head();
	expect_forgeries_dropped();
	expect_relayed_clients_searched();
	expect_no_gain_from_a_lost_stream();
}

// Each of a stream's pages is in another set, so this takes one way of them all.
static unsigned take_pages(const struct http_ends *ends)
{
	unsigned taken = 0;

	for (unsigned page = 0; page < COPY_SETS; page++)
		taken += send_at(ends, 1 + page * COPY_PAGE_BYTES, "a").status == ADMITTED;
	return taken;
}

Test(http_early, pages_are_shared_out_and_taken_back)
{
	struct http_ends hoarders[COPY_WAYS];

	load_early_rules();
	for (unsigned i = 0; i < COPY_WAYS; i++) {
		struct prefix source = client(FAMILY_V4, 2, (uint8_t)(1 + i / 2));

		hoarders[i] = http_connect(source, PORT);
		expect_number(take_pages(&hoarders[i]), COPY_SETS);
		if (i == 1) {
			struct http_ends third = http_connect(source, PORT);

			expect_number(take_pages(&third), 0);
		}
	}

	struct http_ends late = connect_newcomer(), later = connect_newcomer();

	expect_number(take_pages(&late), 0);
	expect_number(http_exchange(&late, GET("/a")), ADMITTED);
	hoarders[COPY_WAYS - 1].client_next += COPY_SETS * COPY_PAGE_BYTES;
	server_acknowledges(&hoarders[COPY_WAYS - 1]);
	expect_number(take_pages(&late), COPY_SETS);

	// The stack has bytes of the first that can no longer be read.
	clock_advance(NS_PER_MINUTE);
	expect_number(take_pages(&later), COPY_SETS);
	cr_expect(send_at(&hoarders[0], 0, "G").bits & TCP_BIT_RST);
	expect_number(send_at(&hoarders[1], 0, "G").status, ADMITTED);
}

// The server acknowledges nothing until it has all, and each segment is sent twice.
static void expect_deep_pipelines_unpaced(void)
{
	enum { SEGMENTS = 20, EACH = 100 };
	struct http_ends ends = connect_newcomer();
	AUTO_TEXT requests = { 0 };
	AUTO_TEXT answers = { 0 };

	for (int i = 0; i < EACH; i++) {
		text_add(&requests, GET("/a"));
		text_add(&answers, NO_CONTENT);
	}
	for (size_t i = 0; i < 2 * (size_t)SEGMENTS; i++)
		expect_number(send_at(&ends, i % SEGMENTS * requests.bytes, requests.data).status,
			      ADMITTED);
	expect_number(requests_admitted("s.a"), (uint64_t)SEGMENTS * EACH);
	expect_number(send_at(&ends, (SEGMENTS - 1) * requests.bytes, SHUT).passed_bytes, 0);
	ends.client_next += (uint32_t)(SEGMENTS * requests.bytes);
	expect_number(client_says(&ends, "HEAD /a HTTP/1.1\r\n\r\n").status, ADMITTED);
	expect_number(client_says(&ends, SHUT).status, DROPPED);
	for (int i = 0; i < SEGMENTS; i++) {
		server_segment(&ends, 0, answers.data, answers.bytes, TCP_BIT_ACK);
		ends.server_next += (uint32_t)answers.bytes;
		cr_expect(!client_acknowledges(&ends).is_answered);
	}
	server_says(&ends, OK_ANSWER_HEAD);
	expect_number(client_acknowledges(&ends).status, STATUS_TOO_MANY);
}

// The refusal comes at the end of the last answer, and so shows that each has been told apart.
static void expect_any_head_told_apart(size_t segment_bytes)
{
	enum { REQUESTS = 5 * RECENT_REQUESTS };
	static const char *const bodies[] = {
		OK_ANSWER, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
	};
	static const char *const heads[] = {
		OK_ANSWER_HEAD, "HTTP/1.1 200 OK\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	};
	struct http_ends ends = connect_newcomer();
	AUTO_TEXT requests = { 0 };
	AUTO_TEXT answers = { 0 };

	for (int i = 0; i < REQUESTS; i++) {
		bool is_head = !i || random_one_in(4);

		text_add(&requests, "%s /a HTTP/1.1\r\n\r\n", is_head ? "HEAD" : "GET");
		text_add(&answers, "%s", is_head ? RANDOM_ITEM(heads) : RANDOM_ITEM(bodies));
	}
	expect_number(client_says(&ends, requests.data).status, ADMITTED);
	expect_number(client_says(&ends, SHUT).status, DROPPED);
	for (size_t at = 0; at < answers.bytes; at += segment_bytes) {
		size_t bytes = MIN(segment_bytes, answers.bytes - at);

		cr_assert(!client_acknowledges(&ends).is_answered, "At byte %zu.", at);
		server_segment(&ends, 0, answers.data + at, bytes, TCP_BIT_ACK);
		ends.server_next += (uint32_t)bytes;
	}
	expect_number(client_acknowledges(&ends).status, STATUS_TOO_MANY);
}

static void expect_full_pipeline_read_on(void)
{
	static const char head[] = "PUT /a HTTP/1.1\r\nContent-Length: 4\r\n\r\nbo";
	struct http_ends ends = connect_newcomer();

	client_says(&ends, "HEAD /a HTTP/1.1\r\n\r\n");
	for (int i = 2; i < RECENT_REQUESTS; i++)
		client_says(&ends, GET("/a"));
	expect_number(send_at(&ends, strlen(head), "dyGET /a ").status, ADMITTED);
	expect_number(client_says(&ends, head).status, ADMITTED);
	ends.client_next += strlen("dyGET /a ");
	expect_number(client_says(&ends, "HTTP/1.1\r\n\r\n").status, ADMITTED);
}

// As a client does that has to make room for a selective acknowledgement.
static void expect_shorter_resends_passed(void)
{
	static const char requests[] = GET("/a") GET("/a") GET("/a");
	struct http_ends ends = connect_newcomer();
	size_t shorter = strlen(requests) - 12;

	expect_number(send_at(&ends, 0, requests).status, ADMITTED);
	expect_number(client_segment(&ends, 0, requests, shorter, TCP_BIT_ACK).status, ADMITTED);
	expect_number(send_at(&ends, shorter, requests + shorter).status, ADMITTED);
	expect_number(send_at(&ends, 0, GET("/b")).passed_bytes, 0);
}

static void expect_bare_acknowledgement(struct fate fate, uint32_t acknowledgement)
{
	cr_expect(fate.is_answered && fate.bits == TCP_BIT_ACK && !fate.answer[0]);
	expect_number(fate.acknowledgement, acknowledgement);
}

// The client's TCP could otherwise give up, or its program never come to read the first answer.
static void expect_refused_bytes_drained(void)
{
	static const char upload[] = "PUT /shut HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n";
	struct http_ends server = connect_newcomer();

	client_says(&server, GET("/a"));
	server_says(&server, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no");

	struct http_ends client = server, forger = server;

	expect_bare_acknowledgement(send_at(&client, 0, upload),
				    client.client_next + (uint32_t)strlen(upload));
	forger.server_next -= 1 << 20;
	cr_expect(!send_at(&forger, 5000000, "body").is_answered);
	client.client_next += 5000000;
	expect_number(client_acknowledges(&client).sequence, server.client_next);
	expect_bare_acknowledgement(send_at(&client, 0, "body"), client.client_next + 4);
	expect_bare_acknowledgement(client_segment(&client, 4, NULL, 0, TCP_BIT_ACK | TCP_BIT_FIN),
				    client.client_next + 5);
	client.client_next += 5;
	expect_number(client_acknowledges(&client).sequence, server.client_next);
	expect_number(client_segment(&client, -1, NULL, 0, TCP_BIT_ACK).sequence,
		      server.client_next - 1, "A keep-alive stays one.");
	expect_number(server_says(&server, "k").acknowledgement, client.client_next);
	client.server_next++;
	expect_number(client_acknowledges(&client).status, STATUS_TOO_MANY);

	// That is lost, and only the server has anything to send again. Its close must not end
	// that.
	expect_number(server_segment(&server, 0, NULL, 0, TCP_BIT_ACK | TCP_BIT_FIN).bits, 0);
	expect_number(server_segment(&server, -1, "k", 1, TCP_BIT_ACK | TCP_BIT_FIN).bits,
		      TCP_BIT_ACK);
	client.is_window_shut = true;
	cr_expect(!client_acknowledges(&client).is_answered);
	client.is_window_shut = false;
	expect_number(server_segment(&server, -1, "k", 1, TCP_BIT_ACK).passed_bytes, 1);

	struct fate refusal = client_acknowledges(&client);

	expect_number(refusal.status, STATUS_TOO_MANY);
	client.server_next += (uint32_t)strlen(refusal.answer) + 1;
	cr_expect(!client_acknowledges(&client).is_answered);
	cr_expect(server_segment(&server, -1, "k", 1, TCP_BIT_ACK).bits & TCP_BIT_RST);
}

Test(http_early, pipelines_run_ahead_of_their_answers)
{
	load_early_rules();
	expect_deep_pipelines_unpaced();
	expect_any_head_told_apart(1);
	expect_any_head_told_apart(SEGMENT_BYTES);
	expect_full_pipeline_read_on();
	expect_shorter_resends_passed();
	expect_refused_bytes_drained();
}

Test(http_early, segments_of_a_server_cut_no_answer_short)
{
	static const char head[] = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
	static const char chunk[] = "2\r\nok\r\n";

	load_http_rules("services: {s: {match: tcp/80, direction: out, protocol: http, "
			"limits: {l: {rate: 1 request/h}}}}");

	struct http_ends ends = http_ends_of(stranger(FAMILY_V4, 1), PORT);

	ends.direction = DIRECTION_OUT;
	ends = http_shake_hands(ends);
	expect_number(client_says(&ends, GET("/a")).status, ADMITTED);
	expect_number(send_at(&ends, 0, GET("/a")).status, DROPPED);
	expect_number(server_segment(&ends, sizeof(head) - 1, chunk, strlen(chunk), TCP_BIT_ACK)
			      .passed_bytes,
		      0);
	server_says(&ends, head);
	server_says(&ends, chunk);
	cr_expect(!client_acknowledges(&ends).is_answered);
	server_says(&ends, "0\r\n\r\n");
	expect_number(client_acknowledges(&ends).status, STATUS_TOO_MANY);
}

// The client has pipelined a request that is refused. The server pauses, of its own accord and for
// the client's window, and the client sends again the byte that weir has not acknowledged.
static void expect_refusal_after_silence(struct http_ends ends)
{
	static const char refused[] = GET("/shut");

	expect_bare_acknowledgement(send_at(&ends, 0, refused),
				    ends.client_next + (uint32_t)strlen(refused) - 1);
	for (int i = 0; i < 5; i++) {
		clock_advance(2 * NS_PER_SECOND);
		expect_number(send_at(&ends, strlen(refused) - 1, "\n").status, DROPPED);
		expect_number(server_says(&ends, "more of the answer").status, ADMITTED);
	}
	ends.is_window_shut = true;
	cr_expect(!client_acknowledges(&ends).is_answered);
	clock_advance(NS_PER_MINUTE);
	ends.is_window_shut = false;
	cr_expect(!client_acknowledges(&ends).is_answered);
	expect_number(server_says(&ends, "its end").status, ADMITTED);
	clock_advance(3 * NS_PER_SECOND);
	expect_number(send_at(&ends, strlen(refused) - 1, "\n").status, STATUS_TOO_MANY);
}

Test(http_early, answers_that_were_not_followed_are_not_cut_short)
{
	load_early_rules();

	struct http_ends ends = http_unseen_connection(client(FAMILY_V4, 1, 2), PORT);

	client_says(&ends, GET("/a"));
	server_says(&ends, "HTTP/1.1 200 OK\r\nContent-Length: 123\r\n\r\n");
	client_says(&ends, GET("/a"));
	server_says(&ends, "a part of the first answer");
	expect_refusal_after_silence(ends);

	// A segment overtakes the head.
	ends = connect_newcomer();
	client_says(&ends, GET("/a"));
	ends.server_next += SEGMENT_BYTES;
	server_says(&ends, "a part of the answer");
	expect_refusal_after_silence(ends);
}

Test(http_early, answers_to_a_pipeline_are_read_in_order)
{
	load_http_rules("services: {s: {match: tcp/80, direction: out, protocol: http, "
			"limits: {l: {rate: 1 request/h, burst: 5}}}}");

	struct http_ends ends = http_ends_of(stranger(FAMILY_V4, 1), PORT);
	int64_t second = (int64_t)strlen(OK_ANSWER);

	ends.direction = DIRECTION_OUT;
	ends = http_shake_hands(ends);
	client_says(&ends, GET("/a") GET("/a"));
	expect_number(server_segment(&ends, second, "H", 1, TCP_BIT_ACK).passed_bytes, 0);
	// The first has come by another interface.
	ends.server_next += (uint32_t)second;
	client_acknowledges(&ends);
	expect_number(server_says(&ends, OK_ANSWER).status, ADMITTED);

	client_says(&ends, GET("/a") GET("/a") GET("/a"));
	expect_number(server_segment(&ends, second, "H", 1, TCP_BIT_ACK).passed_bytes, 0);
	expect_number(client_says(&ends, GET("/a")).status, DROPPED);
	server_says(&ends, OK_ANSWER OK_ANSWER);
	clock_advance(3 * NS_PER_SECOND);
	cr_expect(!client_acknowledges(&ends).is_answered);
	server_says(&ends, OK_ANSWER);
	clock_advance(3 * NS_PER_SECOND);
	expect_number(client_acknowledges(&ends).status, STATUS_TOO_MANY);
}
