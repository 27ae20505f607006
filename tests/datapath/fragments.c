#include "fixture.h"

enum { FRAGMENT_BYTES = 1000 };

static struct frame fragment(struct flow flow, uint16_t id, size_t index)
{
	struct frame frame = ip_frame(flow);

	frame_add_fragment(&frame, id, index * FRAGMENT_BYTES, true);
	if (index)
		frame_add_protocol(&frame, IPPROTO_UDP, 0);
	else
		frame_add_udp(&frame, flow);
	return with_ip_bytes(frame, FRAGMENT_BYTES);
}

static const char rules[] =
	"stray: 5 pps\n"
	"deny: [198.18.9.0/24, '2001:db8:9::/48']\n"
	"services:\n"
	"  dns: {match: udp/53, limits: {l: {per: source, rate: 2 pps}}}\n"
	"  bulk: {match: udp/54, limits: {l: {per: [source, port], rate: 1 kB/s, burst: 3 kB}}}\n"
	"  trial: {match: udp/55, dry-run: true, limits: {l: {rate: 0 pps}}}\n"
	"  calls: {match: udp/53, direction: out, limits: {l: {rate: 0 pps}}}\n";

Test(fragments, share_the_fate_of_their_first)
{
	load_rules(COARSE_TICK_NS, rules);
	for_each_family(family) {
		struct flow dns = flow_to(client(family, 1, 1), 53);
		struct flow bulk = flow_to(client(family, 1, 1), 54);
		struct flow trial = flow_to(client(family, 1, 1), 55);

		for (size_t index = 0; index < 4; index++) {
			expect_action(fragment(dns, 1, index), "dns: passed");
			expect_action(fragment(dns, 2, index), "dns: passed");
			expect_action(fragment(dns, 3, index), "dns: refused by l");
			expect_action(fragment(trial, 4, index),
				      "trial: passed, would be refused by l");
			expect_action(outbound(fragment(dns, 5, index)), "calls: refused by l");
		}

		// A datagram that has begun is let through whole, and its bytes are then owed.
		for (size_t index = 0; index < 6; index++)
			expect_action(fragment(bulk, 6, index), "bulk: passed");
		clock_advance(3 * NS_PER_SECOND);
		expect_action(udp_frame(bulk), "bulk: refused by l");
		clock_advance(NS_PER_SECOND);
		expect_number(drain(with_ip_bytes(udp_frame(bulk), 100)), 10);
	}
}

// The first claims no more than it holds, so the rest are charged as they come.
Test(fragments, pass_a_window_that_is_smaller_than_one_of_them_and_repay_it)
{
	load_rules(
		COARSE_TICK_NS,
		"services:\n"
		"  fixed: {match: udp/1, limits: {l: {rate: 600 B/s, algorithm: fixed-window}}}\n"
		"  sliding: {match: udp/2, limits: {l: {rate: 600 B/s, algorithm: "
		"sliding-window}}}\n");
	for (unsigned port = 1; port <= 2; port++) {
		struct flow flow = flow_to(client(FAMILY_V4, 1, 1), port);

		for (size_t index = 0; index < 12; index++)
			cr_expect(passes(fragment(flow, 1, index)), "Port %u, fragment %zu.", port,
				  index);
		clock_advance(18 * NS_PER_SECOND);
		cr_expect(!passes(udp_frame(flow)), "Port %u.", port);
		clock_advance(4 * NS_PER_SECOND);
		cr_expect(passes(udp_frame(flow)), "Port %u.", port);
	}
}

Test(fragments, without_a_first_share_the_stray_budget)
{
	load_rules(COARSE_TICK_NS, rules);
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), 53), elsewhere = flow;

		expect_action(fragment(flow, 1, 0), "dns: passed");
		expect_action(fragment(flow, 2, 1), "stray: passed");
		expect_action(fragment(flow_to(client(family, 1, 2), 53), 1, 1), "stray: passed");
		elsewhere.destination = server(family, 2);
		expect_action(fragment(elsewhere, 1, 1), "stray: passed");
		expect_action(fragment(flow_to(client(family, 9, 1), 53), 1, 1),
			      "none: refused by deny");
		expect_number(drain(fragment(flow, 2, 1)), 2);

		// One first fragment vouches for one datagram's worth, and not for long.
		expect_between(passed_of(1000, fragment(flow, 1, 1)), 65536 / 576, 200);
		expect_action(fragment(flow, 1, 1), "stray: refused by stray");
		expect_action(fragment(flow, 3, 0), "dns: passed");
		clock_advance(60 * NS_PER_SECOND);
		expect_action(fragment(flow, 3, 1), "stray: passed");
		clock_advance(NS_PER_SECOND);
	}
}

