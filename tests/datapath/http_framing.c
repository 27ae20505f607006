// Where requests and answers begin and end, however they are cut into segments.
#include <sys/param.h>

#include "../support/random.h"
#include "../support/text_builder.h"
#include "framing_rules.h"

// Each piece would be refused if it were read as a head.
static size_t write_body(struct text *text, unsigned pieces)
{
	// NOLINTNEXTLINE(bugprone-suspicious-missing-comma): SHUT is made of several
	static const char *const decoys[] = { SHUT, "0\r\n\r\n", "\r", "\n", "{\x01\xff}" };
	size_t start = text->bytes;

	text_add(text, "%s", "");
	while (pieces--)
		text_add(text, "%s", RANDOM_ITEM(decoys));
	return text->bytes - start;
}

static void write_chunks(struct text *text)
{
	for (unsigned chunks = random_between(0, 3); chunks; chunks--) {
		AUTO_TEXT chunk = { 0 };
		size_t bytes = write_body(&chunk, random_between(1, 40));

		text_add(text, "%0*zX%s\r\n%s\r\n", (int)random_below(6), bytes,
			 random_one_in(3) ? " ;a=\"b\"" : "", chunk.data);
	}
	text_add(text, "0\r\n%s\r\n", random_one_in(2) ? "Content-Length: 9\r\n" : "");
}

static void write_request(struct text *text, const char *path)
{
	const char *end = random_one_in(4) ? "\n" : "\r\n";
	AUTO_TEXT body = { 0 };

	text_add(text, "%sPOST %s?q=%%41 HTTP/1.1%s", random_one_in(5) ? end : "", path, end);
	for (unsigned lines = random_between(0, 4); lines; lines--)
		text_add(text, "%s: %0*d%s", random_one_in(2) ? "Content-Type" : "Cookie",
			 (int)random_below(random_one_in(10) ? 3000 : 40), 0, end);
	if (random_one_in(3)) {
		text_add(text, "transfer-encoding:Chunked %s%s", end, end);
		write_chunks(text);
	} else if (random_one_in(2)) {
		size_t bytes = write_body(&body, random_between(0, 200));

		text_add(text, "Content-Length: %zu%s%s%s", bytes, end, end, body.data);
	} else {
		text_add(text, "%s", end);
	}
}

// As TCP would, with loss after weir, reordering and needless resends. The server acknowledges
// what it has in order. Segments keep their bounds, unless weir cuts one.
static void deliver_at_random(struct http_ends *ends, const struct text *text)
{
	enum { WINDOW_SEGMENTS = 12, MAX_SENDS_PER_SEGMENT = 1000 };
	static const unsigned longest[] = { 3, 40, SEGMENT_BYTES, 2900 };
	AUTO_FREE size_t *bounds = allocate_zeroed(text->bytes + 1, sizeof(*bounds));
	AUTO_FREE bool *has_arrived = allocate_zeroed(text->bytes + 1, sizeof(*has_arrived));
	unsigned most_bytes = RANDOM_ITEM(longest);
	size_t count = 0, acknowledged = 0;

	for (; bounds[count] < text->bytes; count++) {
		size_t end = bounds[count] + random_between(1, most_bytes);

		bounds[count + 1] = MIN(end, text->bytes);
	}
	for (size_t sends = 0; acknowledged < count; sends++) {
		size_t i = acknowledged + (random_one_in(2) ? 0 : random_below(WINDOW_SEGMENTS));

		i -= i && random_one_in(8);
		if (sends > MAX_SENDS_PER_SEGMENT * count)
			cr_assert_fail("stuck at byte %zu of %s", bounds[acknowledged], text->data);
		if (i >= count)
			continue;

		struct fate fate = client_segment(
			ends, (int64_t)bounds[i] - (int64_t)bounds[acknowledged],
			text->data + bounds[i], bounds[i + 1] - bounds[i], TCP_BIT_ACK);

		if (fate.is_answered)
			cr_assert_fail("answered %u at byte %zu of %s", fate.status, bounds[i],
				       text->data);
		has_arrived[i] |= fate.status == ADMITTED && !random_one_in(5);
		for (; has_arrived[acknowledged]; acknowledged++)
			ends->client_next +=
				(uint32_t)(bounds[acknowledged + 1] - bounds[acknowledged]);
		if (random_one_in(2))
			server_acknowledges(ends);
	}
}

