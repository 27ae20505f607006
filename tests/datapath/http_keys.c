// What limits on requests count by, and how.
#include "http_ends.h"

#define HOURLY "rate: 1 request/h"
#define SERVICE(name, port, keys) "  " name ": {match: tcp/" #port ", protocol: http, " keys "}\n"
#define LIMITED(name, port, limit) SERVICE(name, port, "limits: {l: {" limit "}}")

static struct prefix newcomer(void)
{
	static uint32_t count;

	count++;
	return stranger(count % FAMILY_COUNT, count);
}

Test(http_keys, are_the_same_in_every_spelling_and_the_address_where_missing)
{
	enum { PATH = 1, HOST, PARAM, QUERY, HEADER, COOKIE, PAIR, WITH_SOURCE };
	enum kind { NEW, SAME, MISSING };
	static const struct {
		unsigned port;
		enum kind kind;
		const char *request;
	} cases[] = {
		{ PATH, NEW, GET("/a/b") },
		{ PATH, SAME, GET("//a/x/../%62/?q") },
		{ PATH, NEW, GET("/b/a") },
		{ PATH, NEW, GET("/ab") },
		{ PATH, NEW, GET("/") },
		{ PATH, SAME, GET("http://h") },
		{ HOST, NEW, GET_WITH("Host: a.example") },
		{ HOST, SAME, GET_WITH("HOST:A.Example.:80") },
		{ HOST, SAME, GET("http://a.example/") },
		{ HOST, NEW, GET_WITH("Host: b.example") },
		{ HOST, MISSING, GET("/") },
		{ PARAM, NEW, GET("/item/7") },
		{ PARAM, SAME, GET("/item/%37/") },
		{ PARAM, SAME, GET("/shop/8/item/7") },
		{ PARAM, NEW, GET("/item/8") },
		{ QUERY, NEW, GET("/?user=a+b") },
		{ QUERY, SAME, GET("/x?a=b=c&&flag&%75ser=a%20b&z=1#user=c") },
		{ QUERY, SAME, GET("/?user=a+b&user=a+b") },
		{ QUERY, NEW, GET("/?user=a%2Bb") },
		{ QUERY, NEW, GET("/?user=a=b") },
		{ QUERY, MISSING, GET("/?user=c&user=d") },
		{ QUERY, MISSING, GET("/?user=&users=e&a=user=f") },
		{ HEADER, NEW, GET_WITH("X-User: ann") },
		{ HEADER, SAME, GET_WITH("Accept: */*\r\nx-USER:\t ann \r\nAccept: */*") },
		{ HEADER, SAME, GET_WITH("X-User: ann\nX-User: ann") },
		{ HEADER, NEW, GET_WITH("X-User: Ann") },
		{ HEADER, MISSING, GET_WITH("X-User: bob\r\nX-User: eve") },
		{ HEADER, MISSING, GET_WITH("X-User: \r\nX-Users: bob") },
		{ HEADER, MISSING,
		  "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX-User: bob\r\n\r\n" },
		{ COOKIE, NEW, GET_WITH("Cookie: id=a=") },
		{ COOKIE, SAME, GET_WITH("cookie: x=1; flag;id=\"%61=\" ; y=2") },
		{ COOKIE, SAME, GET_WITH("Cookie: x=1\r\nCookie: id=a=") },
		{ COOKIE, NEW, GET_WITH("Cookie: id=a") },
		{ COOKIE, MISSING, GET_WITH("Cookie: id=b; id=c") },
		{ COOKIE, MISSING, GET_WITH("Cookie: ID=b; sid=b; x=id=b") },
		{ PAIR, NEW, GET_WITH("A: 1\r\nB: 2") },
		{ PAIR, SAME, GET_WITH("B: 2\r\nA: 1") },
		{ PAIR, NEW, GET_WITH("A: 2\r\nB: 1") },
		{ PAIR, MISSING, GET_WITH("A: 1") },
		{ WITH_SOURCE, NEW, GET("/a") },
		{ WITH_SOURCE, NEW, GET("/a") },
	};

	// clang-format off
	load_http_rules("services:\n"
		LIMITED("path", 1, "per: path, " HOURLY)
		LIMITED("host", 2, "per: host, " HOURLY)
		SERVICE("param", 3, "routes: {r: {path: ['/item/:id', '/shop/:shop/item/:id'], "
				    "limits: {l: {per: param id, " HOURLY "}}}}")
		LIMITED("query", 4, "per: query user, " HOURLY)
		LIMITED("header", 5, "per: header X-User, " HOURLY)
		LIMITED("cookie", 6, "per: cookie id, " HOURLY)
		LIMITED("pair", 7, "per: [header A, header B], " HOURLY)
		LIMITED("with-source", 8, "per: [source, path], " HOURLY));
	// clang-format on
	for_each_case(c, cases) {
		struct prefix source = newcomer();

		expect_number(http_status(source, c->port, "%s", c->request),
			      c->kind == SAME ? STATUS_TOO_MANY : ADMITTED, "For %s", c->request);
		expect_number(http_status(source, c->port, "%s", c->request), STATUS_TOO_MANY,
			      "Again for %s", c->request);
		if (c->kind != MISSING)
			continue;
		expect_number(http_status(source, c->port, GET("/")), STATUS_TOO_MANY, "After %s",
			      c->request);
		expect_number(http_status(newcomer(), c->port, "%s", c->request), ADMITTED,
			      "From another, for %s", c->request);
	}
}

