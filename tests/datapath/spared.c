// What a broad rule never starves: essential traffic, and replies to this host.
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "datapath/load/kernel.h"
#include "fixture.h"

enum { ICMP6_MLD2_REPORT = 143 };

static const struct icmp_case {
	enum family family;
	uint8_t type;
	uint8_t hop_limit;
	const char *action;
} icmp_cases[] = {
	{ FAMILY_V4, ICMP_DEST_UNREACH, 60, "icmp-errors: passed" },
	{ FAMILY_V4, ICMP_TIME_EXCEEDED, 60, "icmp-errors: passed" },
	{ FAMILY_V4, ICMP_PARAMETERPROB, 60, "icmp-errors: passed" },
	{ FAMILY_V6, ICMP6_DST_UNREACH, 60, "icmp-errors: passed" },
	{ FAMILY_V6, ICMP6_PACKET_TOO_BIG, 60, "icmp-errors: passed" },
	{ FAMILY_V6, ICMP6_PARAM_PROB, 60, "icmp-errors: passed" },
	{ FAMILY_V6, ND_ROUTER_ADVERT, 255, "neighbour-discovery: passed" },
	{ FAMILY_V6, ND_NEIGHBOR_SOLICIT, 255, "neighbour-discovery: passed" },
	{ FAMILY_V6, ND_NEIGHBOR_ADVERT, 255, "neighbour-discovery: passed" },
	{ FAMILY_V6, MLD_LISTENER_QUERY, 1, "multicast-membership: passed" },
	{ FAMILY_V6, ICMP6_MLD2_REPORT, 1, "multicast-membership: passed" },
	{ FAMILY_V4, ICMP_ECHO, 255, NULL },
	{ FAMILY_V4, ND_NEIGHBOR_SOLICIT, 255, NULL },
	{ FAMILY_V6, ICMP6_ECHO_REQUEST, 255, NULL },
	{ FAMILY_V6, ND_NEIGHBOR_SOLICIT, 254, NULL }, // has crossed a router
	{ FAMILY_V6, MLD_LISTENER_QUERY, 60, NULL },
};

static struct flow between_ports(struct flow flow, uint16_t source, uint16_t destination)
{
	flow.source_port = source;
	flow.destination_port = destination;
	return flow;
}

// `ordinary` is the fate of any other packet from this network.
static void expect_essentials_spared(uint8_t network, const char *ordinary)
{
	struct flow v4 = flow_to(client(FAMILY_V4, network, 1), 0);
	struct flow v6 = flow_to(client(FAMILY_V6, network, 1), 0);
	struct frame alerted = with_hop_limit(ip_frame(v6), 1);

	for_each_case(icmp, icmp_cases)
		expect_action(
			with_hop_limit(icmp_frame(icmp->family == FAMILY_V4 ? v4 : v6, icmp->type),
				       icmp->hop_limit),
			icmp->action ? icmp->action : ordinary, "Type %d.", icmp->type);
	frame_add_extension_header(&alerted, IPPROTO_HOPOPTS, 8);
	frame_add_icmp(&alerted, MLD_LISTENER_QUERY);
	expect_action(alerted, "multicast-membership: passed");
	expect_action(with_hop_limit(protocol_frame(v4, IPPROTO_IGMP), 1),
		      "multicast-membership: passed");
	expect_action(udp_frame(between_ports(v4, 67, 68)), "dhcp: passed");
	expect_action(udp_frame(between_ports(v6, 547, 546)), "dhcp: passed");
	expect_action(udp_frame(between_ports(v4, 53, 68)), ordinary);
	expect_action(udp_frame(between_ports(v4, 68, 67)), ordinary);
	expect_action(udp_frame(between_ports(v6, 67, 68)), ordinary);
}