Test(http_framing, any_split_of_a_pipeline_gives_the_same_counts)
{
	enum { PIPELINES = 120 };
	uint64_t sent_a = 0, sent_b = 0;

	load_framing_rules();
	for (unsigned number = 0; number < PIPELINES; number++) {
		struct http_ends ends =
			http_ends_of(number % 4 ? newcomer() : client(FAMILY_V4, 9, 1), PORT);
		unsigned requests = random_between(1, 8);
		AUTO_TEXT text = { 0 };

		for (unsigned i = 0; i < requests; i++) {
			bool is_a = random_one_in(2);

			write_request(&text, is_a ? "/a" : "/b");
			++*(is_a ? &sent_a : &sent_b);
		}
		if (random_one_in(2))
			ends.client_next = -(uint32_t)random_below(text.bytes);
		ends = http_shake_hands(ends);
		deliver_at_random(&ends, &text);
		cr_assert(requests_admitted("s.a") == sent_a && requests_admitted("s.b") == sent_b,
			  "For %s", text.data);
		while (requests--)
			server_says(&ends, OK_ANSWER);
		expect_number(client_says(&ends, SHUT).status, STATUS_TOO_MANY, "After %s",
			      text.data);
	}
	expect_number(requests_admitted("s"), 0);
}

static void expect_malformed_heads(void)
{
	static const char *const cases[] = {
		"\x16\x03\x01",
		" GET / HTTP/1.1\r\n\r\n",
		"GET /\r\n",
		"GET\t/ HTTP/1.1\r\n\r\n",
		"GET /a b HTTP/1.1\r\n\r\n",
		"GET a HTTP/1.1\r\n\r\n",
		"GET / HTTP/2.0\r\n\r\n",
		"GET / HTTP/1.10\r\n\r\n",
		"GET / HTTP/1.1\rA: b\r\n\r\n",
		GET("http://user@host/"),
		GET("http:/a"),
		POST("A: b\rContent-Length: 1"),
		POST("A: b\r\n folded"),
		POST("Content-Length : 1"),
		POST("Content-Length: +1"),
		POST("Content-Length: 1 1"),
		POST("Content-Length: 0x1"),
		POST("Content-Length:"),
		POST("Content-Length: 18446744073709551617"),
		POST("Content-Length: 1\r\nContent-Length: 2"),
		POST("Content-Length: 1\r\nTransfer-Encoding: chunked"),
		POST("Transfer-Encoding: chunked\r\nContent-Length: 1"),
		POST("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked"),
		POST("Transfer-Encoding: chunked, identity"),
		POST("Transfer-Encoding: chun ked"),
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
		CHUNKED "x\r\n",
		CHUNKED "1\na\r\n",
		CHUNKED "1;\na\r\n",
		CHUNKED "1\r\nab\r\n",
		CHUNKED "10000000000000001\r\n",
		// Servers take these for requests, and read on.
		"PRI /aaaaaaaaaaaaaaa HTTP/1.1\r\n\r\n" SHUT,
		"PROXY /shut HTTP/1.1\r\n\r\n",
		"PROXY TCP4 HTTP/1.1\r\n\r\n",
		"PROXY UNKNOWN\r\nPROXY UNKNOWN\r\n\r\n",
	};

	for_each_case(c, cases) {
		for (size_t bytes = 1; bytes <= SEGMENT_BYTES; bytes *= SEGMENT_BYTES) {
			struct http_ends ends = http_connect(newcomer(), PORT);
			uint64_t before = requests_refused("s", "malformed");
			struct fate fate = client_sends(&ends, *c, strlen(*c), bytes);

			expect_number(fate.status, STATUS_MALFORMED, "For %s", *c);
			expect_number(requests_refused("s", "malformed") - before, 1, "For %s", *c);
		}
	}
}

static void expect_size_limit(void)
{
	expect_number(
		http_status(newcomer(), PORT, GET_WITH("Cookie: %0*d"), MAX_HEAD_BYTES - 30, 0),
		ADMITTED);
	expect_number(http_status(newcomer(), PORT, GET_WITH("Cookie: %0*d"),
				  MAX_HEAD_BYTES + 2 * SEGMENT_BYTES, 0),
		      STATUS_OVERSIZED);
	expect_number(requests_refused("s", "oversized"), 1);
}