static void expect_algorithms(void)
{
	enum { BUCKET = 1, FIXED, SLIDING, WARMING, QUEUED };
	const char *request = GET_WITH("K: 1");

	clock_advance_to_next(NS_PER_MINUTE);
	clock_advance(50 * NS_PER_SECOND);
	for (unsigned port = BUCKET; port <= SLIDING; port++) {
		expect_number(http_drain(newcomer(), port, request), 6, "On port %u.", port);
		expect_number(http_drain(newcomer(), port, GET_WITH("K: 2")), 6);
	}
	clock_advance(20 * NS_PER_SECOND);
	expect_number(http_drain(newcomer(), BUCKET, request), 2);
	expect_number(http_drain(newcomer(), FIXED, request), 6);
	expect_number(http_drain(newcomer(), SLIDING, request), 0);
	clock_advance(50 * NS_PER_SECOND);
	expect_number(http_drain(newcomer(), SLIDING, request), 6);

	unsigned admitted = http_drain(newcomer(), WARMING, request);

	expect_between(admitted, 9, 11, "While cold.");
	for (unsigned second = 0; second < 15; second++) {
		clock_advance(NS_PER_SECOND);
		admitted = http_drain(newcomer(), WARMING, request);
	}
	expect_between(admitted, 29, 31, "When warm.");
	expect_between(http_drain(newcomer(), WARMING, GET_WITH("K: 2")), 9, 11);

	for (unsigned place = 0; place < 4; place++) {
		struct http_ends ends = http_connect(newcomer(), QUEUED);
		struct fate fate = client_says(&ends, request);

		expect_number(fate.wait_ns, place < 3 ? 100 * NS_PER_MS * place : 0);
		expect_number(fate.status, place < 3 ? ADMITTED : STATUS_TOO_MANY);
	}
}

static void expect_exceptions(void)
{
	enum { BY_HEADER = 6, BY_PATH };

	expect_number(http_drain(newcomer(), BY_HEADER, GET_WITH("K: gold")), 5);
	expect_number(http_drain(newcomer(), BY_HEADER, GET_WITH("K: Gold")), 1);
	expect_number(http_drain(newcomer(), BY_HEADER, GET_WITH("K: two words")), 3);
	expect_number(http_drain(newcomer(), BY_HEADER, GET_WITH("K: gold\r\nK: tin")), 1);
	expect_number(http_drain(newcomer(), BY_PATH, GET("//a/%62/")), 4);
	expect_number(http_drain(newcomer(), BY_PATH, GET("/a")), 1);
}

static void expect_bans(void)
{
	enum { BANNING = 8 };
	struct prefix offender = newcomer();
	struct http_ends kept_alive = http_connect(offender, BANNING);

	expect_number(http_drain(offender, BANNING, GET("/")), 1);
	for (int i = 0; i < 2; i++)
		expect_number(http_status(offender, BANNING, GET("/")), STATUS_TOO_MANY);
	clock_advance(10 * NS_PER_SECOND);
	cr_expect(http_exchange(&kept_alive, GET("/")) != ADMITTED);
	expect_number(requests_refused("banning", "ban"), 1);
	expect_number(http_status(newcomer(), BANNING, GET("/")), ADMITTED);
	clock_advance(NS_PER_MINUTE);
	expect_number(http_status(offender, BANNING, GET("/")), ADMITTED);
}

