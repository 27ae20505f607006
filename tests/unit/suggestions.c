// Feeds frames to the pure half of `weir suggest`.
#include <netinet/ip_icmp.h>

#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/frame.h"
#include "../support/text_builder.h"
#include "suggest/propose.h"

enum { EPHEMERAL = 40000, SYN_ACK = TCP_BIT_SYN | TCP_BIT_ACK, RESET = TCP_BIT_RST | TCP_BIT_ACK };

// Each test is a process of its own.
static VECTOR(struct packet_summary) seen;
static uint64_t now_ns;

static void see(struct frame frame)
{
	struct ethernet_frame held = { .held_bytes = frame.header_bytes,
				       .full_bytes = frame.full_bytes,
				       .captured = frame.data + ETHER_HDR_LEN,
				       .captured_bytes = frame.header_bytes - ETHER_HDR_LEN };

	memcpy(held.data, frame.data, frame.header_bytes);
	*vector_append(&seen) = packet_summary_of(&held, now_ns, ETHERMTU);
}

static void see_many(struct frame frame, unsigned count)
{
	while (count--)
		see(frame);
}

static struct flow call(struct prefix source, unsigned port)
{
	struct flow flow = flow_to(source, port);

	flow.source_port = EPHEMERAL;
	return flow;
}

static struct flow visit(uint8_t number, unsigned port)
{
	return call(client(FAMILY_V4, 1, number), port);
}

static struct flow own_call(unsigned from_port, unsigned port)
{
	return (struct flow){ server(FAMILY_V4, 1), client(FAMILY_V4, 9, 9), (uint16_t)from_port,
			      (uint16_t)port };
}

static void see_handshake(struct flow flow)
{
	see(tcp_frame(flow, TCP_BIT_SYN));
	see(tcp_frame(flow_reversed(flow), SYN_ACK));
	see(tcp_frame(flow, TCP_BIT_ACK));
}

static void see_exchange(struct flow flow)
{
	see(udp_frame(flow));
	see(udp_frame(flow_reversed(flow)));
}

static int try_propose(double headroom, const char *capacity, struct proposal *proposal,
		       struct error *error)
{
	struct prefix addresses[] = { server(FAMILY_V4, 1), server(FAMILY_V6, 1) };
	struct host host = { .addresses = { addresses, ARRAY_LENGTH(addresses) } };
	struct load_test test;
	struct margins margins = { headroom, { &test, capacity != NULL, 1 } };
	AUTO_FREE struct port_stats *stats = port_stats_new(&host);

	if (capacity && load_test_parse(capacity, &test, error))
		return -1;
	vector_for_each(summary, &seen)
		port_stats_add(stats, summary);

	AUTO_FREE struct port_findings findings = port_stats_conclude(stats);
	CLEANUP(peaks_free) struct peaks *peaks = peaks_new(&host, &findings);

	vector_for_each(summary, &seen)
		peaks_add(peaks, summary);
	return propose(&findings, peaks, &margins, proposal, error);
}

// Every proposal must also be a valid rules file.
static json_t *proposed(double headroom, const char *capacity)
{
	AUTO_PROPOSAL proposal = { .source = "a test" };
	struct error error;

	assert_succeeds(try_propose(headroom, capacity, &proposal, &error), error);

	AUTO_FREE char *rules = proposal_as_rules(&proposal);

	assert_succeeds(try_check(rules, &error), error);
	return proposal_as_json(&proposal);
}

static const char *text_at(const json_t *proposal, const char *path)
{
	return json_string_value(value_at_path(proposal, "%s", path));
}

static const json_t *first_at(const json_t *proposal, const char *path)
{
	return json_array_get(value_at_path(proposal, "%s", path), 0);
}

static void expect_matches(const char *expected)
{
	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);
	AUTO_TEXT matches = { 0 };
	const char *name;
	json_t *service;

	text_add(&matches, "%s", "");
	json_object_foreach(json_object_get(proposal, "services"), name, service)
		text_add(&matches, "%s%s", matches.bytes ? " " : "",
			 json_text_at(service, "match"));
	expect_text(matches.data, expected);
}