// Only a few segments of it are sent, far apart.
static void pass_long_body(struct http_ends *ends, bool is_clients, uint64_t bytes)
{
	enum { STRIDE_BYTES = 50 << 20 };

	while (bytes) {
		uint32_t unseen = (uint32_t)MIN(bytes - strlen(SHUT), STRIDE_BYTES);

		*(is_clients ? &ends->client_next : &ends->server_next) += unseen;
		cr_assert((is_clients ? client_says : server_says)(ends, SHUT).status == ADMITTED);
		client_acknowledges(ends);
		bytes -= unseen + strlen(SHUT);
	}
}

static void expect_long_bodies(void)
{
	struct http_ends ends = http_connect(newcomer(), SINGLE_PORT);

	client_says(&ends, POST("Content-Length: 9000000000"));
	pass_long_body(&ends, true, 9000000000);
	server_says(&ends, "HTTP/1.1 200 OK\r\nContent-Length: 5000000000\r\n\r\n");
	pass_long_body(&ends, false, 5000000000);
	client_says(&ends, CHUNKED "140000000\r\n");
	pass_long_body(&ends, true, 0x140000000);
	expect_number(client_says(&ends, "\r\n0\r\n\r\n").status, ADMITTED);
	expect_number(requests_admitted("single"), 2);
	expect_number(http_status(ends.flow.source, SINGLE_PORT, GET("/")), STATUS_UNAVAILABLE);
}

static void expect_tunnels(void)
{
	static const struct {
		const char *request;
		const char *answer;
		unsigned status; // of what follows
	} cases[] = {
		{ GET_WITH("Upgrade: websocket"), "HTTP/1.1 101 Switching\r\n\r\n\x81\x01!",
		  ADMITTED },
		{ GET_WITH("Upgrade: websocket"), OK_ANSWER, STATUS_MALFORMED },
		{ "CONNECT a:443 HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n\x16\x03", ADMITTED },
		{ "CONNECT / HTTP/1.1\r\n\r\n", OK_ANSWER, STATUS_MALFORMED },
		{ "CONNECT a:443 HTTP/1.1\r\n\r\n", "HTTP/1.1 405 No\r\nContent-Length: 0\r\n\r\n",
		  STATUS_MALFORMED },
	};

	for_each_case(c, cases) {
		struct http_ends ends = http_connect(newcomer(), PORT);

		expect_number(client_says(&ends, c->request).status, ADMITTED);
		expect_number(server_says(&ends, c->answer).status, ADMITTED);
		expect_number(client_says(&ends, "\x81\x85mask" SHUT).status, c->status, "After %s",
			      c->answer);
		if (c->status != ADMITTED)
			continue;
		expect_number(server_says(&ends, OK_ANSWER).status, ADMITTED);
		expect_number(client_says(&ends, SHUT).status, ADMITTED);
	}
}

static void expect_http2(void)
{
	static const char opening[] = PREFACE "\0\0\0\4\0\0\0\0\0";
	static const char request[] = "\0\0\3\1\4\0\0\0\1abc"
				      "\0\0\x09\0\1\0\0\0\1\0\0\0\1\0\0\0\0\0";

	for (size_t bytes = 1; bytes <= SEGMENT_BYTES; bytes *= SEGMENT_BYTES) {
		struct http_ends ends = http_connect(newcomer(), PORT);

		clock_advance(24 * NS_PER_HOUR);
		if (bytes > 1) {
			client_says(&ends, GET_WITH("Upgrade: h2c"));
			server_says(&ends, "HTTP/1.1 101 Switching Protocols\r\n\r\n");
		}
		expect_number(client_sends(&ends, opening, sizeof(opening) - 1, bytes).status,
			      ADMITTED);
		expect_number(client_sends(&ends, request, sizeof(request) - 1, bytes).status,
			      ADMITTED);
		cr_expect(client_sends(&ends, request, sizeof(request) - 1, bytes).bits &
			  TCP_BIT_RST);
	}
}

Test(http_framing, of_requests_is_followed_or_refused)
{
	load_framing_rules();
	expect_malformed_heads();
	expect_size_limit();
	expect_long_bodies();
	expect_tunnels();
	expect_http2();
}

static bool has_room(const struct http_ends *ends)
{
	return http_status(ends->flow.source, SINGLE_PORT, GET("/")) == ADMITTED;
}