static void expect_dry_runs(void)
{
	static const char *const services[] = { "dry-limit", "dry-service" };

	for (unsigned i = 0; i < ARRAY_LENGTH(services); i++) {
		struct http_ends ends = http_connect(newcomer(), 9 + i);

		expect_number(client_says(&ends, GET("/") GET("/") GET("/")).status, ADMITTED);
		expect_number(requests_admitted(services[i]), 3);
		expect_number(counted_packets(request_counter(services[i], KIND_WOULD_REFUSE, "l")),
			      2);
	}
	expect_number(http_status(newcomer(), 10, "no request\r\n"), ADMITTED);
}

// What one of them refuses takes nothing from the other.
static void expect_service_and_route_limits(void)
{
	enum { BOTH = 11 };

	expect_number(http_drain(newcomer(), BOTH, GET("/r")), 1);
	expect_number(http_drain(newcomer(), BOTH, GET("/r")), 0);
	expect_number(http_drain(newcomer(), BOTH, GET("/")), 2);
}

static void expect_requests_in_flight(void)
{
	enum { IN_FLIGHT = 12 };
	struct http_ends ends = http_connect(newcomer(), IN_FLIGHT);

	expect_number(client_says(&ends, GET("/a") GET("/a")).status, ADMITTED);
	expect_number(http_status(newcomer(), IN_FLIGHT, GET("/a")), STATUS_UNAVAILABLE);
	expect_number(http_status(newcomer(), IN_FLIGHT, GET("/b")), ADMITTED);
	server_says(&ends, OK_ANSWER);
	expect_number(http_status(newcomer(), IN_FLIGHT, GET("/a")), ADMITTED);
}

Test(http_keys, work_with_every_kind_of_limit)
{
	// clang-format off
	load_http_rules("services:\n"
		LIMITED("bucket", 1, "per: header K, rate: 6 requests/min")
		LIMITED("fixed", 2, "per: header K, rate: 6 requests/min, algorithm: fixed-window")
		LIMITED("sliding", 3,
			"per: header K, rate: 6 requests/min, algorithm: sliding-window")
		LIMITED("warming", 4, "per: header K, rate: 30 requests/s, warm-up: 10s")
		LIMITED("queued", 5, "per: header K, rate: 10 requests/s, queue: 250ms")
		LIMITED("by-header", 6, "per: header K, " HOURLY ", "
			"except: {gold: 5 requests/h, two words: 3 requests/h}")
		LIMITED("by-path", 7, "per: path, " HOURLY ", except: {/a/b: 4 requests/h}")
		LIMITED("banning", 8, "per: source, rate: 1 request/s, ban: {after: 3, for: 1m}")
		LIMITED("dry-limit", 9, "per: path, dry-run: true, " HOURLY)
		SERVICE("dry-service", 10, "dry-run: true, limits: {l: {" HOURLY "}}")
		LIMITED("in-flight", 12, "per: path, concurrent: 2 requests")
		SERVICE("both", 11, "limits: {all: {rate: 3 requests/h}}, "
				    "routes: {r: {path: /r, limits: {own: {" HOURLY "}}}}"));
	// clang-format on
	expect_algorithms();
	expect_exceptions();
	expect_bans();
	expect_dry_runs();
	expect_service_and_route_limits();
	expect_requests_in_flight();
}

