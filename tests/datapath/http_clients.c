// The real client of a request that a proxy passes on.
#include "http_ends.h"

enum { PORT = 80, OWN_HEADER_PORT, BANNING_PORT };

#define RULES \
	"proxies: [198.18.9.0/24, '2001:db8:9::/48']\n" \
	"allow: [100.64.1.1]\n" \
	"deny: [100.64.2.2, '2001:db8:bad::/48']\n" \
	"services:\n" \
	"  s: {match: tcp/80, protocol: http, limits: {l: {per: source, rate: 1 request/min}}}\n" \
	"  own:\n" \
	"    match: tcp/81\n" \
	"    protocol: http\n" \
	"    client-header: X-Real-IP\n" \
	"    limits: {l: {per: source, rate: 1 request/min}}\n" \
	"  banning:\n" \
	"    match: tcp/82\n" \
	"    protocol: http\n" \
	"    limits: {l: {per: source, rate: 1 request/s, ban: {after: 2, for: 1m}}}\n"

#define FOR(list) GET_WITH("X-Forwarded-For: " list)
#define PROXY2 "\r\n\r\n\0\r\nQUIT\n"
#define BYTES(text) text, sizeof(text) - 1
#define V4 "100.64.0.1"
#define V6 "2001:db8:1:2::5"

struct naming {
	const char *text;
	size_t bytes;
	const char *client; // or null for nobody
};

// A client has been charged if its own request is then refused.
static void expect_naming(struct prefix sender, unsigned port, const struct naming *naming)
{
	static const char *const candidates[] = { V4, V6 };

	for (size_t segment_bytes = 1; segment_bytes <= SEGMENT_BYTES;
	     segment_bytes *= SEGMENT_BYTES) {
		struct http_ends ends = http_connect(sender, port);

		clock_advance(NS_PER_MINUTE);
		expect_number(
			client_sends(&ends, naming->text, naming->bytes, segment_bytes).status,
			ADMITTED, "For %s", naming->text);
		for_each_case(candidate, candidates) {
			bool is_named = naming->client && strcmp(naming->client, *candidate) == 0;

			expect_number(http_status(address(*candidate), port, GET("/")),
				      is_named ? STATUS_TOO_MANY : ADMITTED, "For %s after %s",
				      *candidate, naming->text);
		}
	}
}

Test(http_clients, are_named_by_proxies_alone)
{
	static const struct naming cases[] = {
		{ BYTES(FOR(V4)), V4 },
		{ BYTES(FOR(V4 ":4711")), V4 },
		{ BYTES(FOR("::ffff:" V4)), V4 },
		{ BYTES(FOR("[::FFFF:6440:1]:80")), V4 },
		{ BYTES(FOR("0:0:0:0:0:ffff:" V4)), V4 },
		{ BYTES(FOR(V6)), V6 },
		{ BYTES(FOR("[" V6 "]")), V6 },
		{ BYTES(FOR("[" V6 "]:4711")), V6 },
		{ BYTES(FOR(V6 "%eth0")), V6 },
		{ BYTES(FOR("2001:0DB8:0001:0002:ffff:0:0:9")), V6 },
		{ BYTES(FOR("2001:db8:1:2::")), V6 },
		{ BYTES(FOR("2001:db8::1:2:5")), NULL },
		{ BYTES(FOR(V6 ", " V4)), V4 },
		{ BYTES(FOR("junk," V6 " ,\t198.18.9.7, 2001:db8:9::1,")), V6 },
		{ BYTES(FOR(V4 "\r\nAccept: */*\r\nx-forwarded-for:" V6)), V6 },
		{ BYTES(FOR(V4 "\r\nX-Forwarded-For: 198.18.9.7")), V4 },
		// What comes before an entry that cannot be read is the client's own word.
		{ BYTES(FOR(V4 ", unknown")), NULL },
		{ BYTES(FOR("")), NULL },
		{ BYTES(FOR("100.64.1")), NULL },
		{ BYTES(FOR("100.64.0.257")), NULL },
		{ BYTES(FOR("1." V4)), NULL },
		{ BYTES(FOR(V4 "x")), NULL },
		{ BYTES(FOR("2001:db8:1:2:5")), NULL },
		{ BYTES(FOR("2001:db8:1:2::5::6")), NULL },
		{ BYTES(FOR("2001:db8:1:2:3:4:5:6:7::")), NULL },
		{ BYTES(FOR("100002001:db8:1:2::5")), NULL },
		{ BYTES(GET_WITH("X-Real-IP: " V4)), NULL },
		{ BYTES("PROXY TCP4 " V4 " 198.19.0.1 4711 80\r\n" GET("/")), V4 },
		{ BYTES("PROXY TCP6 " V6 " 2001:db8:ffff::1 4711 80\r\n" GET("/")), V6 },
		{ BYTES("PROXY TCP4 " V4 " 198.19.0.1 4711 80\r\n" FOR(V6)), V4 },
		{ BYTES("PROXY TCP4 198.18.9.7 198.19.0.1 4711 80\r\n" FOR(V6)), V6 },
		{ BYTES("PROXY UNKNOWN\r\n" FOR(V6)), V6 },
		{ BYTES("PROXY UNKNOWN " V4 " 198.19.0.1 4711 80\r\n" GET("/")), NULL },
		{ BYTES(PROXY2 "\x21\x11\0\x0c\x64\x40\0\x01\xc6\x13\0\x01\x12\x67\0\x50" FOR(V6)),
		  V4 },
		{ BYTES(PROXY2 "\x21\x21\0\x29\x20\x01\x0d\xb8\0\x01\0\x02\0\0\0\0\0\0\0\x05"
			       "0123456789abcdefPORT\x04\0\x02\r\n" GET("/")),
		  V6 },
		{ BYTES(PROXY2 "\x20\0\0\0" FOR(V4)), V4 },
	};

	load_http_rules(RULES);
	for_each_case(c, cases) {
		expect_naming(client((enum family)((c - cases) % FAMILY_COUNT), 9, 1), PORT, c);
		expect_naming(client(FAMILY_V4, 1, 1), PORT,
			      &(struct naming){ c->text, c->bytes, NULL });
	}
	expect_naming(client(FAMILY_V4, 9, 1), OWN_HEADER_PORT,
		      &(struct naming){ BYTES(FOR(V4 "\r\nX-Real-IP: " V6)), V6 });
	expect_naming(client(FAMILY_V4, 9, 1), OWN_HEADER_PORT,
		      &(struct naming){ BYTES(FOR(V4)), NULL });
}