Test(suggestions, replies_to_own_flows_are_no_service)
{
	see_handshake(own_call(EPHEMERAL, 443));
	see_handshake(own_call(2000, 50000));
	for (int i = 0; i < 20; i++) {
		see_exchange(own_call(EPHEMERAL, 53));
		see_exchange(own_call(123, 123));
		see_exchange(own_call(5000, 6000));
		// These began before the capture, or only one way was captured.
		see(tcp_frame(flow_reversed(own_call(EPHEMERAL + 1, 8443)), TCP_BIT_ACK));
		see(udp_frame(flow_reversed(own_call(EPHEMERAL + 1, 9000))));
		see(icmp_frame(visit(1, 0), ICMP_ECHOREPLY));
	}
	expect_matches("");
	see_handshake(visit(1, 80));
	see_exchange(visit(1, 53));
	see(icmp_frame(visit(1, 0), ICMP_ECHO));
	expect_matches("tcp/80 udp/53 icmp");
}

Test(suggestions, a_capture_may_start_with_a_servers_packet)
{
	see(udp_frame(flow_reversed(visit(1, 27015))));
	see_exchange(visit(1, 27015));
	see(tcp_frame(flow_reversed(visit(1, 5432)), TCP_BIT_ACK));
	see(tcp_frame(visit(1, 5432), TCP_BIT_ACK));
	see(tcp_frame(flow_reversed(visit(1, 5432)), TCP_BIT_ACK));
	expect_matches("tcp/5432 udp/27015");
}

Test(suggestions, closed_ports_are_no_service_however_busy)
{
	struct frame probe = udp_frame(visit(2, 7777));
	struct frame unreachable = ip_frame(flow_reversed(visit(2, 7777)));
	uint8_t *icmp = frame_add_protocol(&unreachable, IPPROTO_ICMP, ICMP_MINLEN);

	icmp[0] = ICMP_UNREACH;
	icmp[1] = ICMP_UNREACH_PORT;
	frame_add_data(&unreachable, probe.data + ETHER_HDR_LEN,
		       probe.header_bytes - ETHER_HDR_LEN);
	see_handshake(visit(1, 80));
	see_many(probe, 100);
	see(unreachable);
	see_many(tcp_frame(visit(2, 23), TCP_BIT_SYN), 100);
	see(tcp_frame(flow_reversed(visit(2, 23)), RESET));
	see_many(tcp_frame(visit(2, 445), TCP_BIT_SYN), 100);
	see_many(udp_frame(visit(3, 514)), 10);
	expect_matches("tcp/80 udp/514");
}

Test(suggestions, one_way_traffic_stands_out_from_a_sweep_of_every_port)
{
	for (unsigned port = 0; port < PORT_COUNT; port++) {
		see(tcp_frame(visit(2, port), TCP_BIT_SYN));
		see(udp_frame(visit(2, port)));
	}
	for (uint8_t number = 10; number < 50; number++) {
		see(udp_frame(visit(number, 53)));
		see(tcp_frame(visit(number, 443), TCP_BIT_SYN));
	}
	see(tcp_frame(visit(1, 80), TCP_BIT_SYN));
	see(tcp_frame(visit(1, 80), TCP_BIT_ACK));
	expect_matches("tcp/80, tcp/443 udp/53");
}

Test(suggestions, neighbouring_ports_are_one_range_with_one_peak)
{
	static const unsigned lone_ports[] = { 21, 22, 23, 24, 5431, 5433 };

	for (unsigned port = 27000; port <= 27020; port += 2, now_ns += 2 * NS_PER_SECOND)
		see_many(udp_frame(visit(1, port)), 100);
	for_each_case(port, lone_ports)
		see_handshake(visit(1, *port));
	expect_matches("tcp/21 tcp/22 tcp/23-24 tcp/5431 tcp/5433 udp/27000-27020");

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

	expect_number(count_at_path(proposal, "services.udp-27000-27020.peak"), 100);
}

Test(suggestions, only_the_busiest_of_very_many_services_are_kept)
{
	for (unsigned port = 10000; port < 30000; port += 20)
		see_exchange(visit(1, port));
	see_exchange(visit(1, 29980));

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

	expect_number(json_object_size(value_at_path(proposal, "services")),
		      MAX_SUGGESTED_SERVICES);
	expect_number(count_at_path(proposal, "services.udp-29980.seen"), 2);
	expect_text_has(json_string_value(first_at(proposal, "warnings")), "no limit: 800.");
}