Test(spared, essential_traffic_passes_rules_that_refuse_everything)
{
	struct flow v4 = flow_to(client(FAMILY_V4, 1, 1), 0),
		    v6 = flow_to(client(FAMILY_V6, 1, 1), 0);
	struct frame solicitation = with_hop_limit(icmp_frame(v6, ND_NEIGHBOR_SOLICIT), 255);
	struct frame arp = frame_ethernet();

	load_rules(COARSE_TICK_NS,
		   "deny: [0.0.0.0/1, 198.18.9.0/24, '::/3', '2001:db8:9::/48']\n"
		   "essential: 50 pps\n"
		   "limits: {top: {rate: 0 pps}}\n"
		   "services:\n"
		   "  all: {match: [icmp, udp, any], limits: {l: {rate: 0 pps}}}\n"
		   "  leaving: {match: any, direction: out, limits: {l: {rate: 0 pps}}}\n");
	expect_essentials_spared(1, "all: refused by l");
	expect_essentials_spared(9, "none: refused by deny");
	frame_add_not_ip(&arp, ETHERTYPE_ARP);
	expect_number(passed_of(200, arp) + passed_of(200, outbound(arp)), 400);
	expect_action(outbound(solicitation), "none: passed");
	expect_action(outbound(udp_frame(between_ports(v4, 68, 67))), "none: passed");
	expect_action(outbound(udp_frame(between_ports(v6, 546, 547))), "none: passed");
	expect_action(outbound(icmp_frame(v4, ICMP_ECHO)), "leaving: refused by l");

	// Each kind has a budget, and a flood of one leaves the others theirs.
	clock_advance(NS_PER_SECOND);
	expect_number(drain(icmp_frame(v6, ICMP6_PACKET_TOO_BIG)), 50);
	expect_action(icmp_frame(v4, ICMP_DEST_UNREACH), "icmp-errors: refused by icmp-errors");
	expect_number(drain(solicitation), 50);
}

enum { DEFAULT_ESSENTIAL_BURST = 10000 };

static void use_up_budget_of(struct frame frame)
{
	clock_advance(NS_PER_SECOND);
	expect_number(passed_of(DEFAULT_ESSENTIAL_BURST, frame), DEFAULT_ESSENTIAL_BURST);
}

Test(spared, essential_traffic_past_its_budget_meets_the_rules)
{
	load_rules(
		COARSE_TICK_NS,
		"deny: [198.18.9.0/24, '2001:db8:9::/48']\n"
		"limits: {top: {per: source, rate: 5 pps}}\n"
		"services:\n"
		"  near: {match: icmp, from: [198.18.2.0/24, '2001:db8:2::/48'], refuse: reject,\n"
		"         limits: {l: {rate: 0 pps}}}\n"
		"  paced: {match: icmp, from: [198.18.3.0/24, '2001:db8:3::/48'],\n"
		"          limits: {l: {rate: 1 pps, queue: 1s}}}\n");
	for_each_family(family) {
		uint8_t type = family == FAMILY_V4 ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG;
		struct frame flood = icmp_frame(flow_to(client(family, 1, 1), 0), type);
		struct frame near = icmp_frame(flow_to(client(family, 2, 1), 0), type);
		struct simulated_outcome outcome;

		use_up_budget_of(flood);
		expect_number(drain(flood), 5);
		expect_action(flood, "none: refused by top");
		expect_action(icmp_frame(flow_to(client(family, 1, 2), 0), type), "none: passed");
		expect_action(icmp_frame(flow_to(client(family, 9, 1), 0), type),
			      "none: refused by deny");
		expect_number(drain(icmp_frame(flow_to(client(family, 3, 1), 0), type)), 2);
		expect_action(near, "near: refused by l");
		cr_expect(!passes_with(near, &outcome) && !outcome.answer_bytes);
		clock_advance(NS_PER_SECOND);
		expect_action(near, "icmp-errors: passed");
	}
}

Test(spared, a_lease_is_renewed_under_a_flood_of_dhcp)
{
	struct flow offer = between_ports(flow_to(client(FAMILY_V4, 1, 1), 0), 67, 68);
	struct flow forged = between_ports(flow_to(client(FAMILY_V4, 2, 1), 0), 67, 68);

	load_rules(COARSE_TICK_NS, "services: {all: {match: any, limits: {l: {rate: 0 pps}}}}");
	use_up_budget_of(udp_frame(forged));
	expect_action(udp_frame(offer), "all: refused by l");
	passes(outbound(udp_frame(flow_reversed(offer))));
	expect_action(udp_frame(offer), "dhcp: passed");
}

#define SPARED "none: passed"
#define NOT_SPARED "all: refused by l"

static uint16_t ephemeral_port(void)
{
	return loaded_simulator()->plan.settings.first_ephemeral_port;
}

static struct flow call(enum family family, uint8_t network, uint16_t local_port)
{
	return (struct flow){ server(family, 1), client(family, network, 1), local_port, 443 };
}

static const char reply_rules[] = "deny: [198.18.9.0/24, '2001:db8:9::/48']\n"
				  "limits: {top: {rate: 0 pps}}\n"
				  "services:\n"
				  "  named: {match: tcp/2000, limits: {l: {rate: 0 pps}}}\n"
				  "  listening: {match: udp/%u}\n"
				  "  all: {match: any, limits: {l: {rate: 0 pps}}}\n";