static void expect_places_freed_by_answers(void)
{
	static const struct {
		const char *request;
		const char *answer;
	} cases[] = {
		{ GET("/"), OK_ANSWER },
		{ GET("/"), "HTTP/1.0 500\ncontent-length:1\n\n\n" },
		{ GET("/"), "HTTP/1.1 204 No Content\r\n\r\n" },
		{ GET("/"), "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n" },
		{ GET("/"),
		  "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: a\r\n\r\n" OK_ANSWER },
		{ GET("/"), "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
			    "5;a\r\n0\r\n\r\n\r\n0\r\nA: b\r\n\r\n" },
		{ "HEAD / HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n" },
		{ "HEAD / HTTP/1.1\r\n\r\n",
		  "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" },
		{ POST("Content-Length: 99"), "HTTP/1.1 413 Large\r\nContent-Length: 0\r\n\r\n" },
		{ GET("/"), "HTTP/1.1 101 Switching Protocols\r\n\r\n" },
	};

	for_each_case(c, cases) {
		struct http_ends ends = http_connect(newcomer(), SINGLE_PORT);

		client_says(&ends, c->request);
		for (const char *byte = c->answer; *byte; byte++) {
			cr_assert(!has_room(&ends), "At byte %td of %s", byte - c->answer,
				  c->answer);
			server_says(&ends, (char[]){ *byte, '\0' });
		}
		cr_expect(has_room(&ends), "After %s", c->answer);

		ends = http_connect(newcomer(), SINGLE_PORT);
		client_says(&ends, c->request);
		server_says(&ends, c->answer);
		cr_expect(has_room(&ends), "After all of %s", c->answer);
	}
}

static void expect_places_freed_by_other_ends(void)
{
	enum end { SERVER_FIN, SERVER_RESET, CLIENT_RESET, BAD_BODY, BAD_ANSWER, REUSE, END_COUNT };

	for (enum end end = 0; end < END_COUNT; end++) {
		struct http_ends ends = http_connect(newcomer(), SINGLE_PORT);

		client_says(&ends, CHUNKED);
		if (end == SERVER_FIN)
			server_says(&ends, "HTTP/1.1 200 OK\r\n\r\nuntil the end " OK_ANSWER);
		client_segment(&ends, 1000, NULL, 0, TCP_BIT_RST);
		cr_expect(!has_room(&ends), "Before end %d.", end);
		if (end == SERVER_FIN || end == SERVER_RESET)
			server_segment(&ends, 0, NULL, 0,
				       TCP_BIT_ACK |
					       (end == SERVER_FIN ? TCP_BIT_FIN : TCP_BIT_RST));
		if (end == CLIENT_RESET)
			client_segment(&ends, 0, NULL, 0, TCP_BIT_RST);
		if (end == BAD_BODY)
			client_says(&ends, "no size\r\n");
		if (end == BAD_ANSWER)
			server_says(&ends, "SSH-2.0\r\n");
		if (end == REUSE) {
			ends.client_next += 100000;
			ends = http_shake_hands(ends);
		}
		cr_expect(has_room(&ends), "After end %d.", end);
	}
}

// Returns how many more requests that client may have in flight, and gives their places back.
static unsigned free_places(struct prefix source)
{
	struct http_ends ends = http_connect(source, HUNDRED_PORT);
	unsigned places = 0;

	while (places < 1000 && client_says(&ends, GET("/")).status == ADMITTED)
		places++;
	server_segment(&ends, 0, NULL, 0, TCP_BIT_ACK | TCP_BIT_RST);
	return places;
}

static void expect_places_held_by_deep_pipelines(void)
{
	enum { DEPTH = 90 };
	struct prefix source = newcomer();
	struct http_ends ends = http_connect(source, HUNDRED_PORT);

	for (int i = 0; i < DEPTH; i++)
		expect_number(client_says(&ends, GET("/")).status, ADMITTED);
	for (int i = 0; i < 3 * DEPTH; i++)
		expect_number(http_exchange(&ends, GET("/")), ADMITTED);
	for (unsigned held = DEPTH; held; held--) {
		expect_number(free_places(source), 100 - held);
		server_says(&ends, OK_ANSWER);
	}
	expect_number(free_places(source), 100);

	// Its only place is thousands of requests behind the oldest when it ends.
	ends = http_connect(source, PORT);
	for (int i = 0; i < 3000; i++)
		client_says(&ends, GET("/b"));
	expect_number(client_says(&ends, GET("/one")).status, ADMITTED);
	expect_number(http_status(source, PORT, GET("/one")), STATUS_UNAVAILABLE);
	server_segment(&ends, 0, NULL, 0, TCP_BIT_ACK | TCP_BIT_RST);
	expect_number(http_status(source, PORT, GET("/one")), ADMITTED);
}