Test(suggestions, ssh_is_never_limited_on_any_port)
{
	struct frame greeting = tcp_frame(flow_reversed(visit(1, 2200)), TCP_BIT_ACK);
	struct frame scanner = tcp_frame(visit(1, 80), TCP_BIT_ACK);

	frame_add_data(&greeting, "SSH-2.0", 7);
	frame_add_data(&scanner, "SSH-2.0", 7);
	see_handshake(visit(1, 22));
	see_handshake(visit(1, 2200));
	see(greeting);
	see_handshake(visit(1, 80));
	see(scanner);

	json_auto_t *proposal = proposed(1, "10 connections/s");

	expect_number(json_object_size(value_at_path(proposal, "services.ssh.limits")), 0);
	expect_number(json_object_size(value_at_path(proposal, "services.ssh-2200.limits")), 0);
	expect_text(text_at(proposal, "services.web.limits.total.rate"), "7.5 connections/s");
}

Test(suggestions, limits_are_round_and_above_the_peaks_or_at_the_floors)
{
	for (uint8_t number = 0; number < 10; number++)
		see_many(udp_frame(visit(number, 53)), 1100);
	see_handshake(visit(1, 80));

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

	expect_text(text_at(proposal, "services.dns.limits.each-client.rate"), "4000 packets/s");
	expect_text(text_at(proposal, "services.dns.limits.total.rate"), "40000 packets/s");
	expect_text(text_at(proposal, "services.web.limits.each-client.rate"), "500 connections/s");
	expect_number(count_at_path(proposal, "services.web.limits.each-client.burst"), 1500);
	expect_text(text_at(proposal, "services.web.limits.total.rate"), "3000 connections/s");
	cr_expect_null(first_at(proposal, "services.dns.outliers"));
}

Test(suggestions, a_heavy_source_is_flagged_and_is_a_whole_64)
{
	for (uint8_t number = 0; number < 100; number++) {
		struct prefix heavy = client(FAMILY_V6, 7, 7);

		heavy.address[15] = number;
		see_many(udp_frame(call(heavy, 53)), 9);
		see_many(udp_frame(visit(number, 53)), 5);
	}

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);
	const json_t *outlier = first_at(proposal, "services.dns.outliers");

	expect_number(json_array_size(value_at_path(proposal, "services.dns.outliers")), 1);
	expect_text(json_text_at(outlier, "source"), "2001:db8:7:7::/64");
	expect_number(json_count_at(outlier, "peak"), 900);
}

Test(suggestions, a_source_is_not_lost_among_more_than_the_table_holds)
{
	struct host host = { 0 };
	struct found_service dns = { .transport = TRANSPORT_UDP, .ports = { 53, 53 } };
	CLEANUP(peaks_free)
	struct peaks *peaks =
		peaks_new(&host, &(struct port_findings){ .services = { &dns, 1, 1 } });

	see(udp_frame(visit(1, 53)));
	for (uint32_t number = 0; number < 2000000; number++) {
		struct packet_summary summary = seen.items[0];

		if (number % 20000)
			summary.source = stranger(FAMILY_V4, number);
		peaks_add(peaks, &summary);
	}
	expect_between(peaks->services[0].heaviest[0].peak, 100, 120);
}

Test(suggestions, an_aggregate_counts_as_its_datagrams)
{
	see_exchange(visit(1, 443));
	see(with_ip_bytes(udp_frame(visit(1, 443)), 28 + 10 * 1472));

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

	expect_number(count_at_path(proposal, "services.quic.peak"), 11);
	expect_text_has(json_string_value(first_at(proposal, "warnings")), "GRO");
}

static void see_web_and_dns(void)
{
	for (uint8_t number = 0; number < 100; number++)
		see_handshake(visit(number, 443));
	see_handshake(visit(1, 22));
	see_exchange(visit(1, 53));
}

