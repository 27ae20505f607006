// The express lane against the general path. It leaves alone a frame with two VLAN tags, so the
// same traffic is run with those and without.
#include "../support/random.h"
#include "forger.h"

enum { PACKETS = 250000, PHASE_PACKETS = 10000, REGULARS = 40 };

static const char rules_text[] =
	"deny: [198.18.0.3, 100.64.0.0/16, '2001:db8:0:3::1']\n"
	"allow: [198.18.0.4, '2001:db8:0:4::1']\n"
	"proxies: [198.18.0.5, '2001:db8:0:5::1']\n" OBVIOUS_SERVICES
	"  source: {match: [udp/1, tcp/1], limits: {l: {per: source, rate: 5 pps}}}\n"
	"  bytes: {match: [udp/2, tcp/2], limits: {l: {per: source, rate: 2 kB/s}}}\n"
	"  budget: {match: [udp/3, tcp/3], limits: {l: {rate: 200 kB/s}}}\n"
	"  free: {match: [udp/4, tcp/4]}\n";

struct arrival {
	struct flow flow;
	uint32_t gap_ns;
	uint16_t bytes;
	uint8_t tcp_bits; // 0 for UDP
	bool passed;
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

static char *status_text(void)
{
	return must_exist(json_dumps(status(), JSON_SORT_KEYS));
}

Test(express, gives_the_verdicts_and_counts_of_the_general_path)
{
	AUTO_FREE struct arrival *arrivals = allocate_zeroed(PACKETS, sizeof(*arrivals));

	load_for_flood(rules_text);
	for (unsigned i = 0; i < PACKETS; i++) {
		arrivals[i] = random_arrival(i);
		clock_advance(arrivals[i].gap_ns);
		arrivals[i].passed = passes(frame_of(&arrivals[i], true));
	}

	AUTO_FREE char *general = status_text();

	load_for_flood(rules_text);
	for (unsigned i = 0; i < PACKETS; i++) {
		clock_advance(arrivals[i].gap_ns);
		if (passes(frame_of(&arrivals[i], false)) != arrivals[i].passed)
			cr_assert_fail("the paths disagree on packet %u, to port %u", i,
				       arrivals[i].flow.destination_port);
	}

	AUTO_FREE char *express = status_text();

	expect_text(express, general);
	expect_text_has(express, "retrying strangers");
	expect_between(count_at_path(status(), "services.dns.reasons.all"), PACKETS / 10, PACKETS);
}
