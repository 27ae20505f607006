// DNS queries as requests: their routes and keys, and what a refused one gets over UDP and TCP.
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "../support/random.h"
#include "../support/text_builder.h"
#include "dns_ends.h"
#include "report/status/snapshot.h"

#define DNS "services:\n  dns: {match: [udp/53, tcp/53], protocol: dns, "
#define NONE "limits: {none: {rate: 0 requests/s}}"
#define DEEP "1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa"

enum { NOTIFY = 4 << 11, UPDATE = 5 << 11, LONGEST_NAME = 253 };

static struct dns_text www(void)
{
	return dns_query("www.example.com", TYPE_A);
}

static struct prefix someone(void)
{
	return client(FAMILY_V4, 1, 1);
}

Test(dns, routes_go_by_zone_and_type_in_order)
{
	static const struct {
		const char *name;
		uint16_t type;
		const char *route;
	} cases[] = {
		{ "example.com", TYPE_A, "dns.zone" },
		{ "a.b.eXAmple.COM", TYPE_A, "dns.zone" },
		{ "example.org", TYPE_A, "dns.zone" },
		{ "xexample.com", TYPE_A, "dns" },
		{ "example.com.net", TYPE_A, "dns" },
		{ "x\7example.com", TYPE_A, "dns" },
		{ "com", TYPE_A, "dns" },
		{ "", TYPE_A, "dns" },
		{ "a.example.com", TYPE_TXT, "dns.text" },
		{ "a.example.com", TYPE_TXT + 64, "dns.zone" },
		{ "example.org", TYPE_TXT, "dns.zone" },
		{ "example.com", TYPE_ANY, "dns.zone" },
		{ "example.net", TYPE_ANY, "dns.any" },
		{ "", 999, "dns.any" },
		{ DEEP, TYPE_A, "dns.deep" },
		{ &DEEP[2], TYPE_A, "dns" },
	};

	load_http_rules(DNS
			"routes: {text: {zone: a.example.com, type: txt}, "
			"zone: {zone: [Example.com., example.org]}, any: {type: [ANY, TYPE999]}, "
			"deep: {zone: " DEEP "}}}");

	struct http_ends ends = http_connect(someone(), DNS_PORT);

	for_each_case(row, cases) {
		uint64_t before = requests_admitted(row->route);

		over_udp(someone(), dns_query(row->name, row->type));
		over_stream(&ends, with_edns(dns_query(row->name, row->type), 500));
		expect_number(requests_admitted(row->route) - before, 2, "%s %u", row->name,
			      row->type);
	}
}

Test(dns, keys_are_whole_names_and_types)
{
	load_http_rules(DNS
			"routes: {"
			"types: {zone: org, limits: {l: {per: type, rate: 1 request/h, burst: 1, "
			"except: {TXT: 0 requests/s}}}}, "
			"names: {limits: {l: {per: name, rate: 1 request/h, burst: 1, "
			"except: {Never.example.: 0 requests/s}}}}}}");
	expect_number(over_udp(someone(), www()), QUERY_PASSED);
	expect_number(over_udp(client(FAMILY_V6, 1, 1), dns_query("WWW.example.Com", TYPE_TXT)),
		      QUERY_TRUNCATED);
	expect_number(over_udp(someone(), dns_query("a." DEEP, TYPE_A)), QUERY_PASSED);
	expect_number(over_udp(someone(), dns_query("b." DEEP, TYPE_A)), QUERY_PASSED);
	expect_number(over_udp(someone(), dns_query("[.example", TYPE_A)), QUERY_PASSED);
	expect_number(over_udp(someone(), dns_query("{.example", TYPE_A)), QUERY_PASSED);
	expect_number(over_udp(someone(), dns_query("neveR.example", TYPE_A)), QUERY_TRUNCATED);
	expect_number(over_udp(someone(), dns_query("a.org", TYPE_A)), QUERY_PASSED);
	expect_number(over_udp(someone(), dns_query("b.org", TYPE_A)), QUERY_TRUNCATED);
	expect_number(over_udp(someone(), dns_query("b.org", TYPE_ANY)), QUERY_PASSED);
	expect_number(over_udp(someone(), dns_query("b.org", TYPE_TXT)), QUERY_TRUNCATED);
}