Test(suggestions, a_load_test_sets_the_total)
{
	static const struct {
		const char *capacity, *web, *dns;
		bool warns;
	} cases[] = {
		{ "4000 connections/s", "3000 connections/s", "20000 packets/s", false },
		{ "4000", "3000 connections/s", "20000 packets/s", false },
		{ "4k requests/s", "3000 connections/s", "20000 packets/s", false },
		{ "60000/min", "750 connections/s", "20000 packets/s", false },
		{ "10k pps", "3000 connections/s", "7500 packets/s", false },
		{ "dns=1001 qps", "3000 connections/s", "750 packets/s", false },
		{ "TCP/443 = 134", "100 connections/s", "20000 packets/s", false },
		{ "web=133", "99 connections/s", "20000 packets/s", true },
		{ "1 connection/min", "0.012 connections/s", "20000 packets/s", true },
	};

	see_web_and_dns();
	for_each_case(one, cases) {
		json_auto_t *proposal = proposed(DEFAULT_HEADROOM, one->capacity);

		expect_text(text_at(proposal, "services.web.limits.total.rate"), one->web);
		expect_text(text_at(proposal, "services.dns.limits.total.rate"), one->dns);
		expect_number(first_at(proposal, "warnings") != NULL, one->warns, "For %s.",
			      one->capacity);
	}
}

Test(suggestions, each_client_gets_at_most_half_of_a_load_tests_total)
{
	static const struct {
		const char *capacity, *rate, *reason;
		size_t warnings;
	} cases[] = {
		{ "40", "15 packets/s", "half of the total; BELOW the peak of 500/s", 2 },
		{ "1000", "375 packets/s", "half of the total; BELOW the peak of 500/s", 1 },
		{ "2000", "750 packets/s", "half of the total; peak 500/s", 0 },
		{ "4000", "1500 packets/s", "half of the total; peak 500/s", 0 },
		{ "8000", "2500 packets/s", "peak 500/s, raised to a safe floor", 0 },
	};

	see_many(udp_frame(visit(1, 53)), 500);
	see_exchange(visit(2, 53));
	for_each_case(one, cases) {
		json_auto_t *proposal = proposed(DEFAULT_HEADROOM, one->capacity);

		expect_text(text_at(proposal, "services.dns.limits.each-client.rate"), one->rate);
		expect_text(text_at(proposal, "services.dns.limits.each-client.reason"),
			    one->reason);
		expect_number(json_array_size(value_at_path(proposal, "warnings")), one->warnings);
	}
}

Test(suggestions, a_lower_limit_is_offered_only_if_the_heavy_source_fits)
{
	see_many(udp_frame(visit(1, 53)), 5000);
	see_exchange(visit(2, 53));

	json_auto_t *roomy = proposed(DEFAULT_HEADROOM, "20000");
	json_auto_t *tight = proposed(DEFAULT_HEADROOM, "10000");
	const char *roomy_rules = text_at(roomy, "rules");
	const char *tight_rules = text_at(tight, "rules");

	expect_text_has(roomy_rules, "need only 2500 packets/s");
	cr_expect_null(strstr(tight_rules, "let that through"));
}

Test(suggestions, both_web_ports_are_one_service_with_a_limit_on_packets)
{
	see_handshake(visit(1, 80));
	see_handshake(visit(1, 110));
	see_handshake(visit(1, 443));
	see_many(tcp_frame(visit(1, 80), TCP_BIT_ACK), 1996);
	see_many(with_ip_bytes(tcp_frame(visit(1, 443), TCP_BIT_ACK), 40 + 10 * 1460), 100);
	expect_matches("tcp/80, tcp/443 tcp/110");

	json_auto_t *proposal = proposed(100, "tcp/443=400");

	expect_number(count_at_path(proposal, "services.web.peak_per_source"), 2);
	expect_number(count_at_path(proposal, "services.web.peak_packets_per_source"), 3000);
	expect_text(text_at(proposal, "services.web.limits.each-client-packets.rate"),
		    "300000 packets/s");
	expect_text(text_at(proposal, "services.web.limits.total.rate"), "300 connections/s");
	expect_number(json_object_size(value_at_path(proposal, "services.pop3.limits")), 2);
}

Test(suggestions, ssh_on_a_web_port_is_kept_out_of_the_web_service)
{
	struct frame greeting = tcp_frame(flow_reversed(visit(1, 443)), TCP_BIT_ACK);

	frame_add_data(&greeting, "SSH-2.0", 7);
	see_handshake(visit(1, 80));
	see_handshake(visit(1, 443));
	see(greeting);

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

	expect_text(text_at(proposal, "services.web.match"), "tcp/80");
	expect_text(text_at(proposal, "services.ssh-443.match"), "tcp/443");
	expect_number(json_object_size(value_at_path(proposal, "services.ssh-443.limits")), 0);
}

