// Keys with a rate or count of their own.
#include "../support/text_builder.h"
#include "lanes.h"

#define EXCEPT(seventh, network, eighth) \
	"per: source, except: {198.18.1.7: " seventh ", '2001:db8:1:7::/64': " seventh \
	", 198.18.1.0/25: " network ", '2001:db8:1::/57': " network ", 198.18.1.8: " eighth \
	", '2001:db8:1:8::/64': " eighth "}"

enum { UNLISTED = 200 };

static const struct {
	uint8_t sender;
	unsigned allowance;
} senders[] = { { 7, 20 }, { 8, 0 }, { 6, 9 }, { 9, 9 }, { 127, 9 }, { 128, 4 }, { UNLISTED, 4 } };

static void expect_own_rates(const struct lane *lane)
{
	for (unsigned round = 0; round < 2; round++) {
		for_each_case(given, senders)
			expect_lane(lane, drain(lane_udp(lane, given->sender)), given->allowance);
		clock_advance(1100 * NS_PER_MS);
	}
	expect_lane(lane, lane_status(lane, "reasons.l"), 2 * ARRAY_LENGTH(senders));
}

static void expect_own_counts(const struct lane *lane)
{
	for_each_case(given, senders)
		for (unsigned i = 0; i <= given->allowance; i++)
			expect_lane(lane, connects(lane_connection(lane, given->sender, i)),
				    i < given->allowance);
}

static void expect_own_cold_start(const struct lane *lane)
{
	expect_lane(lane, drain(lane_udp(lane, 7)), 100);
	expect_lane(lane, drain(lane_udp(lane, UNLISTED)), 10);
}

static void expect_only_exceptions_pass(const struct lane *lane)
{
	expect_lane(lane, drain(lane_udp(lane, 7)), 20);
	expect_lane(lane, drain(lane_udp(lane, UNLISTED)), 0);
}

Test(exceptions, hold_under_every_algorithm_by_the_longest_prefix)
{
	static const struct lane_case cases[] = {
		{ "rate: 4 pps, " EXCEPT("20 pps", "9 pps", "0 pps"), expect_own_rates },
		{ "rate: 4 pps, algorithm: fixed-window, " EXCEPT("20 pps", "9 pps", "0 pps"),
		  expect_own_rates },
		{ "rate: 4 pps, algorithm: sliding-window, " EXCEPT("20 pps", "9 pps", "0 pps"),
		  expect_own_rates },
		{ "concurrent: 4, " EXCEPT("20", "9", "0"), expect_own_counts },
		{ "rate: 30 pps, warm-up: 10s, " EXCEPT("300 pps", "9 pps", "0 pps"),
		  expect_own_cold_start },
		{ "rate: 0 pps, " EXCEPT("20 pps", "9 pps", "0 pps"), expect_only_exceptions_pass },
	};

	check_lanes("", cases, ARRAY_LENGTH(cases));
}

enum { MANY = 10000, SPACING = 3 };

static void add_many_exceptions(struct text *yaml)
{
	char text[PREFIX_TEXT_BYTES];

	text_add(yaml, "  many: {match: udp/1, limits: {l: {per: source, rate: 1 pps, except: {");
	for (unsigned i = 0; i < MANY; i++) {
		struct prefix source = stranger(i % FAMILY_COUNT, i * SPACING);

		text_add(yaml, "'%s': %u pps, ", prefix_format(&source, text), 2 + i % 3);
	}
	text_add(yaml, "}}}}\n");
}

static void expect_ports_and_destinations(enum family family)
{
	static const unsigned by_port[][2] = { { 10, 1 }, { 11, 5 }, { 12, 1 },	  { 13, 3 },
					       { 14, 3 }, { 15, 1 }, { 65535, 2 } };
	struct flow flow = flow_to(client(family, 1, 1), 2);

	for_each_case(port, by_port) {
		struct flow from_port = flow_to(client(family, 1, 1), 3);

		from_port.source_port = (uint16_t)(*port)[0];
		expect_number(drain(udp_frame(flow_to(flow.source, (*port)[0]))), (*port)[1]);
		expect_number(drain(udp_frame(from_port)), (*port)[1]);
	}
	expect_number(drain(outbound(udp_frame(flow))), 1);
	flow.destination = server(family, 2);
	expect_number(drain(outbound(udp_frame(flow))), 6);
	clock_advance(NS_PER_SECOND);
}

#define PORTS "rate: 1 pps, except: {11: 5 pps, 13-14: 3 pps, 65535: 2 pps}"

Test(exceptions, can_be_ports_destinations_or_ten_thousand_sources)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services:\n"
			"  ports: {match: udp/10-65535, limits: {l: {per: port, " PORTS "}}}\n"
			"  from-ports: {match: udp/3, limits: {l: {per: source-port, " PORTS "}}}\n"
			"  servers: {match: udp/2, direction: out, limits: {l: {per: destination, "
			"rate: 1 pps, except: {198.19.0.2: 6 pps, '2001:db8:ffff::2': 6 pps}}}}\n");
	add_many_exceptions(&yaml);
	load_rules(COARSE_TICK_NS, yaml.data);
	for_each_family(family)
		expect_ports_and_destinations(family);
	for (unsigned i = 0; i < MANY; i++) {
		enum family family = i % FAMILY_COUNT;

		expect_number(drain(udp_frame(flow_to(stranger(family, i * SPACING), 1))),
			      2 + i % 3, "For exception %u.", i);
		expect_number(drain(udp_frame(flow_to(stranger(family, i * SPACING + 1), 1))), 1,
			      "Beside exception %u.", i);
	}
}