Test(dns, refusals_are_right_for_names_of_every_length)
{
	static const uint16_t flags[] = { 0, DNS_RECURSION_DESIRED, 0x7f0 };

	load_http_rules("answers: 1 packet/h\n" DNS NONE "}");
	for (size_t length = 0; length <= LONGEST_NAME; length++) {
		char name[LONGEST_NAME + 1] = "";

		for (size_t i = 0; i < length; i++)
			name[i] = (char)(i % 60 == 59 && i + 1 < length
						 ? '.'
						 : random_between('/', UINT8_MAX));
		for_each_family(family) {
			struct dns_text query =
				with_flags(dns_query(name, TYPE_A), RANDOM_ITEM(flags));
			struct http_ends ends = http_connect(client(family, 1, 1), DNS_PORT);

			expect_number(over_udp(client(family, 1, 1), query), QUERY_TRUNCATED);
			query = with_edns(query, random_below(random_one_in(2) ? 20 : 800));
			expect_number(over_udp(client(family, 1, 1), query), QUERY_TRUNCATED);
			expect_number(over_stream(&ends, query), QUERY_REFUSED);
		}
	}
}

// Their senders would take a truncated answer for success, or for a forgery.
Test(dns, notifies_updates_and_signed_queries_are_left_to_be_sent_again)
{
	enum { TYPE_SIG = 24 };
	const size_t additional = offsetof(struct dns_header, records[2]) + 1;
	struct dns_text messages[] = { with_flags(www(), NOTIFY), with_flags(www(), UPDATE),
				       with_edns(www(), 0), with_edns(www(), 0),
				       with_edns(www(), 0) };

	messages[2].data[additional] = 2;
	messages[3].data[messages[3].question_end] = 1; // the name of a key
	messages[4].data[messages[4].question_end + 2] = TYPE_SIG;
	load_http_rules(DNS NONE "}");
	for_each_case(message, messages) {
		struct http_ends ends = http_connect(someone(), DNS_PORT);

		expect_number(over_udp(someone(), *message), QUERY_DROPPED);
		expect_number(over_stream(&ends, *message), QUERY_REFUSED);
	}
}

Test(dns, what_cannot_be_read_pays_and_is_never_answered)
{
	struct dns_text odd[] = { answer_to(www(), 0), www(), www(), www(), www(), www() };

	odd[1].bytes = 5;
	odd[2].data[offsetof(struct dns_header, questions) + 1] = 0;
	odd[3].bytes--;
	odd[4].data[offsetof(struct dns_header, questions) + 1] = 2;
	odd[5].data[sizeof(struct dns_header)] = 0xc0;
	load_http_rules(DNS "limits: {each: {per: source, rate: 1 request/h, burst: 1}}, "
			    "routes: {any: {type: ANY, limits: {few: {rate: 100 requests/s}}}}}");
	for_each_case(message, odd) {
		struct prefix source = client(FAMILY_V4, 1, (uint8_t)(message - odd));

		expect_number(over_udp(source, *message), QUERY_PASSED);
		expect_number(over_udp(source, *message), QUERY_DROPPED);
		expect_number(over_udp(source, www()), QUERY_TRUNCATED);
	}
	expect_number(requests_admitted("dns.any"), 3, "Those that hide a question.");
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 2, 1), DNS_PORT);
		struct frame first = ip_frame(flow), later = first;
		struct dns_text query = www();

		frame_add_fragment(&first, 7, 0, true);
		frame_add_udp(&first, flow);
		frame_add_fragment(&later, 7, 48, false);
		frame_add_udp(&later, flow);
		expect_number(send_in(first, &query), QUERY_PASSED);
		expect_number(send_in(later, &query), QUERY_DROPPED);
		expect_number(send_in(first, &query), QUERY_DROPPED);
	}
}

Test(dns, fragments_are_no_way_around_a_route)
{
	load_http_rules(DNS "routes: {any: {type: ANY, " NONE "}}}");
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), DNS_PORT);
		struct dns_text query = dns_query("example.com", TYPE_ANY);
		struct frame first = ip_frame(flow);

		frame_add_fragment(&first, 7, 0, true);
		frame_add_udp(&first, flow);
		for (query.bytes = 0; query.bytes < query.question_end; query.bytes += 8)
			expect_number(send_in(first, &query), QUERY_DROPPED, "Cut after %zu bytes.",
				      query.bytes);
	}
}

