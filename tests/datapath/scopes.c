// Which rules a packet meets: lists, top-level limits, directions and dry runs.
#include "fixture.h"

static struct frame from(enum family family, uint8_t network, uint8_t number, unsigned port)
{
	return udp_frame(flow_to(client(family, network, number), port));
}

Test(scopes, lists_decide_by_the_longest_prefix)
{
	load_rules(COARSE_TICK_NS,
		   "deny: [198.18.1.0/24, 198.18.2.9, '2001:db8:1::/48', '2001:db8:2:9::1']\n"
		   "allow: [198.18.1.7, 198.18.2.0/24, '2001:db8:1:7::/64', '2001:db8:2::/48']\n"
		   "proxies: [198.18.3.0/24, '2001:db8:3::/48']\n"
		   "services:\n"
		   "  shut: {match: tcp/22, limits: {l: {rate: 0 pps}}}\n"
		   "  dns:\n"
		   "    match: udp/53\n"
		   "    limits:\n"
		   "      source: {per: source, rate: 1 pps}\n"
		   "      network: {per: network, rate: 2 pps}\n"
		   "      total: {rate: 10 pps}\n"
		   "  calls: {direction: out, match: udp/1000, limits: {l: {rate: 1 pps}}}\n");
	for_each_family(family) {
		struct flow allowed = flow_to(client(family, 1, 7), 22);

		clock_advance(NS_PER_SECOND);
		expect_action(from(family, 1, 6, 53), "none: refused by deny");
		expect_action(from(family, 1, 8, 9), "none: refused by deny");
		expect_action(from(family, 2, 9, 53), "none: refused by deny");
		expect_action(from(family, 0, 255, 9), "none: passed");
		expect_number(passed_of(100, tcp_frame(allowed, TCP_BIT_SYN)), 100);
		expect_number(passed_of(100, from(family, 2, 8, 53)), 100);

		// Neither the allowed nor the denied were charged, and a proxy meets only the
		// total.
		expect_number(drain(from(family, 4, 1, 53)), 1);
		expect_number(drain(from(family, 3, 1, 53)), 9);
		expect_action(from(family, 3, 2, 53), "dns: refused by total");

		// On the way out, only `allow` has a say.
		expect_number(passed_of(5, outbound(udp_frame(flow_reversed(allowed)))), 5);
		expect_number(
			drain(outbound(udp_frame(flow_reversed(flow_to(client(family, 1, 6), 9))))),
			1);
	}
	expect_status("reasons.deny", 6);
}

Test(scopes, top_level_limits_span_everything_inbound_and_nothing_outbound)
{
	load_rules(COARSE_TICK_NS, "limits: {everyone: {per: source, rate: 10 pps}}\n"
				   "services:\n"
				   "  dns: {match: udp/53, limits: {own: {rate: 4 pps}}}\n"
				   "  calls:\n"
				   "    direction: out\n"
				   "    match: udp/53\n"
				   "    to: [198.18.1.0/24, '2001:db8:1::/48']\n"
				   "    limits: {each-server: {per: destination, rate: 20 pps}}\n");
	for_each_family(family) {
		struct flow call = { server(family, 1), client(family, 1, 1), CLIENT_PORT, 53 };

		clock_advance(NS_PER_SECOND);
		expect_number(passed_of(50, from(family, 1, 1, 53)), 4);
		expect_number(drain(from(family, 1, 1, 9)), 6);
		expect_action(from(family, 1, 1, 9), "none: refused by everyone");

		// What the top level refuses is not charged to the service.
		expect_number(drain(from(family, 1, 2, 9)), 10);
		clock_advance(NS_PER_SECOND);
		expect_number(drain(from(family, 1, 2, 9)), 10);
		expect_action(from(family, 1, 2, 53), "dns: refused by everyone");
		expect_number(drain(from(family, 1, 3, 53)), 4);

		expect_number(drain(outbound(udp_frame(call))), 20);
		expect_action(outbound(udp_frame(call)), "calls: refused by each-server");
		call.destination = client(family, 1, 2);
		expect_action(outbound(udp_frame(call)), "calls: passed");
		call.destination = client(family, 2, 1);
		expect_number(passed_of(50, outbound(udp_frame(call))), 50);
	}
	expect_status("limits.everyone.refused", 2 * 5);
	expect_between(program_memory_bytes(&loaded_simulator()->program), 1, 33 << 20);
}

Test(scopes, a_dry_limit_or_service_counts_and_refuses_nothing)
{
	load_rules(COARSE_TICK_NS,
		   "services:\n"
		   "  trial: {match: udp/1, dry-run: true, limits: {l: {rate: 2 pps}}}\n"
		   "  mixed:\n"
		   "    match: udp/2\n"
		   "    limits: {tighter: {rate: 2 pps, dry-run: true}, real: {rate: 5 pps}}\n");
	for_each_family(family) {
		clock_advance(NS_PER_SECOND);
		expect_number(passed_of(9, from(family, 1, 1, 1)), 9);
		expect_action(from(family, 1, 1, 1), "trial: passed, would be refused by l");
		expect_number(passed_of(9, from(family, 1, 1, 2)), 5);
		expect_action(from(family, 1, 1, 2), "mixed: refused by real");
	}
	expect_status("services.trial.would_refuse", 2 * 8);
	expect_status("services.trial.refused", 0);
	expect_status("services.mixed.would_refuse", 2 * 3);
	expect_status("services.mixed.refused", 2 * 5);
}

Test(scopes, a_top_level_dry_run_covers_lists_budgets_and_both_directions)
{
	load_rules(COARSE_TICK_NS,
		   "dry-run: true\n"
		   "deny: [198.18.1.0/24, '2001:db8:1::/48']\n"
		   "stray: 0 pps\n"
		   "limits: {top: {rate: 0 cps}}\n"
		   "services:\n"
		   "  dns: {match: udp/53, limits: {l: {rate: 0 pps}}}\n"
		   "  calls: {match: udp/53, direction: out, limits: {l: {rate: 0 pps}}}\n");
	for_each_family(family) {
		expect_action(from(family, 1, 1, 53), "none: passed, would be refused by deny");
		expect_action(from(family, 2, 1, 53), "dns: passed, would be refused by l");
		expect_action(outbound(from(family, 2, 1, 53)),
			      "calls: passed, would be refused by l");
		expect_action(tcp_frame(flow_to(client(family, 2, 1), 9), TCP_BIT_SYN),
			      "none: passed, would be refused by top");
		expect_action(claiming_ip_bytes(from(family, 2, 1, 53), 999),
			      "stray: passed, would be refused by stray");
	}
	expect_status("refused", 0);
	expect_status("would_refuse", 10);
}
