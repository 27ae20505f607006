// Each mistake in a protocol, a route or a limit on requests gets its place, and its cure.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/text_builder.h"
#include "messages.h"

#define SERVICE(keys) "services: {shop: {" keys "}}"
#define HTTP(keys) SERVICE("match: tcp/80, protocol: http, " keys)
#define HTTPS(keys) SERVICE("match: tcp/443, protocol: https, " keys)
#define DNS(keys) SERVICE("match: [udp/53, tcp/53], protocol: dns, " keys)
#define ROUTE(keys) "routes: {a: {" keys "}}"
#define LIMIT(keys) "limits: {l: {" keys "}}"
#define PATH(path) HTTP(ROUTE("path: ^'" path "'"))
#define PER(per) HTTP(LIMIT("rate: 1 rps, per: " per))
#define EXCEPT(per, values) \
	HTTP(ROUTE("path: '/:k', " LIMIT("rate: 1 rps, per: " per ", except: {" values "}")))
#define TEN "abcdefghij"

Test(wrong_requests, in_dns)
{
	static const refusal cases[] = {
		{ SERVICE("match: udp/53, direction: out, protocol: ^dns"), "queries that arrive" },
		{ SERVICE("match: udp/53, refuse: ^truncate"), "with 'protocol: dns'" },
		{ DNS(LIMIT("rate: 1 pps, refuse: ^truncate")), "only a DNS query" },
		{ SERVICE("match: udp/5353, " LIMIT("rate: ^1 qps")), "add 'protocol: dns'" },
		{ SERVICE("match: [udp/53, tcp/53], routes: ^{}"), "add 'protocol: dns'" },
		{ DNS(LIMIT("rate: 1 query/s, per: ^zone")), "a route of its own" },
		{ DNS(ROUTE("type: ^NULL")), "in quotes" },
		{ DNS("refuse: ^busy"), "write truncate, drop or reject" },
		{ DNS("client-header: ^X-Real-IP"), "has no headers" },
		{ DNS(LIMIT("rate: 1 rps, per: ^host")), "count per name or type" },
		{ PER("^name"), "only a DNS query has a name" },
		{ DNS(LIMIT("concurrent: ^1 request")), "write a rate" },
		{ DNS(LIMIT("rate: 1 rps, queue: ^1s")), "remove queue" },
		{ DNS(ROUTE("path: ^/a")), "matches by zone and type" },
		{ HTTP(ROUTE("zone: ^a")), "write 'protocol: dns'" },
		{ DNS(ROUTE("observe: ^true")), "move this key to the service" },
		{ DNS(ROUTE("zone: ^'*.a'")), "is a wildcard" },
		{ DNS(ROUTE("zone: ^a..b")), "label that is empty" },
		{ DNS(ROUTE("zone: ^a b")), "is not a name" },
		{ DNS(ROUTE("type: ^AAA")), "like AAAA or TYPE65" },
		{ DNS(ROUTE("type: ^TYPE65536")), "like AAAA or TYPE65" },
		{ DNS("routes: {a: {zone: b}, ^c: {zone: a.B, type: A}}"), "can never match" },
		{ DNS(LIMIT("rate: 1 rps, per: name, except: {a: 1 rps, ^A.: 2 rps}")),
		  "the same value" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_requests, in_a_service)
{
	static const refusal cases[] = {
		{ SERVICE("match: tcp/80, protocol: ^htpp"), "did you mean http?" },
		{ SERVICE("protocol: ^tcp"), "'tcp' belongs in the match" },
		{ SERVICE("match: ^tcp, protocol: http"), "each match names ports" },
		{ SERVICE("match: ^[tcp/80, udp/80], protocol: http"), "like tcp/80" },
		{ SERVICE("match: tcp/80, routes: ^{}"), "add 'protocol: http'" },
		{ SERVICE("match: tcp/80, client-header: ^X-Real-IP"), "add 'protocol: http'" },
		{ SERVICE("match: tcp/80, " LIMIT("rate: ^1 rps")), "add 'protocol: http'" },
		{ SERVICE("match: tcp/80, " LIMIT("concurrent: ^1 request")), "add 'protocol" },
		{ SERVICE("match: tcp/80, " LIMIT("rate: 1 cps, per: ^path")), "only a request" },
		{ LIMIT("rate: ^1 rps"), "a top-level limit cannot count requests" },
		{ LIMIT("rate: 1 pps, per: ^host"), "only a request" },
		{ "services: {^a.b: {match: tcp/80}}", "cannot name a service" },
		{ HTTP("^path: /a"), "'path' belongs in a route" },
		{ HTTP("client-header: ^Forwarded"), "like X-Forwarded-For" },
		{ HTTP("client-header: ^Host"), "reads no client from Host" },
		{ HTTP("client-header: ^a b"), "cannot be a name" },
		{ HTTP("direction: out, client-header: ^X-Real-IP"), "remove client-header" },
		{ HTTP("limits: {Malformed: ^{rate: 1 pps}}"), "rename the limit" },
		{ HTTP(LIMIT("concurrent: ^5 packets")), "or 50 requests" },
		{ HTTP(LIMIT("rate: 1 rps, burst: ^5 packets")), "write the burst in requests" },
		{ HTTP(LIMIT("rate: 1 rps, per: path, ban: ^{after: 1, for: 1s}")),
		  "someone to ban" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_requests, in_a_route)
{
	static const refusal cases[] = {
		{ HTTP("routes: ^[/a]"), "each route under a name" },
		{ HTTP("routes: {^/a: {}}"), "cannot name a route" },
		{ HTTP("routes: {a: ^/a}"), "like 'path: ...'" },
		{ HTTP("routes: {a: {path: /a}, ^A: {}}"), "a second route" },
		{ HTTP("routes: {^Breaker: {}}"), "names the service's breaker too" },
		{ HTTP("routes: {^L: {}}, " LIMIT("rate: 1 cps")),
		  "names the service's limit too" },
		{ HTTP("routes: {^" TEN TEN TEN TEN TEN "abcdefghi: {}}"), "over 63 characters" },
		{ HTTP(ROUTE("^match: /a")), "a route matches by path" },
		{ HTTP(ROUTE("^routes: {}")), "belongs in a service" },
		{ HTTP(ROUTE("^rate: 1 rps")), "in a named limit" },
		{ HTTP(ROUTE(LIMIT("rate: ^1 MB/s"))), "a route has requests, not bytes" },
		{ HTTP(ROUTE(LIMIT("concurrent: ^5"))), "like 'concurrent: 50 requests'" },
		{ HTTP(ROUTE("limits: {deny: ^{rate: 1 rps}}")), "rename the limit" },
		{ HTTP("direction: out, " ROUTE("priority: ^low")), "only inbound services" },
		{ HTTP("observe: false, " ROUTE("breaker: ^{error-count: 1}")), "calls observed" },
		{ HTTP(ROUTE("method: ^GET POST")), "as a list like [GET, POST]" },
		{ HTTP(ROUTE("method: ^'*'")), "for any, no method" },
		{ HTTP(ROUTE("method: ^[]")), "this list is empty" },
		{ HTTP(ROUTE("host: ^'*.example'")), "is a wildcard" },
		{ HTTP(ROUTE("host: ^'a.example:80'")), "has a port" },
		{ HTTP(ROUTE("host: ^'[2001:db8::1]:80'")), "has a port" },
		{ HTTP(ROUTE("host: ^'2001:db8::1'")), "like \"[2001:db8::1]\"" },
		{ HTTP(ROUTE("host: ^'http://a.example'")), "is not a host" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_requests, in_a_path)
{
	static const refusal cases[] = {
		{ PATH("a"), "start it with /" },
		{ PATH("/a?b=c"), "has a query" },
		{ PATH("/a/../b"), "a . or .. segment" },
		{ PATH("/%2e"), "a . or .. segment" },
		{ PATH("/a*"), "not its whole last segment" },
		{ PATH("/*/a"), "not its whole last segment" },
		{ PATH("/a/**"), "not its whole last segment" },
		{ PATH("/a/[0-9]+"), "a regular expression" },
		{ PATH("/a$"), "a regular expression" },
		{ PATH("/a/{id}"), "like /product/:id" },
		{ PATH("/a, /b"), "as a list like [/a, /b]" },
		{ PATH("/a%2fb"), "read as a slash" },
		{ PATH("/a%00"), "has %00" },
		{ PATH("/:id.json"), "not a whole segment" },
		{ PATH("/:"), "not a whole segment" },
		{ PATH("/:a/:a"), "two params of one name" },
		{ PATH("/1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/16/17"), "over 16 segments" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_requests, in_a_route_that_no_request_can_reach)
{
	static const refusal cases[] = {
		{ HTTP("routes: {a: {}, ^b: {path: /b}}"), "'shop.a' comes first" },
		{ HTTP("routes: {a: {path: /*}, ^b: {method: GET}}"), "can never match" },
		{ HTTP("routes: {a: {path: /a/*}, ^b: {path: /a}}"), "can never match" },
		{ HTTP("routes: {a: {path: '/:x/b'}, ^b: {path: /%61/b/}}"), "can never match" },
		{ HTTP("routes: {a: {method: GET}, ^b: {method: head}}"), "can never match" },
		{ HTTP("routes: {a: {host: [a, b]}, ^b: {host: B., path: /}}"), "can never match" },
		{ HTTP("routes: {a: {path: /a}, b: {path: /b}, ^c: {path: [/a, /b]}}"), "never" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_requests, in_what_a_limit_counts_by)
{
	static const refusal cases[] = {
		{ PER("^header"), "like 'per: header X-User-Id'" },
		{ PER("^{header: X-Key}"), "like 'per: header X-User-Id'" },
		{ PER("^query=user"), "like 'per: query user'" },
		{ PER("^path /a"), "like 'per: path'" },
		{ PER("^paths"), "did you mean path?" },
		{ PER("^heder X-Key"), "header" },
		{ PER("^header a b"), "cannot be a name" },
		{ PER("^cookie a=b"), "without a value" },
		{ PER("[host, ^header Host]"), "given twice" },
		{ PER("[path, host, query a, query b, ^query c]"), "at most 4 values" },
		{ PER("^header Content-Length"), "where a request ends" },
		{ PER("^header Cookie"), "like 'cookie session'" },
		{ PER("^header X-Forwarded-For"), "write 'per: source'" },
		{ PER("^source-port"), "not counted by port" },
		{ PER("^param id"), "no route of service 'shop' has :id" },
		{ HTTP(ROUTE("path: ['/:k', /a/b], " LIMIT("rate: 1 rps, per: ^param k"))),
		  "needs :k in each of its paths" },
		{ HTTP(LIMIT("rate: 1 rps, per: param e") ", " ROUTE(
			  "path: ^'/:a/:b/:c/:d/:e', " LIMIT(
				  "rate: 1 rps, per: [param a, param b, param c, param d]"))),
		  "over 4 params" },
		{ EXCEPT("[path, host]", "^/a: 1 rps"), "any of the request's values" },
		{ EXCEPT("[source, host]", "^198.18.0.1: 1 rps"), "is an address" },
		{ EXCEPT("param k", "a: 1 rps, ^'%61': 2 rps"), "name the same value" },
		{ EXCEPT("param k", "^a/b: 1 rps"), "one segment" },
		{ EXCEPT("param k", "a: ^1 pps"), "the limit counts requests" },
		{ EXCEPT("path", "^/a/*: 1 rps"), "a route of its own" },
		{ EXCEPT("cookie k", "^'\"\"': 1 rps"), "is empty" },
		{ EXCEPT("query k", "^a%00: 1 rps"), "has %00" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_requests, in_a_refusal)
{
	static const refusal cases[] = {
		{ HTTP(ROUTE("refuse: ^{divert: 81}")), "cannot be diverted" },
		{ HTTP(LIMIT("rate: 1 rps, refuse: ^{divert: 81}")), "cannot be diverted" },
		{ HTTP("refuse: ^{divert: 81, status: 503}"), "write one of" },
		{ HTTP("refuse: {status: ^199}"), "from 200 to 599" },
		{ HTTP("refuse: {status: ^204}"), "has no body" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_requests, where_the_server_asks)
{
	static const refusal cases[] = {
		{ SERVICE("match: tcp/443, direction: out, protocol: ^https"), "cannot read TLS" },
		{ HTTPS(LIMIT("concurrent: ^5 requests")), "when a request ends" },
		{ HTTPS(LIMIT("rate: 1 rps, per: ^destination")), "count per host" },
		{ HTTPS("refuse: ^busy"), "in cleartext" },
		{ HTTPS(LIMIT("rate: 1 cps, refuse: ^busy")), "in cleartext" },
		{ HTTPS("breaker: {error-count: 1, refuse: ^busy}"), "in cleartext" },
		{ HTTPS(ROUTE("refuse: ^{status: 200}")), "a 2xx status" },
		{ HTTPS(ROUTE("refuse: ^drop")), "weir can only answer" },
		{ HTTPS(LIMIT("rate: 1 rps, refuse: ^reject")), "weir can only answer" },
		{ HTTPS(ROUTE("breaker: {error-count: 1, cut: ^true}")), "remove cut" },
		{ HTTPS(ROUTE("breaker: {error-count: 1, per: ^destination}")), "remove per" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

// The last is marked if `marks_last`.
static void add_limits(struct text *yaml, unsigned count, const char *keys, bool marks_last)
{
	text_add(yaml, "limits: {");
	for (unsigned i = 1; i <= count; i++)
		text_add(yaml, "l%u: %s{%s}, ", i, marks_last && i == count ? "^" : "", keys);
	text_add(yaml, "}, ");
}

Test(wrong_requests, with_a_limit_too_many_for_one_request)
{
	static const struct {
		const char *keys;
		unsigned in_service, in_all;
	} cases[] = { { "rate: 1 rps", MAX_SERVICE_LIMITS, MAX_PACKET_LIMITS },
		      { "concurrent: 1 request", MAX_SERVICE_CONNLIMITS, MAX_CONNLIMITS } };

	for_each_case(given, cases) {
		AUTO_TEXT yaml = { 0 };

		text_add(&yaml, "services: {shop: {match: tcp/80, protocol: http, ");
		add_limits(&yaml, given->in_service, given->keys, false);
		text_add(&yaml, "routes: {full: {path: /a, ");
		add_limits(&yaml, given->in_all - given->in_service, given->keys, false);
		text_add(&yaml, "}, over: {");
		add_limits(&yaml, given->in_all - given->in_service + 1, given->keys, true);
		text_add(&yaml, "}}}}");
		expect_refusal(yaml.data, "one limit too many; a route and its service");
	}
}

Test(wrong_requests, with_a_name_a_path_or_a_service_too_many)
{
	AUTO_TEXT names = { 0 };
	AUTO_TEXT paths = { 0 };
	AUTO_TEXT services = { 0 };

	text_add(&names, "services: {shop: {match: tcp/80, protocol: http, routes: {\n");
	for (unsigned i = FIRST_NAMED_VALUE; i <= VALUE_COUNT; i++)
		text_add(&names, "r%u: {path: /%u, " LIMIT("rate: 1 rps, per: %squery q%u") "},\n",
			 i, i, i == VALUE_COUNT ? "^" : "", i);
	text_add(&names, "}}}");
	expect_refusal(names.data, "over 29 different params");

	text_add(&paths, "services: {shop: {match: tcp/80, protocol: http, routes: {a: {path: [\n");
	for (unsigned i = 0; i < BLOCK_PATTERNS * MAX_PATTERN_BLOCKS; i++)
		text_add(&paths, "/%u,\n", i);
	text_add(&paths, "]}, ^rest: {}}}}");
	expect_refusal(paths.data, "at most 4096 paths");

	text_add(&services, "services: {\n");
	for (unsigned i = 1; i <= MAX_SERVICES / 2; i++)
		text_add(&services, "s%u: {match: tcp/%u, protocol: http},\n", i, i);
	text_add(&services, "^last: {match: icmp}}");
	expect_refusal(services.data, "a protocol counts twice");
}