Test(dns, other_refusals_switches_and_dry_runs_hold)
{
	load_http_rules("allow: [198.18.9.9]\n" DNS "routes: {"
			"a: {zone: a, refuse: drop, " NONE "}, b: {zone: b, refuse: reject, " NONE
			"}, "
			"c: {zone: c, dry-run: true, " NONE "}}}");

	struct http_ends ends = http_connect(someone(), DNS_PORT);

	expect_number(over_udp(someone(), dns_query("a", TYPE_A)), QUERY_DROPPED);
	expect_number(over_udp(someone(), dns_query("b", TYPE_A)), QUERY_REJECTED);
	expect_number(over_udp(someone(), dns_query("c", TYPE_A)), QUERY_PASSED);
	expect_number(counted_packets(request_counter("dns.c", KIND_WOULD_REFUSE, "none")), 1);
	expect_number(over_udp(address("198.18.9.9"), dns_query("a", TYPE_A)), QUERY_PASSED);
	expect_number(over_stream(&ends, dns_query("b", TYPE_A)), QUERY_REJECTED);
}

Test(dns, a_datagram_is_counted_by_the_fate_of_its_query)
{
	const size_t headers_bytes = sizeof(struct ip) + sizeof(struct udphdr);

	load_http_rules(DNS "routes: {a: {zone: a, " NONE "}, b: {zone: b, dry-run: true, " NONE
			    "}}}");
	over_udp(someone(), www());
	for (int i = 0; i < 2; i++)
		over_udp(someone(), dns_query("b", TYPE_A));
	for (int i = 0; i < 4; i++)
		over_udp(someone(), dns_query("a", TYPE_A));

	AUTO_SNAPSHOT *snapshot = take_snapshot();

	expect_number(snapshot->counts.of[MEASURE_PASSED], 3);
	expect_number(snapshot->counts.of[MEASURE_WOULD_REFUSE], 2);
	expect_number(snapshot->counts.of[MEASURE_REFUSED], 4);
	expect_number(snapshot->counts.of[MEASURE_REFUSED_BYTES],
		      4 * (headers_bytes + dns_query("a", TYPE_A).bytes));
	expect_number(snapshot->requests.of[MEASURE_REFUSED], 4);
}

Test(dns, forged_udp_neither_spends_tcp_nor_earns_a_ban)
{
	load_http_rules(DNS "limits: {each: {per: source, rate: 1 request/h, burst: 1, "
			    "ban: {after: 2, for: 1h}}}}");
	for (int i = 0; i < 20; i++)
		over_udp(someone(), www());
	cr_expect(resolves(someone(), "www.example.com", DNS_NOERROR));
	for (int i = 0; i < 3; i++)
		cr_expect(!resolves(someone(), "www.example.com", DNS_NOERROR));
	expect_number(requests_refused("dns", "ban"), 2, "Only the last try, over both.");
}

Test(dns, a_stream_is_read_however_it_is_cut)
{
	load_http_rules(DNS "routes: {any: {zone: example.com, type: ANY, " NONE "}}}");
	for (size_t segment_bytes = 1; segment_bytes < 400;
	     segment_bytes += 1 + segment_bytes / 4) {
		struct http_ends ends = http_connect(someone(), DNS_PORT);
		struct dns_text queries[] = { www(), with_flags(with_edns(www(), 600), UPDATE),
					      dns_query("example.com", TYPE_ANY) };
		uint8_t stream[sizeof(queries)], *end = stream;

		for_each_case(query, queries)
			end = mempcpy(end, query, sizeof(query->length) + query->bytes);

		struct fate fate =
			client_sends(&ends, stream, (size_t)(end - stream), segment_bytes);

		cr_expect(!fate.is_answered && fate.passed_bytes < (size_t)(end - stream));
		server_answers(&ends, answer_to(queries[1], DNS_NOERROR));
		cr_expect(!client_acknowledges(&ends).is_answered, "An answer is still due.");
		server_answers(&ends, answer_to(queries[0], DNS_NOERROR));
		expect_number(fate_of_segment(client_acknowledges(&ends), &queries[2]),
			      QUERY_REFUSED, "In segments of %zu bytes.", segment_bytes);
	}
}

