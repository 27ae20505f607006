// Which route a request belongs to.
#include "../support/random.h"
#include "../support/text_builder.h"
#include "http_ends.h"

enum { PORT = 80 };

static void expect_route(const char *request, const char *route)
{
	size_t counter = request_counter(route, KIND_PASSED, NULL);

	for (size_t segment_bytes = 1; segment_bytes <= SEGMENT_BYTES;
	     segment_bytes *= SEGMENT_BYTES) {
		struct http_ends ends = http_connect(client(FAMILY_V4, 1, 1), PORT);
		uint64_t before = counted_packets(counter);

		client_sends(&ends, request, strlen(request), segment_bytes);
		expect_number(counted_packets(counter) - before, 1, "For %s in segments of %zu: %s",
			      route, segment_bytes, request);
	}
}

#define DEEP "/1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/16"

Test(http_routes, the_first_that_fits_takes_a_request_however_it_is_spelt)
{
	static const struct {
		const char *request;
		const char *route;
	} cases[] = {
		{ GET("/"), "s.root" },
		{ GET("/?a=/item/1"), "s.root" },
		{ GET("/other"), "s" },
		{ GET("/item/new"), "s.new" },
		{ GET("/item/7"), "s.item" },
		{ GET("/thing/7"), "s.item" },
		{ GET("/item"), "s" },
		{ GET("/item/7/more"), "s" },
		{ GET("/Item/7"), "s" },
		{ "HEAD /item/7 HTTP/1.1\r\n\r\n", "s.item" },
		{ "POST /item/7 HTTP/1.1\r\n\r\n", "s.change" },
		{ "put /item/7 HTTP/1.0\r\n\r\n", "s.change" },
		{ "DELETE /item/7 HTTP/1.1\r\n\r\n", "s" },
		{ GET("/files"), "s.files" },
		{ GET("/files/a/b/c"), "s.files" },
		{ GET("/files" DEEP DEEP), "s.files" },
		{ GET("/filesystem"), "s" },
		{ GET(DEEP), "s.deep" },
		{ GET(DEEP "/17"), "s" },
		{ GET(DEEP "/17/18/../.."), "s.deep" },
		{ GET("//item///new/"), "s.new" },
		{ GET("/./item/./new/."), "s.new" },
		{ GET("/../../item/7/../new"), "s.new" },
		{ GET("/files/%2e%2E/item/.%2e/item/new"), "s.new" },
		{ GET("/%69tem%2f%6E%65w"), "s.new" },
		{ GET("/item/new?x=/../.."), "s.new" },
		{ GET("/item/new#/../.."), "s.new" },
		{ GET("/item/new%3f"), "s.item" },
		{ GET("/item/%256eew"), "s.item" },
		{ GET("/item/new%"), "s.item" },
		{ GET("/item/new%6"), "s.item" },
		{ GET("/item/..."), "s.item" },
		{ GET("/caf%C3%A9"), "s.cafe" },
		{ GET("/caf\xc3\xa9"), "s.cafe" },
		{ "\r\n\nGET   /item/new   HTTP/1.1  \n\n", "s.new" },
		{ GET("http://other.example/item/new"), "s.new" },
		{ GET("HTTPS://other.example:8443/item/new?a"), "s.new" },
		{ GET("http://other.example"), "s.root" },
		{ GET("http://other.example?/item/new"), "s.root" },
		{ GET_WITH("Host: admin.example"), "s.admin" },
		{ GET_WITH("hOsT:\tADMIN.Example.:8080 "), "s.admin" },
		{ GET_WITH("Host: [2001:db8::1]:80"), "s.admin" },
		{ GET_WITH("Host: admin.example\r\nHost: admin.example"), "s.admin" },
		{ GET_WITH("Host: admin.example.org"), "s.root" },
		{ GET_WITH("Hostile: admin.example"), "s.root" },
		{ GET_WITH("Host:"), "s.root" },
		{ "GET http://Admin.example:80/ HTTP/1.1\r\nHost: other\r\n\r\n", "s.admin" },
		{ "GET http://other/ HTTP/1.1\r\nHost: admin.example\r\n\r\n", "s.root" },
		{ "OPTIONS * HTTP/1.1\r\n\r\n", "s.options" },
	};

	load_http_rules("services:\n"
			"  s:\n"
			"    match: tcp/80\n"
			"    protocol: http\n"
			"    routes:\n"
			"      admin: {host: [admin.example, '[2001:db8::1]']}\n"
			"      options: {method: OPTIONS}\n"
			"      root: {path: /}\n"
			"      new: {path: /item/new}\n"
			"      item: {method: GET, path: ['/item/:id', '/thing/:id']}\n"
			"      change: {method: [POST, PUT], path: '/item/:id'}\n"
			"      files: {path: '/files/*'}\n"
			"      cafe: {path: '/caf%c3%a9'}\n"
			"      deep: {path: " DEEP "}\n");
	for_each_case(c, cases)
		expect_route(c->request, c->route);
}

enum { ROUTES = 700, MAX_DEPTH = 5, WORDS = 7, METHODS = 3, HOSTS = 3, ANY = -1 };

