// The same floods and clients, run twice with a difference that must change no verdict.
#include "../support/random.h"
#include "forger.h"

enum { PACKETS = 160000, PHASE_PACKETS = 10000, REGULARS = 40 };

#define UNREACHED_RATE "200000 pps"

// Each service's limits end with %s.
#define RULES \
	"deny: [198.18.0.3, 100.64.0.0/16, '2001:db8:0:3::1']\n" \
	"allow: [198.18.0.4, '2001:db8:0:4::1']\n" \
	"proxies: [198.18.0.5, '2001:db8:0:5::1']\n" \
	"services:\n" \
	"  dns: {match: udp/53, limits: {each: {per: source, rate: 100 pps}, " \
	"all: {rate: 5000 pps}, %1$s}}\n" \
	"  web: {match: tcp/80, limits: {each: {per: source, rate: 20 cps}, " \
	"all: {rate: 1000 cps}, %1$s}}\n" \
	"  source: {match: [udp/1, tcp/1], limits: {l: {per: source, rate: 5 pps}, %1$s}}\n" \
	"  bytes: {match: [udp/2, tcp/2], limits: {l: {per: source, rate: 2 kB/s}, %1$s}}\n" \
	"  budget: {match: [udp/3, tcp/3], limits: {l: {rate: 200 kB/s}, %1$s}}\n" \
	"  free: {match: [udp/4, tcp/4], limits: {l: {per: source, rate: 9000 pps}, %1$s}}\n"

struct arrival {
	struct flow flow;
	uint32_t gap_ns;
	uint16_t bytes;
	uint8_t tcp_bits; // 0 for UDP
	bool passed;
	bool was_answered;
};

// Calm, in which clients become known, is followed by floods and by lulls that outlast a contest.
static struct arrival random_arrival(unsigned index)
{
	static const unsigned ports[] = { DNS_PORT, DNS_PORT, DNS_PORT, WEB_PORT, 1, 2, 3, 4, 5 };
	static const uint8_t tcp_bits[] = { TCP_BIT_SYN, TCP_BIT_SYN, TCP_BIT_ACK, TCP_BIT_RST };
	bool is_calm = index / PHASE_PACKETS % 8 == 0;
	unsigned port = RANDOM_ITEM(ports);
	bool is_tcp = port == WEB_PORT || (port != DNS_PORT && random_one_in(3));
	struct arrival arrival = {
		.flow = forged_flow(port),
		.gap_ns = (uint32_t)random_below(is_calm ? 2 * NS_PER_MS : 40000),
		.bytes = (uint16_t)random_between(60, 400),
		.tcp_bits = is_tcp ? RANDOM_ITEM(tcp_bits) : 0,
	};

	if (is_calm || random_one_in(10))
		arrival.flow = client_flow((unsigned)random_below(REGULARS), port);
	else if (random_one_in(10))
		arrival.flow = client_flow((unsigned)random_below(4000), port);
	arrival.flow.source_port += (uint16_t)random_below(2);
	return arrival;
}

static struct frame frame_of(const struct arrival *arrival, bool is_tagged)
{
	struct frame frame = frame_ethernet();

	if (is_tagged) {
		frame_add_vlan(&frame, ETH_P_8021AD);
		frame_add_vlan(&frame, ETH_P_8021Q);
	}
	frame_add_ip(&frame, arrival->flow);
	if (arrival->tcp_bits)
		frame_add_tcp(&frame, arrival->flow, arrival->tcp_bits);
	else
		frame_add_udp(&frame, arrival->flow);
	return with_ip_bytes(frame, arrival->bytes);
}

// Both runs have the same limits, so that their hashes have the same salts.
static void load_with_dry_runs_at(const char *rate)
{
	AUTO_FREE char *dry_limits =
		format_text("dry-all: {rate: %1$s, dry-run: true}, "
			    "dry-each: {per: source, rate: %1$s, dry-run: true, "
			    "ban: {after: 1, for: 1h, unproven: true}}",
			    rate);
	AUTO_FREE char *yaml = format_text(RULES, dry_limits);

	load_for_flood(yaml);
}

static void send_arrival(struct arrival *arrival, bool is_tagged)
{
	struct simulated_outcome outcome;

	clock_advance(arrival->gap_ns);
	arrival->passed = passes_with(frame_of(arrival, is_tagged), &outcome);
	arrival->was_answered = outcome.answer_bytes;
}

static struct arrival *run_plainly(void)
{
	struct arrival *arrivals = allocate_zeroed(PACKETS, sizeof(*arrivals));

	load_with_dry_runs_at(UNREACHED_RATE);
	for (unsigned i = 0; i < PACKETS; i++) {
		arrivals[i] = random_arrival(i);
		send_arrival(&arrivals[i], false);
	}
	expect_between(count_at_path(status(), "services.dns.reasons.all"), PACKETS / 10, PACKETS);
	return arrivals;
}

static void expect_same_verdicts(const struct arrival *arrivals, bool is_tagged)
{
	for (unsigned i = 0; i < PACKETS; i++) {
		struct arrival again = arrivals[i];

		send_arrival(&again, is_tagged);
		if (again.passed != arrivals[i].passed ||
		    again.was_answered != arrivals[i].was_answered)
			cr_assert_fail("packet %u, to port %u, is treated otherwise", i,
				       again.flow.destination_port);
	}
}

static char *status_text(void)
{
	return must_exist(json_dumps(status(), JSON_SORT_KEYS));
}

// The parser reads the usual headers inline, and the others by a call.
Test(invariance, vlan_tags_change_no_verdict_or_count)
{
	AUTO_FREE struct arrival *arrivals = run_plainly();
	AUTO_FREE char *untagged = status_text();

	load_with_dry_runs_at(UNREACHED_RATE);
	expect_same_verdicts(arrivals, true);

	AUTO_FREE char *tagged = status_text();

	expect_text(tagged, untagged);
	expect_text_has(tagged, "retrying strangers");
}

Test(invariance, a_dry_run_changes_no_verdict)
{
	AUTO_FREE struct arrival *arrivals = run_plainly();

	expect_status("would_refuse", 0);
	load_with_dry_runs_at("20 pps");
	expect_same_verdicts(arrivals, false);
	expect_between(count_at_path(status(), "would_refuse"), PACKETS / 10, PACKETS);
}