#define REQUEST "GET /index.html HTTP/1.1\r\nHost: test\r\n\r\n"
#define FORWARDED "GET / HTTP/1.1\r\nHost: test\r\nx-forwarded-for: 100.64.7.7\r\n\r\n"
#define ANSWER "HTTP/1.1 200 OK\r\n\r\n"
#define BAD_REQUEST "HTTP/1.1 400 Bad Request\r\n\r\n"
#define TLS "\x16\x03\x01 and so on"

static struct frame saying(struct flow flow, const char *text)
{
	struct frame frame = tcp_frame(flow, TCP_BIT_ACK);

	frame_add_data(&frame, text, strlen(text));
	return frame;
}

static void see_talk(struct flow flow, const char *question, const char *answer)
{
	see(saying(flow, question));
	if (answer)
		see(saying(flow_reversed(flow), answer));
}

static bool has_path(const json_t *proposal, const char *parent, const char *member)
{
	return json_object_get(value_at_path(proposal, "%s", parent), member);
}

Test(suggestions, http_gets_limits_on_requests_above_its_peaks)
{
	for_each_family(family) {
		struct flow flow = call(client(family, 1, 1), 8000);

		see_handshake(flow);
		see_many(saying(flow, REQUEST REQUEST), 3000);
		see_talk(flow, "POST /a-target-that-goes-on-in-the-next-segment", ANSWER);
	}

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);
	const json_t *service = value_at_path(proposal, "services.tcp-8000");

	expect_text(text_at(service, "protocol"), "http");
	expect_number(count_at_path(service, "peak_requests_per_source"), 6001);
	expect_text(text_at(service, "limits.each-client-requests.rate"), "20000 requests/s");
	expect_text(text_at(service, "limits.total-requests.rate"), "40000 requests/s");
	expect_text(text_at(service, "limits.each-client.rate"), "500 connections/s");
}

#define QUESTION "\0\1\0\0\0\0\0\0\3www\7example\3com\0\0\1\0\1"
#define QUERY "id\1\0" QUESTION
#define DNS_ANSWER "id\204\0" QUESTION
#define OVER_TCP "\0\41"
#define SEE_DATAGRAM(flow, text) see(with_data(udp_frame(flow), text, sizeof(text) - 1))
#define SEGMENT(flow, text) with_data(tcp_frame(flow, TCP_BIT_ACK), text, sizeof(text) - 1)

static struct frame with_data(struct frame frame, const char *data, size_t bytes)
{
	frame_add_data(&frame, data, bytes);
	return frame;
}

static void see_lookup(struct flow flow)
{
	SEE_DATAGRAM(flow, QUERY);
	SEE_DATAGRAM(flow_reversed(flow), DNS_ANSWER);
}

Test(suggestions, dns_gets_limits_above_its_queries_over_both_transports)
{
	for_each_family(family) {
		struct flow flow = call(client(family, 1, 1), 53);

		for (int i = 0; i < 1000; i++)
			see_lookup(flow);
		see_handshake(flow);
		see_many(SEGMENT(flow, OVER_TCP QUERY OVER_TCP QUERY), 1000);
		see(SEGMENT(flow_reversed(flow), OVER_TCP DNS_ANSWER));
		see(SEGMENT(flow_reversed(flow), "the rest of a transfer"));
	}
	expect_matches("udp/53, tcp/53");

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);
	json_auto_t *of_queries = proposed(DEFAULT_HEADROOM, "udp/53=80k pps");
	json_auto_t *of_connections = proposed(DEFAULT_HEADROOM, "400 connections/s");
	const json_t *service = value_at_path(proposal, "services.dns");

	expect_text(text_at(service, "protocol"), "dns");
	expect_number(count_at_path(service, "peak_per_source"), 3000);
	expect_text(text_at(service, "limits.each-client.rate"), "10000 requests/s");
	expect_text(text_at(service, "limits.total.rate"), "20000 requests/s");
	expect_text(text_at(service, "limits.total-connections.rate"), "3000 connections/s");
	expect_text(text_at(of_queries, "services.dns.limits.total.rate"), "60000 requests/s");
	expect_text(text_at(of_connections, "services.dns.limits.total-connections.rate"),
		    "300 connections/s");
}