static const char *const methods[] = { "GET", "POST", "PUT", "DELETE" };

// A request, or the pattern of a route.
struct shape {
	int method;
	int host;
	int segments[MAX_DEPTH + 1];
	unsigned depth;
	bool takes_rest;
};

static int random_or_any(unsigned count, unsigned odds_of_any)
{
	return random_one_in(odds_of_any) ? ANY : (int)random_below(count);
}

static struct shape random_pattern(void)
{
	struct shape pattern = { random_or_any(METHODS, 2), random_or_any(HOSTS, 2),
				 .depth = random_between(3, MAX_DEPTH),
				 .takes_rest = random_one_in(4) };

	for (unsigned i = 0; i < pattern.depth; i++)
		pattern.segments[i] = random_or_any(WORDS, 6);
	return pattern;
}

static bool part_fits(int of_pattern, int part)
{
	return of_pattern == ANY || of_pattern == part;
}

// Of two patterns, it tells whether the first leaves the second nothing.
static bool fits(const struct shape *pattern, const struct shape *shape)
{
	bool is_fit = part_fits(pattern->method, shape->method) &&
		      part_fits(pattern->host, shape->host) &&
		      (pattern->takes_rest ? shape->depth >= pattern->depth
					   : shape->depth == pattern->depth && !shape->takes_rest);

	for (unsigned i = 0; i < pattern->depth; i++)
		is_fit = is_fit && part_fits(pattern->segments[i], shape->segments[i]);
	return is_fit;
}

static size_t first_fit(const struct shape *patterns, size_t count, const struct shape *shape)
{
	size_t first = 0;

	while (first < count && !fits(&patterns[first], shape))
		first++;
	return first;
}

static void write_route(struct text *yaml, size_t number, const struct shape *pattern)
{
	text_add(yaml, "      r%zu: {path: '", number);
	for (unsigned i = 0; i < pattern->depth; i++)
		if (pattern->segments[i] == ANY)
			text_add(yaml, "/:p%u", i);
		else
			text_add(yaml, "/w%d", pattern->segments[i]);
	text_add(yaml, "%s'", pattern->takes_rest ? "/*" : "");
	if (pattern->method != ANY)
		text_add(yaml, ", method: %s", methods[pattern->method]);
	if (pattern->host != ANY)
		text_add(yaml, ", host: h%d.example", pattern->host);
	text_add(yaml, "}\n");
}

// Mostly the pattern's own, but at times any, or one that no pattern names.
static int part_near(int of_pattern, unsigned count)
{
	return of_pattern == ANY || random_one_in(10) ? (int)random_below(count + 1) : of_pattern;
}

static struct shape write_request_near(struct text *text, const struct shape *pattern)
{
	static const char *const spellings[] = { "/w",	 "/w",	    "/w",   "//w",
						 "/./w", "/x/../w", "/%77", "%2Fw" };
	struct shape request = { part_near(pattern->method, METHODS),
				 part_near(pattern->host, HOSTS),
				 .depth = random_one_in(4) ? random_between(0, MAX_DEPTH + 1)
							   : pattern->depth };

	text_add(text, "%s /", methods[request.method]);
	for (unsigned i = 0; i < request.depth; i++) {
		request.segments[i] = part_near(pattern->segments[i], WORDS);
		text_add(text, "%s%d", RANDOM_ITEM(spellings), request.segments[i]);
	}
	text_add(text, " HTTP/1.1\r\nHost: h%d.example\r\n\r\n", request.host);
	return request;
}

Test(http_routes, hundreds_match_as_if_tried_one_by_one)
{
	enum { REQUESTS = 10000 };
	struct shape patterns[ROUTES];
	size_t counters[ROUTES + 1];
	uint64_t expected[ROUTES + 1] = { 0 };
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services:\n  s:\n    match: tcp/80\n    protocol: http\n    routes:\n");
	for (size_t i = 0; i < ROUTES; i++) {
		do
			patterns[i] = random_pattern();
		while (first_fit(patterns, i, &patterns[i]) < i);
		write_route(&yaml, i, &patterns[i]);
	}
	load_http_rules(yaml.data);
	for (size_t i = 0; i <= ROUTES; i++) {
		AUTO_FREE char *name = format_text("s.r%zu", i);

		counters[i] = request_counter(i < ROUTES ? name : "s", KIND_PASSED, NULL);
	}

	struct http_ends ends = http_connect(client(FAMILY_V6, 1, 1), PORT);

	for (unsigned sent = 0; sent < REQUESTS; sent++) {
		AUTO_TEXT text = { 0 };
		struct shape request = write_request_near(&text, &RANDOM_ITEM(patterns));
		size_t route = first_fit(patterns, ROUTES, &request);

		http_exchange(&ends, text.data);
		if (counted_packets(counters[route]) != ++expected[route])
			cr_assert_fail("route %zu did not take %s", route, text.data);
	}
	cr_expect(expected[ROUTES] && expected[BLOCK_PATTERNS - 1] + expected[BLOCK_PATTERNS] &&
		  expected[ROUTES - 2] + expected[ROUTES - 1]);
}