// The first copy is lost behind weir, so the server acknowledges none of it.
Test(dns, a_pipeline_may_be_sent_again_in_shorter_segments)
{
	enum { QUERIES = 30, SELECTIVE_ACK_BYTES = 12 };
	struct dns_text query = www();
	uint8_t stream[SEGMENT_BYTES], *end = stream;

	load_http_rules(DNS "limits: {each: {per: source, rate: 100 requests/s}}}");
	for (int i = 0; i < QUERIES; i++)
		end = mempcpy(end, &query, sizeof(query.length) + query.bytes);

	struct http_ends ends = http_connect(someone(), DNS_PORT);
	size_t bytes = (size_t)(end - stream);

	expect_number(client_segment(&ends, 0, stream, bytes, TCP_BIT_ACK).status, ADMITTED);
	stream[query.question_end - 1] ^= 1;
	expect_number(client_segment(&ends, 0, stream, bytes, TCP_BIT_ACK).status, DROPPED);
	stream[query.question_end - 1] ^= 1;
	clock_advance(3 * NS_PER_SECOND);
	expect_number(client_sends(&ends, stream, bytes, bytes - SELECTIVE_ACK_BYTES).passed_bytes,
		      bytes);
	expect_number(over_stream(&ends, query), QUERY_PASSED);
	expect_number(requests_admitted("dns"), QUERIES + 1);
}

Test(dns, a_refusal_waits_for_a_transfer)
{
	struct dns_text transfer = dns_query("example.com", DNS_TYPE_AXFR);
	struct dns_text refused = dns_query("example.com", TYPE_ANY);

	load_http_rules(DNS "routes: {any: {type: ANY, " NONE "}}}");

	struct http_ends ends = http_connect(someone(), DNS_PORT);

	expect_number(over_stream(&ends, transfer), QUERY_PASSED);
	expect_number(over_stream(&ends, refused), QUERY_DROPPED);
	for (int i = 0; i < 600; i++) {
		struct dns_text part = answer_to(with_edns(transfer, 900), DNS_NOERROR);

		part.data[offsetof(struct dns_header, questions) + 1] = i < 300;
		server_answers(&ends, part);
		clock_advance(100 * NS_PER_MS);
		cr_assert(!client_acknowledges(&ends).is_answered);
	}
	clock_advance(3 * NS_PER_SECOND);
	expect_number(over_stream(&ends, refused), QUERY_REFUSED);
}

Test(dns, a_stream_ends_if_its_server_answers_hidden_queries)
{
	struct dns_text answer = answer_to(www(), DNS_NOERROR);
	unsigned answers = 0;

	load_http_rules(DNS "limits: {each: {per: source, rate: 1 request/s}}}");

	struct http_ends ends = http_connect(someone(), DNS_PORT);

	over_stream(&ends, www());
	for (uint32_t before = ends.server_next - 1; before != ends.server_next && answers < 1000;
	     answers++) {
		before = ends.server_next;
		server_answers(&ends, answer);
	}
	expect_between(answers, 200, 300);
}

Test(dns, the_hottest_names_and_zones_are_text)
{
	AUTO_TEXT listed = { 0 };

	sample_sources();
	load_http_rules(DNS "routes: {any: {type: ANY, " NONE "}}}");

	struct http_ends ends = http_connect(someone(), DNS_PORT);

	over_stream(&ends, dns_query("WWW.example.com", TYPE_A));
	over_udp(someone(), www());
	over_udp(someone(), dns_query("www.example.com", TYPE_ANY));
	over_udp(someone(), dns_query("\33\\ \377.example.com", TYPE_A));
	over_udp(someone(), dns_query("", TYPE_A));

	AUTO_SNAPSHOT *snapshot = take_snapshot();

	snapshot_add_sources(snapshot, loaded_state(), loaded_simulator()->plan.counter_labels,
			     clock_now_ns());
	vector_for_each(key, &snapshot->keys)
		text_add(&listed, "%s [%s] %d %d\n", key->limit, key->key, (int)key->passed,
			 (int)key->refused);
	expect_text_has(listed.data,
			"dns (zones) [*.example.com] 3 1\ndns (names) [www.example.com] 2 1\n");
	expect_text_has(listed.data, "[\\027\\092\\032\\255.example.com] 1 0\n");
	expect_text_has(listed.data, "[.] 1 0\n");
}