Test(suggestions, dns_covers_tcp_that_was_not_seen)
{
	see_lookup(visit(1, 5300));
	see_exchange(visit(1, 5301));
	for (uint8_t number = 1; number < 10; number++)
		SEE_DATAGRAM(visit(number, 5300), "a scanner's junk");
	expect_matches("udp/5300, tcp/5300 udp/5301");

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

	expect_text(text_at(proposal, "services.dns-5300.protocol"), "dns");
	expect_text_has(text_at(proposal, "rules"), "A refused query is told to come back");
}

Test(suggestions, a_port_that_carries_something_else_is_not_dns)
{
	see_lookup(visit(1, 5300));
	see_handshake(visit(1, 5300));
	see_talk(visit(1, 5300), TLS, TLS);
	// A scanner's query, to a server that answers it otherwise and to one that never answers.
	SEE_DATAGRAM(visit(1, 6000), QUERY);
	SEE_DATAGRAM(flow_reversed(visit(1, 6000)), "what was that?");
	SEE_DATAGRAM(visit(1, 514), QUERY);
	for (int i = 0; i < 10; i++)
		SEE_DATAGRAM(visit(2, 514), "<13>a line of the log");
	// The host's own lookups.
	see_lookup(own_call(EPHEMERAL, 53));
	expect_matches("tcp/5300 udp/514 udp/5300 udp/6000");
}

Test(suggestions, only_a_port_that_carries_nothing_else_is_http)
{
	static const struct {
		const char *name;
		bool is_http;
		struct {
			bool is_opened;
			const char *question, *answer;
		} flows[2];
	} cases[] = {
		{ "one direction", true, { { true, REQUEST, NULL } } },
		{ "mid-connection", true, { { false, REQUEST, ANSWER } } },
		{ "a scanner's TLS",
		  true,
		  { { true, REQUEST, ANSWER }, { true, TLS, BAD_REQUEST } } },
		{ "a scanner's junk", true, { { true, REQUEST, ANSWER }, { true, "junk", NULL } } },
		{ "a lost packet", true, { { true, REQUEST, ANSWER }, { true, REQUEST, "body" } } },
		{ "an older upload",
		  true,
		  { { true, REQUEST, ANSWER }, { false, "body", ANSWER } } },
		{ "an older WebSocket",
		  true,
		  { { true, REQUEST, "HTTP/1.1 101 Switching" }, { false, "ping", "pong" } } },
		{ "an older stranger",
		  false,
		  { { true, REQUEST, ANSWER }, { false, "ping", "pong" } } },
		{ "TLS too", false, { { true, REQUEST, ANSWER }, { true, TLS, TLS } } },
		{ "TLS too, in one direction",
		  false,
		  { { true, REQUEST, NULL }, { true, TLS, NULL } } },
		{ "HTTP/2 too",
		  false,
		  { { true, REQUEST, ANSWER }, { true, "PRI * HTTP/2.0\r\n\r\n", "frames" } } },
		{ "a scanner at TLS", false, { { true, REQUEST, BAD_REQUEST } } },
		{ "a scanner at Redis", false, { { true, REQUEST, "-ERR unknown command\r\n" } } },
		{ "RTSP", false, { { true, "OPTIONS * RTSP/1.0\r\n\r\n", NULL } } },
	};

	for_each_case(one, cases) {
		seen.count = 0;
		for (uint8_t i = 0; i < 2 && one->flows[i].question; i++) {
			if (one->flows[i].is_opened)
				see_handshake(visit(i, 8000));
			see_talk(visit(i, 8000), one->flows[i].question, one->flows[i].answer);
		}

		json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

		expect_number(has_path(proposal, "services.tcp-8000", "protocol"), one->is_http,
			      "For %s.", one->name);
	}
}

Test(suggestions, cleartext_http_is_a_service_apart_from_tls)
{
	for (unsigned port = 8000; port <= 8001; port++)
		see_handshake(visit(1, port));
	see_handshake(visit(1, 80));
	see_handshake(visit(1, 443));
	see_talk(visit(1, 80), REQUEST, ANSWER);
	see_talk(visit(1, 8000), REQUEST, ANSWER);
	expect_matches("tcp/80 tcp/443 tcp/8000 tcp/8001");

	json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);

	expect_text(text_at(proposal, "services.http.protocol"), "http");
	cr_expect(!has_path(proposal, "services.web", "protocol"));
}