Test(http_framing, a_place_is_held_until_its_request_ends_in_any_way)
{
	load_framing_rules();
	expect_places_freed_by_answers();
	expect_places_freed_by_other_ends();
	expect_places_held_by_deep_pipelines();
}

// With each length of what is kept and of what is cut, since odd ones shift a checksum's words.
static void expect_trimming(struct http_ends ends, unsigned padding)
{
	AUTO_FREE char *admitted = format_text(GET("/a?%0*d"), (int)padding + 1, 0);
	AUTO_FREE char *both =
		format_text("%s" GET("/shut?%0*d"), admitted, (int)random_below(2000), 0);
	struct fate fate = client_segment(&ends, 0, both, strlen(both), TCP_BIT_ACK | TCP_BIT_FIN);

	expect_number(fate.passed_bytes, strlen(admitted));
	expect_number(fate.bits, TCP_BIT_ACK);
	fate = client_segment(&ends, 0, both, strlen(both), TCP_BIT_ACK);
	expect_number(fate.passed_bytes, strlen(admitted), "When it is sent again.");
	ends.client_next += (uint32_t)fate.passed_bytes;

	// The refusal waits for the earlier answer to be whole, and acknowledged.
	server_says(&ends, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no");
	cr_expect(!client_acknowledges(&ends).is_answered);
	expect_number(client_says(&ends, both + strlen(admitted)).status, DROPPED);
	server_segment(&ends, 0, "k", 1, TCP_BIT_ACK);
	cr_expect(!client_acknowledges(&ends).is_answered);
	ends.server_next++;
	fate = client_acknowledges(&ends);
	expect_number(fate.status, STATUS_TOO_MANY);
	expect_number(fate.sequence, ends.server_next);
	expect_number(fate.bits, TCP_BIT_ACK | TCP_BIT_PSH | TCP_BIT_FIN);
}

static void expect_lost_refusals_repeated(void)
{
	static const char upload[] = "PUT /shut HTTP/1.1\r\nContent-Length: 9999\r\n\r\n";
	struct http_ends ends = http_connect(newcomer(), PORT);
	struct fate first = client_says(&ends, upload);
	uint64_t refused = requests_refused("s.shut", "l");

	expect_text_has(first.answer, "\r\nRetry-After: 86400\r\n");
	expect_number(first.acknowledgement, (uint32_t)(ends.client_next + strlen(upload)));
	expect_text(client_says(&ends, upload).answer, first.answer);
	expect_number(requests_refused("s.shut", "l"), refused);
	cr_expect(server_acknowledges(&ends).bits & TCP_BIT_RST);

	ends.server_next += (uint32_t)strlen(first.answer) + 1;

	struct fate rest = client_segment(&ends, 100, "body", 4, TCP_BIT_ACK);

	cr_expect(rest.is_answered && rest.bits == TCP_BIT_ACK && !rest.answer[0]);
	expect_number(rest.acknowledgement, ends.client_next + 104);

	ends = http_connect(newcomer(), PORT);
	first = client_says(&ends, "HEAD /shut HTTP/1.1\r\n\r\n");
	expect_text(strstr(first.answer, "\r\n\r\n"), "\r\n\r\n");
}

static void expect_no_swapping(void)
{
	struct http_ends ends = http_connect(newcomer(), PORT);
	const char *decoy = GET("/a?bc");

	// The server never acknowledges the first, as if its checksum were bad.
	expect_number(client_segment(&ends, 0, decoy, strlen(decoy), TCP_BIT_ACK).status, ADMITTED);
	expect_number(client_segment(&ends, 0, SHUT, strlen(SHUT), TCP_BIT_ACK).passed_bytes, 0);
	expect_number(client_segment(&ends, 5, "shut", 4, TCP_BIT_ACK).passed_bytes, 0);
	expect_number(client_segment(&ends, 100, SHUT, strlen(SHUT), TCP_BIT_ACK).passed_bytes, 0);
	expect_number(client_says(&ends, decoy).status, ADMITTED);

	server_says(&ends, "HTTP/1.1 101 Switching Protocols\r\n\r\n");
	expect_number(client_segment(&ends, 0, "\x81\x80", 2, TCP_BIT_ACK).status, ADMITTED);
	expect_number(client_says(&ends, PREFACE).passed_bytes, 0);
	expect_number(client_says(&ends, "\x81\x80mask").status, ADMITTED);
}

static void expect_forgeries_free(void)
{
	struct http_ends ends = http_connect(newcomer(), PORT), forged = ends;
	struct http_ends unopened = http_ends_of(newcomer(), PORT);
	uint64_t before = requests_admitted("s.b");
	const char *request = GET("/b");

	forged.server_next += 1 << 30;
	expect_number(client_says(&forged, request).passed_bytes, 0);
	expect_between(
		client_segment(&unopened, 0, request, strlen(request), TCP_BIT_ACK).passed_bytes, 0,
		1);
	expect_number(
		client_segment(&unopened, -1, request, strlen(request), TCP_BIT_SYN).passed_bytes,
		0);
	expect_number(requests_admitted("s.b"), before);
	expect_number(http_exchange(&ends, request), ADMITTED);
}

static void expect_long_pipelines_counted(void)
{
	enum { REQUESTS = 200 };
	struct http_ends ends = http_connect(newcomer(), PORT);
	uint64_t before = requests_admitted("s.b");
	AUTO_TEXT text = { 0 };
	size_t sent = 0;

	for (int i = 0; i < REQUESTS; i++)
		text_add(&text, GET("/b"));
	for (int answered = 0; answered < REQUESTS; answered++) {
		sent += client_says(&ends, text.data + sent).passed_bytes;
		cr_assert(server_says(&ends, OK_ANSWER).status == ADMITTED);
	}
	expect_number(requests_admitted("s.b") - before, REQUESTS);
	expect_number(client_says(&ends, SHUT).status, STATUS_TOO_MANY);
}

Test(http_framing, a_refusal_cuts_off_its_own_request_and_nothing_else)
{
	load_framing_rules();
	for (unsigned padding = 0; padding < 40; padding++) {
		expect_trimming(http_connect(stranger(padding / 2 % FAMILY_COUNT, padding), PORT),
				padding);
		expect_trimming(connect_outbound(), padding);
	}
	expect_lost_refusals_repeated();
	expect_no_swapping();
	expect_forgeries_free();
	expect_long_pipelines_counted();
}

// The server acknowledges nothing meanwhile, as when its program holds the socket.
static void expect_fast_chunks_pass(void)
{
	static const char chunk[] = "1\r\na\r\n";
	struct http_ends ends = http_connect(newcomer(), PORT);

	expect_number(client_says(&ends, POST("Transfer-Encoding: gzip, chunked")).status,
		      ADMITTED);
	for (int copy = 0; copy < 2; copy++)
		for (int64_t i = 0; i < 100; i++)
			expect_number(client_segment(&ends, i * (int64_t)strlen(chunk), chunk,
						     strlen(chunk), TCP_BIT_ACK)
					      .status,
				      ADMITTED);
}

static void expect_unasked_errors_end_it(void)
{
	static const char error[] = "HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n";
	struct http_ends ends = http_connect(newcomer(), PORT);

	expect_number(http_exchange(&ends, GET("/a")), ADMITTED);
	expect_number(server_says(&ends, error).status, ADMITTED);
	cr_expect(server_says(&ends, error).bits & TCP_BIT_RST);
}

static void expect_nothing_before_the_start(void)
{
	struct http_ends ends = http_connect(newcomer(), PORT);

	expect_number(client_segment(&ends, -100000, SHUT, strlen(SHUT), TCP_BIT_ACK).status,
		      DROPPED);
}

Test(http_framing, holds_with_a_server_that_lags_or_reads_otherwise)
{
	load_framing_rules();
	expect_fast_chunks_pass();
	expect_unasked_errors_end_it();
	expect_nothing_before_the_start();
}

// The hook for arrivals may be the first to be taken off, or be put back a moment later.
Test(http_framing, an_answer_to_a_request_that_went_round_weir_passes)
{
	load_http_rules("services: {web: {match: tcp/80, protocol: http, limits: "
			"{all: {rate: 100 requests/s}}}}");

	struct http_ends ends = http_connect(client(FAMILY_V4, 1, 1), 80);

	expect_number(http_exchange(&ends, GET("/")), ADMITTED);
	for (int i = 0; i < 3; i++) {
		ends.client_next += strlen(GET("/"));
		expect_number(server_says(&ends, OK_ANSWER).status, ADMITTED);
	}
	expect_number(http_exchange(&ends, GET("/")), ADMITTED);
}