enum { DEFAULT_STRAY_BURST = 1000 };

static struct frame tcp_tail(struct flow flow)
{
	struct frame frame = ip_frame(flow);

	frame_add_fragment(&frame, 1, FRAGMENT_BYTES, false);
	frame_add_protocol(&frame, IPPROTO_TCP, 8);
	return frame;
}

Test(fragments, past_the_default_stray_budget_meet_the_broad_rules)
{
	load_rules(COARSE_TICK_NS,
		   "services:\n"
		   "  low: {match: [udp/0-99, tcp/0-99], limits: {l: {rate: 0 pps}}}\n"
		   "  zero: {match: [udp, tcp], from-port: 0, limits: {l: {rate: 0 pps}}}\n"
		   "  rest: {match: udp, from: [198.18.1.0/24, '2001:db8:1::/48'],\n"
		   "         limits: {l: {per: source, rate: 3 pps}}}\n");
	for_each_family(family) {
		struct flow covered = flow_to(client(family, 1, 1), 53);

		clock_advance(NS_PER_SECOND);
		expect_number(drain(fragment(covered, 1, 1)), DEFAULT_STRAY_BURST + 3);
		expect_action(fragment(covered, 1, 1), "rest: refused by l");
		expect_action(fragment(flow_to(client(family, 1, 2), 53), 1, 1), "rest: passed");
		expect_action(fragment(flow_to(client(family, 2, 1), 53), 1, 1), "stray: passed");
		expect_action(tcp_tail(covered), "stray: passed");
	}
}

Test(fragments, that_are_refused_displace_none_that_passed)
{
	enum { DATAGRAMS = 20, FLOOD_PACKETS = 4 * FRAGMENT_SLOTS };
	struct flow open = flow_to(client(FAMILY_V4, 1, 1), 53);
	struct flow shut = flow_to(client(FAMILY_V4, 1, 1), 54);

	load_rules(COARSE_TICK_NS, "stray: 0 pps\n"
				   "services:\n"
				   "  open: {match: udp/53}\n"
				   "  shut: {match: udp/54, limits: {l: {rate: 0 pps}}}\n");
	for (unsigned id = 0; id < DATAGRAMS; id++)
		cr_assert(passes(fragment(open, (uint16_t)id, 0)));
	for (uint32_t i = 0; i < FLOOD_PACKETS; i++)
		cr_assert(!passes(fragment(flow_to(stranger(FAMILY_V4, i), 54), 1, 0)));
	for (unsigned id = 0; id < DATAGRAMS; id++)
		expect_action(fragment(open, (uint16_t)id, 1), "open: passed");

	// Of two firsts with one identifier, the later decides.
	passes(fragment(shut, 1, 0));
	expect_action(fragment(open, 1, 1), "shut: refused by l");
	passes(fragment(open, 1, 0));
	expect_action(fragment(open, 1, 1), "open: passed");
}

Test(fragments, that_split_a_header_are_always_refused)
{
	load_rules(COARSE_TICK_NS, rules);
	for_each_family(family) {
		struct frame first = ip_frame(flow_to(client(family, 1, 1), 80));

		frame_add_fragment(&first, 1, 0, true);
		frame_add_protocol(&first, IPPROTO_TCP, 8);
		expect_action(first, "stray: refused by stray");
		expect_action(fragment(flow_to(client(family, 1, 1), 53), 2, 1), "stray: passed");
	}

	struct frame cut_chain = ip_frame(flow_to(client(FAMILY_V6, 1, 1), 53));

	frame_add_fragment(&cut_chain, 3, 0, true);
	frame_add_extension_header(&cut_chain, IPPROTO_DSTOPTS, 8);
	frame_add_protocol(&cut_chain, IPPROTO_DSTOPTS, 0);
	expect_action(cut_chain, "stray: refused by stray");

	// The link's padding goes on with the chain, and makes it look like a later fragment.
	struct frame padded = cut_chain;

	frame_add_data(&padded, (uint8_t[8]){ 0 }, 8);
	frame_add_fragment(&padded, 4, FRAGMENT_BYTES, false);
	expect_action(claiming_ip_bytes(padded, frame_ip_bytes(&cut_chain)),
		      "stray: refused by stray");
}