Test(http_clients, are_limited_listed_and_banned_in_place_of_their_proxy)
{
	struct prefix proxy = client(FAMILY_V4, 9, 1);

	load_http_rules(RULES);

	struct http_ends shared = http_connect(proxy, PORT), relayed = http_connect(proxy, PORT);

	expect_number(http_exchange(&shared, FOR("100.64.1.1")), ADMITTED);
	expect_number(http_exchange(&shared, FOR("100.64.1.1")), ADMITTED);
	expect_number(http_exchange(&shared, FOR(V4)), ADMITTED);
	expect_number(http_exchange(&shared, GET("/")), ADMITTED);
	expect_number(http_exchange(&shared, FOR(V6)), ADMITTED);
	expect_number(http_exchange(&shared, FOR(V4)), STATUS_TOO_MANY);

	expect_number(http_exchange(&relayed, "PROXY TCP4 100.64.0.2 198.19.0.1 1 80\r\n" GET("/")),
		      ADMITTED);
	expect_number(http_exchange(&relayed, GET("/")), STATUS_TOO_MANY);

	expect_number(http_status(proxy, PORT, FOR("100.64.2.2")), STATUS_DENIED);
	expect_number(http_status(proxy, PORT, FOR("100.64.1.1, 2001:db8:bad::1")), STATUS_DENIED);
	expect_number(requests_refused("s", "deny"), 2);
	expect_number(http_drain(client(FAMILY_V4, 1, 1), PORT, FOR("100.64.1.1")), 1);

	for (int i = 0; i < 3; i++)
		http_status(proxy, BANNING_PORT, FOR(V6));
	clock_advance(10 * NS_PER_SECOND);
	cr_expect(http_status(proxy, BANNING_PORT, FOR(V6)) != ADMITTED);
	expect_number(requests_refused("banning", "ban"), 1);
	cr_expect(http_status(address(V6), BANNING_PORT, GET("/")) != ADMITTED);
	expect_number(http_status(proxy, BANNING_PORT, FOR(V4)), ADMITTED);
	expect_number(http_status(proxy, BANNING_PORT, GET("/")), ADMITTED);
}

// Its PROXY header has gone unseen, and the proxy passes on whatever its client writes.
Test(http_clients, are_not_named_in_an_older_stream_of_a_proxy_that_relays)
{
	struct prefix proxy = client(FAMILY_V4, 9, 1);

	load_http_rules(RULES);
	expect_number(http_status(proxy, PORT, "PROXY TCP6 " V6 " ::1 4711 80\r\n" GET("/")),
		      ADMITTED);

	struct http_ends older = http_unseen_connection(proxy, PORT);

	expect_number(http_exchange(&older, FOR(V4)), ADMITTED);
	expect_number(http_status(address(V4), PORT, GET("/")), ADMITTED);
}