static void load_reply_rules(void)
{
	struct plan_inputs inputs;
	struct error error;

	assert_succeeds(kernel_plan_inputs(&inputs, &error), error);

	AUTO_FREE char *yaml = format_text(reply_rules, inputs.ephemeral_ports.first + 1);

	load_rules(COARSE_TICK_NS, yaml);
}

static void open_connection(struct flow flow)
{
	cr_expect(passes(outbound(tcp_frame(flow, TCP_BIT_SYN))));
}

static struct frame tcp_reply(struct flow flow)
{
	return tcp_frame(flow_reversed(flow), TCP_BIT_ACK);
}

static void expect_tcp_replies_spared(enum family family)
{
	struct flow flow = call(family, 1, ephemeral_port());

	expect_action(tcp_reply(flow), NOT_SPARED);
	open_connection(flow);
	expect_action(tcp_frame(flow_reversed(flow), TCP_BIT_SYN | TCP_BIT_ACK), SPARED);
	expect_action(tcp_frame(flow_reversed(flow), TCP_BIT_SYN), NOT_SPARED);
	expect_action(udp_frame(flow_reversed(flow)), NOT_SPARED);
	expect_action(tcp_reply(call(family, 2, ephemeral_port())), NOT_SPARED);
	expect_action(tcp_reply(between_ports(flow, flow.source_port, 444)), NOT_SPARED);

	passes(outbound(tcp_frame(flow, TCP_BIT_ACK)));
	clock_advance(3 * NS_PER_HOUR);
	expect_action(tcp_reply(flow), SPARED);
	passes(outbound(tcp_frame(flow, TCP_BIT_FIN | TCP_BIT_ACK)));
	expect_action(tcp_reply(flow), SPARED);
	passes(outbound(tcp_frame(flow, TCP_BIT_ACK)));
	clock_advance(NS_PER_HOUR);
	expect_action(tcp_reply(flow), NOT_SPARED);

	open_connection(flow);
	passes(outbound(tcp_frame(flow, TCP_BIT_RST)));
	expect_action(tcp_reply(flow), NOT_SPARED);

	// Answering a connection does not open one.
	passes(outbound(tcp_frame(flow, TCP_BIT_SYN | TCP_BIT_ACK)));
	expect_action(tcp_reply(flow), NOT_SPARED);

	open_connection(call(family, 9, ephemeral_port()));
	expect_action(tcp_reply(call(family, 9, ephemeral_port())), "none: refused by deny");
	open_connection(call(family, 1, 2000));
	expect_action(tcp_reply(call(family, 1, 2000)), "named: refused by l");
}

static struct frame answer_to_datagram(struct flow flow)
{
	cr_expect(passes(outbound(udp_frame(flow))));
	return udp_frame(flow_reversed(flow));
}

static void expect_udp_replies_spared(enum family family)
{
	struct frame answer = answer_to_datagram(call(family, 3, ephemeral_port()));

	expect_action(answer, SPARED);
	clock_advance(30 * NS_PER_SECOND);
	expect_action(answer, SPARED);
	clock_advance(NS_PER_HOUR);
	expect_action(answer, NOT_SPARED);
	expect_action(answer_to_datagram(call(family, 3, 123)), SPARED);
	expect_action(answer_to_datagram(call(family, 3, 1024)), SPARED);
	expect_action(answer_to_datagram(call(family, 3, UINT16_MAX)), SPARED);
	expect_action(answer_to_datagram(call(family, 3, ephemeral_port() + 1)),
		      "listening: passed");
	expect_action(udp_frame(flow_reversed(call(family, 4, 123))), NOT_SPARED);
}

static struct frame echo(struct flow flow, bool is_reply, uint8_t id)
{
	static const uint8_t types[FAMILY_COUNT][2] = { { ICMP_ECHO, ICMP_ECHOREPLY },
							{ ICMP6_ECHO_REQUEST, ICMP6_ECHO_REPLY } };
	struct frame frame = icmp_frame(flow, types[flow.source.family][is_reply]);

	frame.data[frame.header_bytes - sizeof(struct icmphdr) +
		   offsetof(struct icmphdr, un.echo.id)] = id;
	return frame;
}