Test(http_keys, outlast_a_reload_even_in_the_middle_of_a_head)
{
	// clang-format off
	load_http_rules("services:\n"
		SERVICE("s", 1, "routes: {r: {path: /r, limits: "
				"{l: {per: header K, rate: 4 requests/h}}}}"));

	struct http_ends in_head = http_connect(newcomer(), 1);
	struct http_ends in_body = http_connect(newcomer(), 1);

	expect_number(http_drain(newcomer(), 1, "GET /r HTTP/1.1\r\nK: spent\r\n\r\n"), 4);
	for (int i = 0; i < 2; i++)
		http_status(newcomer(), 1, "GET /r HTTP/1.1\r\nK: half\r\n\r\n");
	client_says(&in_head, "GET /r HTTP/1.1\r\nK: spent\r\nAccept: te");
	client_says(&in_body, "PUT / HTTP/1.1\r\nContent-Length: 6\r\n\r\n{{{");

	reload_http_rules("services:\n"
		LIMITED("earlier", 2, "per: path, " HOURLY)
		SERVICE("s", 1, "routes: {"
			"q: {path: /q, limits: {l: {per: path, " HOURLY "}}}, "
			"r: {path: /r, limits: {l: {per: header K, rate: 8 requests/h}}}}"));
	// clang-format on
	expect_number(http_drain(newcomer(), 1, "GET /r HTTP/1.1\r\nK: half\r\n\r\n"), 4);

	uint64_t admitted = requests_admitted("s.r");

	expect_number(client_says(&in_head, "xt\r\n\r\n").status, STATUS_TOO_MANY);
	expect_number(requests_admitted("s.r"), admitted);
	expect_number(client_says(&in_body, "}}}" GET("/q")).status, ADMITTED);
	expect_number(requests_admitted("s.q"), 1);
}

static unsigned admitted_of_keys(struct prefix source, unsigned port, unsigned first,
				 unsigned count)
{
	struct http_ends ends = http_connect(source, port);
	unsigned admitted = 0;

	for (unsigned key = first; key < first + count; key++) {
		AUTO_FREE char *request = format_text(GET_WITH("K: %u"), key);

		if (http_exchange(&ends, request) == ADMITTED)
			admitted++;
		else
			ends = http_connect(source, port);
	}
	return admitted;
}

Test(http_keys, keep_their_levels_in_a_crowded_table_when_the_rate_changes)
{
	enum { KEYS = 1500 };

	load_http_rules("capacity: 4096\nservices:\n" LIMITED("s", 1, "per: header K, " HOURLY));
	expect_number(admitted_of_keys(newcomer(), 1, 0, KEYS), KEYS);
	reload_http_rules(
		"capacity: 4096\nservices:\n" LIMITED("s", 1, "per: header K, rate: 2 requests/h"));
	expect_number(admitted_of_keys(newcomer(), 1, 0, KEYS), 0);
}

Test(http_keys, random_ones_flush_no_debt)
{
	enum { SLOTS = 4096, DEBTORS = SLOTS / 3, FLOOD = 4 * SLOTS, LATE = 20 };
	struct prefix office = newcomer(), flooder = newcomer();
	struct frame packet = udp_frame(flow_to(newcomer(), 9));

	// clang-format off
	load_http_rules("capacity: 4096\nservices:\n"
		LIMITED("s", 1, "per: header K, " HOURLY)
		LIMITED("t", 2, "per: header K, rate: 1 request/d, algorithm: fixed-window")
		"  u: {match: udp/9, limits: {l: {per: source, rate: 1 packet/h}}}\n");
	// clang-format on
	expect_number(drain(packet), 1);
	expect_number(admitted_of_keys(office, 1, 0, DEBTORS), DEBTORS, "Behind one address.");
	clock_advance(NS_PER_MINUTE);
	expect_between(admitted_of_keys(flooder, 1, SLOTS, FLOOD), SLOTS - DEBTORS - 10,
		       SLOTS - DEBTORS);
	expect_between(admitted_of_keys(flooder, 2, SLOTS, SLOTS), 1, 10);
	expect_between(admitted_of_keys(newcomer(), 1, 0, DEBTORS), 0, 1);
	expect_between(count_at_path(status(), "table.evictions"), FLOOD, 2 * FLOOD);
	cr_expect(!passes(packet));

	// Others are still served, and still limited.
	for (unsigned key = DEBTORS; key < DEBTORS + LATE; key++) {
		struct prefix source = newcomer();

		expect_number(admitted_of_keys(source, 1, key, 1), 1);
		expect_number(admitted_of_keys(source, 1, key, 1), 0);
	}
	clock_advance(NS_PER_HOUR);
	expect_number(admitted_of_keys(office, 1, 0, DEBTORS), DEBTORS, "Once debts have lapsed.");
}
