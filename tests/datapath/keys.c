// Which packets share a bucket, and what each limit counts.
#include "../support/text_builder.h"
#include "fixture.h"

enum change {
	HOST_BITS,
	SOURCE,
	NEAR_NETWORK,
	FAR_NETWORK,
	DESTINATION,
	PORT,
	SOURCE_PORT,
	FAMILY
};

#define BIT(change) (1U << (change))
#define ANY_NETWORK (BIT(NEAR_NETWORK) | BIT(FAR_NETWORK) | BIT(FAMILY))
#define ANY_SOURCE (BIT(SOURCE) | ANY_NETWORK)

static const struct key_case {
	const char *keys;
	unsigned told_apart;
} key_cases[] = {
	{ "", 0 },
	{ "per: source", ANY_SOURCE },
	{ "per: network", ANY_NETWORK },
	{ "per: destination", BIT(DESTINATION) | BIT(FAMILY) },
	{ "per: destination, prefix: {v4: 24, v6: 48}", BIT(FAMILY) },
	{ "per: [source, destination], prefix: {v4: 24, v6: 48}", ANY_NETWORK | BIT(DESTINATION) },
	{ "per: port", BIT(PORT) },
	{ "per: source-port", BIT(SOURCE_PORT) },
	{ "per: [source, port]", ANY_SOURCE | BIT(PORT) },
	{ "per: [network, destination, source-port]",
	  ANY_NETWORK | BIT(DESTINATION) | BIT(SOURCE_PORT) },
	{ "per: source, prefix: {v6: 128}", ANY_SOURCE | BIT(HOST_BITS) },
	{ "per: source, prefix: {v4: 30, v6: 62}", ANY_NETWORK },
	{ "per: network, prefix: {v4: 22, v6: 46}", BIT(FAR_NETWORK) | BIT(FAMILY) },
};

static struct flow changed(struct flow flow, enum change change)
{
	enum family family = flow.source.family;

	if (change == HOST_BITS)
		flow.source.address[15] ^= 1;
	if (change == SOURCE)
		flow.source = client(family, 1, 2);
	if (change == NEAR_NETWORK || change == FAR_NETWORK)
		flow.source = client(family, change == NEAR_NETWORK ? 3 : 4, 1);
	if (change == DESTINATION)
		flow.destination = server(family, 2);
	if (change == FAMILY)
		flow = flow_to(client(!family, 1, 1), flow.destination_port);
	if (change == PORT)
		flow.destination_port++;
	if (change == SOURCE_PORT)
		flow.source_port++;
	return flow;
}

Test(keys, each_per_tells_apart_what_it_names_and_nothing_else)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services:\n");
	for (unsigned i = 0; i < ARRAY_LENGTH(key_cases); i++)
		text_add(&yaml, "  s%u: {match: udp/%u-%u, limits: {l: {rate: 1 pps, %s}}}\n", i,
			 2 * i, 2 * i + 1, key_cases[i].keys);
	load_rules(COARSE_TICK_NS, yaml.data);
	for_each_case(key, key_cases) {
		for_each_family(family) {
			struct flow flow =
				flow_to(client(family, 1, 1), 2 * (unsigned)(key - key_cases));

			for (enum change change = family == FAMILY_V6 ? HOST_BITS : SOURCE;
			     change <= FAMILY; change++) {
				clock_advance(NS_PER_SECOND);
				expect_number(drain(udp_frame(flow)), 1);
				expect_number(passes(udp_frame(changed(flow, change))),
					      key->told_apart >> change & 1,
					      "With '%s', family %d, change %d.", key->keys, family,
					      change);
			}
		}
	}
}

Test(keys, one_source_has_one_budget_in_packets_and_in_bytes)
{
	load_rules(COARSE_TICK_NS, "services:\n"
				   "  game:\n"
				   "    match: udp/1\n"
				   "    limits:\n"
				   "      pps: {per: source, rate: 100 pps}\n"
				   "      bps: {per: source, rate: 160 kbit/s, burst: 20 kB}\n");
	for_each_family(family) {
		struct flow small = flow_to(client(family, 1, 1), 1);
		struct flow large = flow_to(client(family, 1, 2), 1);
		unsigned small_passed = 0, large_passed = 0;

		for (uint16_t port = 1000; port < 2000; port++) {
			small.source_port = large.source_port = port;
			small_passed += passes(with_ip_bytes(udp_frame(small), 100));
			large_passed += passes(with_ip_bytes(udp_frame(large), 1500));
		}
		expect_number(small_passed, 100);
		expect_number(large_passed, 13);
		// The refused packets were charged to neither limit: 500 bytes are left.
		expect_action(with_ip_bytes(udp_frame(large), 501), "game: refused by bps");
		expect_action(with_ip_bytes(udp_frame(large), 500), "game: passed");
	}
	expect_status("services.game.reasons.pps", 2 * 900);
	expect_status("services.game.reasons.bps", 2 * 988);
	expect_status("services.game.passed_bytes", 2 * (100 * 100 + 20000));
}

Test(keys, a_connection_rate_counts_only_syns_and_only_their_senders)
{
	static const uint8_t not_new[] = { TCP_BIT_ACK, TCP_BIT_SYN | TCP_BIT_ACK, TCP_BIT_RST,
					   TCP_BIT_FIN | TCP_BIT_ACK, 0 };
	enum { ECN_BITS = 0xc0 };

	load_rules(COARSE_TICK_NS,
		   "services:\n"
		   "  ssh: {match: [tcp/22, udp/22], limits: {l: {per: source, rate: 2 cps}}}\n"
		   "  shut: {match: tcp/23, limits: {l: {rate: 0 cps}}}\n");
	for_each_family(family) {
		struct flow flood = flow_to(client(family, 1, 1), 22);
		struct flow calm = flow_to(client(family, 1, 2), 22);

		for (int second = 0; second < 10; second++) {
			clock_advance(NS_PER_SECOND);
			expect_number(passed_of(50, tcp_frame(flood, TCP_BIT_SYN)), 2);
			cr_expect(passes(tcp_frame(calm, TCP_BIT_SYN)));
		}
		expect_action(tcp_frame(flood, TCP_BIT_SYN | ECN_BITS), "ssh: refused by l");
		expect_action(udp_frame(flood), "ssh: passed");
		for_each_case(bits, not_new)
			expect_action(tcp_frame(flood, *bits), "ssh: passed", "Bits %#x.", *bits);
		calm.destination_port = 23;
		expect_action(tcp_frame(calm, TCP_BIT_SYN), "shut: refused by l");
		expect_action(tcp_frame(calm, TCP_BIT_ACK), "shut: passed");
	}
}