Test(suggestions, a_proxy_gets_no_limit_per_source)
{
	const struct {
		struct prefix source;
		const char *opening, *request;
		size_t missing_bytes, limits;
	} cases[] = {
		{ client(FAMILY_V4, 1, 1), REQUEST, FORWARDED, 0, 2 },
		{ client(FAMILY_V6, 1, 1), "PROXY UNKNOWN\r\n", REQUEST, 0, 2 },
		{ server(FAMILY_V4, 1), REQUEST, REQUEST, 0, 2 },
		{ client(FAMILY_V4, 1, 1), REQUEST, "GET / HTTP/1.1\r\nHo", 500, 4 },
		// One forged header makes no proxy.
		{ client(FAMILY_V4, 1, 1), FORWARDED, REQUEST, 0, 5 },
	};

	for_each_case(one, cases) {
		struct flow flow = call(one->source, 80);
		struct frame request = saying(flow, one->request);

		seen.count = 0;
		see_handshake(flow);
		see(saying(flow, one->opening));
		see_many(with_ip_bytes(request, frame_ip_bytes(&request) + one->missing_bytes), 20);

		json_auto_t *proposal = proposed(DEFAULT_HEADROOM, NULL);
		const json_t *limits = value_at_path(proposal, "services.web.limits");
		bool is_direct = one->limits == 5;

		expect_number(json_object_size(limits), one->limits, "For %s.", one->request);
		expect_number(json_object_get(limits, "each-client-requests") != NULL, is_direct);
		expect_number(strstr(text_at(proposal, "rules"), "`proxies`") == NULL, is_direct);
		expect_text(text_at(limits, "total-requests.rate"), "20000 requests/s");
	}
}

Test(suggestions, a_load_test_in_requests_leaves_room_for_a_page)
{
	see_handshake(visit(1, 80));
	see_talk(visit(1, 80), REQUEST, ANSWER);

	json_auto_t *requests = proposed(DEFAULT_HEADROOM, "100 requests/s");
	json_auto_t *connections = proposed(DEFAULT_HEADROOM, "100 connections/s");
	const json_t *limits = value_at_path(requests, "services.web.limits");

	expect_text(text_at(limits, "total-requests.rate"), "75 requests/s");
	expect_number(count_at_path(limits, "total-requests.burst"), 200);
	expect_number(count_at_path(limits, "each-client-requests.burst"), 200);
	expect_text(text_at(connections, "services.web.limits.total-requests.rate"),
		    "20000 requests/s");
}

Test(suggestions, a_wrong_load_test_is_explained)
{
	static const char *const cases[][2] = {
		{ "wen=100", "did you mean web?" },    { "ssh=100", "lock you out" },
		{ "dns=5 cps", "limited in packets" }, { "1 Gbit/s", "is not a rate of" },
		{ "fast", "is not a rate of" },	       { "", "is not a rate of" },
		{ "=100", "names no service" },	       { "0", "refuse nearly everything" },
	};

	see_web_and_dns();
	for_each_case(one, cases) {
		AUTO_PROPOSAL proposal = { 0 };
		struct error error = { 0 };

		expect_number(try_propose(1, (*one)[0], &proposal, &error), -1);
		expect_text_has(error.text, (*one)[1]);
	}
}

Test(suggestions, headroom_is_a_factor_or_a_percentage)
{
	static const char *const right[] = { "1.5", "1.5x", "50%" };
	static const char *const wrong[] = { "", "%", "0.5", "-2", "2y", "1.2.3", "nan", "1e9" };
	struct error error;
	double factor;

	for_each_case(text, right) {
		assert_succeeds(headroom_parse(*text, &factor, &error), error);
		expect_number(factor, 1.5);
	}
	for_each_case(text, wrong)
		expect_number(headroom_parse(*text, &factor, &error), -1, "For '%s'.", *text);
}

Test(suggestions, the_host_is_guessed_in_each_family)
{
	AUTO_FREE struct host_votes *votes = host_votes_new();
	struct prefix elected[FAMILY_COUNT];

	for (uint32_t number = 0; number < 100000; number++)
		see(udp_frame(call(stranger(FAMILY_V4, number), 53)));
	see_handshake(call(client(FAMILY_V6, 1, 1), 8080));
	vector_for_each(summary, &seen)
		host_votes_add(votes, summary);
	cr_assert(host_votes_elect(votes, elected) == FAMILY_COUNT);
	for_each_family(family) {
		struct prefix expected = server(family, 1);

		expect_number(prefix_compare(&elected[family], &expected), 0);
	}
}