static void expect_portless_replies_spared(enum family family)
{
	struct flow out = call(family, 5, 0), in = flow_reversed(out);

	// Answering a ping opens nothing.
	passes(outbound(echo(out, true, 1)));
	expect_action(echo(in, true, 1), NOT_SPARED);
	passes(outbound(echo(out, false, 1)));
	expect_action(echo(in, true, 1), SPARED);
	expect_action(echo(in, true, 2), NOT_SPARED);
	expect_action(echo(in, false, 1), NOT_SPARED);
	expect_action(echo(flow_reversed(call(family, 6, 0)), true, 1), NOT_SPARED);

	expect_action(protocol_frame(in, IPPROTO_GRE), NOT_SPARED);
	passes(outbound(protocol_frame(out, IPPROTO_GRE)));
	expect_action(protocol_frame(in, IPPROTO_GRE), SPARED);
	expect_action(protocol_frame(in, IPPROTO_ESP), NOT_SPARED);
	clock_advance(NS_PER_HOUR);
	expect_action(echo(in, true, 1), NOT_SPARED);
	expect_action(protocol_frame(in, IPPROTO_GRE), NOT_SPARED);
}

Test(spared, replies_pass_broad_rules_while_their_flow_lives)
{
	load_reply_rules();
	for_each_family(family) {
		expect_tcp_replies_spared(family);
		expect_udp_replies_spared(family);
		expect_portless_replies_spared(family);
	}
}

static const char serving_rules[] = "services: {all: {match: any, limits: {l: {per: source, rate: "
				    "2 packets/h}}}}";

// The server answers each request that reaches it, and goes on sending for ten minutes.
static void expect_client_held(struct frame request, struct frame answer)
{
	for (unsigned i = 0; i < 5; i++) {
		expect_number(passes(request), i < 2);
		passes(outbound(answer));
	}
	passed_of_steady(10, outbound(answer), 600 * NS_PER_SECOND);
	expect_action(request, NOT_SPARED);
}

Test(spared, the_clients_of_a_server_never_become_replies)
{
	load_rules(COARSE_TICK_NS, serving_rules);
	for_each_family(family) {
		struct flow low = flow_to(client(family, 1, 1), 53);
		struct flow high =
			between_ports(flow_to(client(family, 1, 2), 0), 1024, ephemeral_port());
		struct flow tunnel = flow_to(client(family, 1, 3), 0);
		struct flow redirected = flow_to(client(family, 1, 4), 5060);
		struct flow elsewhere = between_ports(flow_reversed(redirected), 5060, 5062);

		expect_client_held(udp_frame(low), udp_frame(flow_reversed(low)));
		expect_client_held(udp_frame(high), udp_frame(flow_reversed(high)));
		expect_client_held(protocol_frame(tunnel, IPPROTO_GRE),
				   protocol_frame(flow_reversed(tunnel), IPPROTO_GRE));
		elsewhere.source = server(family, 2);
		expect_client_held(udp_frame(redirected), udp_frame(elsewhere));
		expect_action(udp_frame(flow_reversed(elsewhere)), NOT_SPARED);
	}
}

// Any port that a stub resolver or a NAT might pick has had a datagram in the server's name.
Test(spared, forging_a_servers_address_does_not_hold_its_replies)
{
	load_rules(COARSE_TICK_NS, serving_rules);
	for_each_family(family) {
		struct flow query = between_ports(call(family, 1, 0), ephemeral_port(), 53);
		struct frame forged = udp_frame(flow_reversed(query));

		expect_number(drain(forged), 2);
		expect_action(answer_to_datagram(query), SPARED);

		// A server's own port is not taken for a client's.
		struct flow answer = between_ports(call(family, 2, 0), 5060, 53);

		expect_client_held(udp_frame(flow_reversed(answer)), udp_frame(answer));
	}
}

// The flood goes to every port, and takes nearly every place in the table of callers.
Test(spared, a_flood_of_callers_frees_no_client_and_holds_no_reply)
{
	enum { HOSTS = 100, FLOOD_PACKETS = 4 * PORT_COUNT };

	load_rules(COARSE_TICK_NS, serving_rules);
	for (uint8_t host = 1; host <= (uint8_t)HOSTS; host++)
		cr_assert(passed_of(2, udp_frame(flow_to(client(FAMILY_V4, 1, host), 53))) == 2);
	passes(outbound(udp_frame(flow_reversed(flow_to(client(FAMILY_V4, 1, 1), 53)))));
	for (uint32_t i = 0; i < FLOOD_PACKETS; i++)
		cr_assert(passes(udp_frame(flow_to(stranger(FAMILY_V4, i), i % PORT_COUNT))));
	for (uint8_t host = 1; host <= (uint8_t)HOSTS; host++) {
		struct flow served = flow_reversed(flow_to(client(FAMILY_V4, 1, host), 53));
		struct flow asked =
			flow_reversed(flow_to(client(FAMILY_V4, 2, host), 1024U + host));

		expect_action(answer_to_datagram(served), NOT_SPARED);
		expect_action(answer_to_datagram(asked), SPARED);
	}
}
