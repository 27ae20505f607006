// What `reject` sends, byte for byte, and what it never answers.
#include <bpf/bpf.h>
#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include "lanes.h"

enum { PORT = 80, QUOTED_TRANSPORT_BYTES = 8, JUMBO_BYTES = 9000 };

static const char rules_text[] =
	"answers: 1000000 pps\n"
	"essential: 0 pps\n"
	"stray: 0 pps\n"
	"deny: [198.18.66.0/24, '2001:db8:42::/48']\n"
	"services:\n"
	"  drops: {match: udp/1, refuse: reject, limits: {l: {rate: 0 pps, refuse: drop}}}\n"
	"  unset: {match: udp/2, limits: {l: {rate: 0 pps}}}\n"
	"  quiet: {match: udp/1, direction: out, refuse: drop, limits: {l: {rate: 0 pps}}}\n"
	"  diverts: {match: [tcp/3, udp/3], refuse: {divert: 8080}, limits: {l: {rate: 0 pps}}}\n"
	"  queues: {match: [tcp/4, udp/4], refuse: reject, limits: {l: {rate: 0 pps, queue: 1s}}}\n"
	"  capped: {match: tcp/5, refuse: reject, limits: {l: {concurrent: 1}}}\n"
	"  replies: {match: tcp, from-port: 5, direction: out}\n"
	"  in: {match: any, refuse: reject, limits: {l: {rate: 0 pps}}}\n"
	"  out: {match: any, direction: out, limits: {l: {rate: 0 pps}}}\n";

// What surrounds the transport header of a refused packet.
static const struct shape {
	const char *name;
	unsigned vlan_tags;
	size_t option_bytes; // of IPv4 options, or of an IPv6 extension header after a short one
	size_t payload_bytes;
	bool first_fragment;
} shapes[] = {
	{ .name = "bare" },
	{ "an odd payload", .payload_bytes = 1 },
	{ "802.1Q", .vlan_tags = 1, .payload_bytes = 100 },
	{ "QinQ", .vlan_tags = 2 },
	{ "options", .option_bytes = 8, .payload_bytes = 1200 },
	{ "QinQ and long options", .vlan_tags = 2, .option_bytes = 40 },
	{ "a first fragment", .payload_bytes = 1200, .first_fragment = true },
	{ "jumbo", .payload_bytes = JUMBO_BYTES },
};

static struct frame tagged_ip_frame(struct flow flow, unsigned vlan_tags)
{
	struct frame frame = frame_ethernet();

	for (unsigned left = vlan_tags; left; left--)
		frame_add_vlan(&frame, left > 1 ? ETH_P_8021AD : ETH_P_8021Q);
	frame_add_ip(&frame, flow);
	return frame;
}

static struct frame shaped_ip_frame(struct flow flow, const struct shape *shape,
				    enum direction direction)
{
	struct frame frame = tagged_ip_frame(flow, shape->vlan_tags);

	if (shape->option_bytes && frame.family == FAMILY_V4) {
		frame_add_ipv4_options(&frame, shape->option_bytes);
	} else if (shape->option_bytes) {
		frame_add_extension_header(&frame, IPPROTO_HOPOPTS, 8);
		frame_add_extension_header(&frame, IPPROTO_DSTOPTS, shape->option_bytes);
	}
	if (shape->first_fragment)
		frame_add_fragment(&frame, 77, 0, true);
	frame.direction = direction;
	return frame;
}

static struct frame with_payload(struct frame frame, const struct shape *shape)
{
	return with_ip_bytes(frame, frame_ip_bytes(&frame) + shape->payload_bytes);
}

// The headers up to IP's, of a frame that goes back along `flow`.
static struct frame reply_to(struct flow flow, const struct shape *shape)
{
	struct frame reply = tagged_ip_frame(flow_reversed(flow), shape->vlan_tags);
	struct frame request = frame_ethernet();

	memcpy(reply.data, request.data + ETH_ALEN, ETH_ALEN);
	memcpy(reply.data + ETH_ALEN, request.data, ETH_ALEN);
	if (reply.family == FAMILY_V4)
		reply.data[reply.network_offset + offsetof(struct ip, ip_off)] = IP_DF >> 8;
	return reply;
}

static struct frame reset_to(struct flow flow, const struct shape *shape, uint8_t bits,
			     uint32_t sequence, uint32_t acknowledgement)
{
	struct frame reply = reply_to(flow, shape);

	frame_add_tcp(&reply, flow_reversed(flow), bits);
	return with_checksums(with_numbers(reply, sequence, acknowledgement), IPPROTO_TCP);
}

static struct frame unreachable_to(struct flow flow, const struct shape *shape,
				   const struct frame *refused, bool is_udp)
{
	struct frame reply = reply_to(flow, shape);
	bool v4 = reply.family == FAMILY_V4;
	uint8_t protocol = v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	size_t quoted_bytes =
		refused->next_type_offset + QUOTED_TRANSPORT_BYTES - refused->network_offset;
	uint8_t *icmp = frame_add_protocol(&reply, protocol, ICMP_MINLEN + quoted_bytes);

	icmp[0] = v4 ? ICMP_UNREACH : ICMP6_DST_UNREACH;
	if (v4)
		icmp[1] = is_udp ? ICMP_UNREACH_PORT : ICMP_UNREACH_FILTER_PROHIB;
	else
		icmp[1] = is_udp ? ICMP6_DST_UNREACH_NOPORT : ICMP6_DST_UNREACH_ADMIN;
	memcpy(icmp + ICMP_MINLEN, refused->data + refused->network_offset, quoted_bytes);
	return with_checksums(reply, protocol);
}

static void expect_same(const struct simulated_outcome *outcome, const struct frame *expected,
			const char *name)
{
	size_t same_bytes = 0;

	while (same_bytes < outcome->answer_bytes && same_bytes < expected->full_bytes &&
	       outcome->answer[same_bytes] == expected->data[same_bytes])
		same_bytes++;
	cr_expect(same_bytes == expected->full_bytes && same_bytes == outcome->answer_bytes,
		  "%s: of %zu bytes, %zu came and %zu agree", name, expected->full_bytes,
		  outcome->answer_bytes, same_bytes);
}

static void expect_answer(struct frame refused, struct frame expected, const char *kind,
			  const struct shape *shape)
{
	AUTO_FREE char *name = format_text("%s, %s, %s, %s", kind, shape->name,
					   refused.family == FAMILY_V4 ? "v4" : "v6",
					   refused.direction == DIRECTION_IN ? "in" : "out");
	struct simulated_outcome outcome;

	cr_expect(!passes_with(refused, &outcome), "%s: passed", name);
	expect_same(&outcome, &expected, name);
	// The simulator carries only the start of a frame that XDP gets in several buffers. At tc,
	// Linux 6.18 runs no test frame that is longer than a page.
	if (refused.full_bytes > SIMULATOR_MAX_FRAME_BYTES && refused.direction == DIRECTION_IN &&
	    first_hook() == HOOK_KIND_XDP) {
		run_in_hook(HOOK_KIND_XDP, &refused, 1, &outcome);
		expect_same(&outcome, &expected, name);
	}
}

static void expect_tcp_and_udp_answers(struct flow flow, const struct shape *shape,
				       enum direction direction)
{
	const uint32_t sequence = UINT32_MAX - 1;
	struct frame syn = shaped_ip_frame(flow, shape, direction), udp = syn;

	frame_add_tcp(&syn, flow, TCP_BIT_SYN);
	expect_answer(with_payload(with_numbers(syn, sequence, 0), shape),
		      reset_to(flow, shape, TCP_BIT_RST | TCP_BIT_ACK, 0,
			       sequence + 1 + (uint32_t)shape->payload_bytes),
		      "SYN", shape);
	frame_add_udp(&udp, flow);
	udp = with_payload(udp, shape);
	expect_answer(udp, unreachable_to(flow, shape, &udp, true), "UDP", shape);
}

static void expect_other_answers(struct flow flow, const struct shape *shape,
				 enum direction direction)
{
	struct frame echo = shaped_ip_frame(flow, shape, direction), gre = echo;

	frame_add_icmp(&echo, echo.family == FAMILY_V4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
	echo = with_payload(echo, shape);
	expect_answer(echo, unreachable_to(flow, shape, &echo, false), "echo", shape);
	frame_add_protocol(&gre, IPPROTO_GRE, QUOTED_TRANSPORT_BYTES);
	gre = with_payload(gre, shape);
	expect_answer(gre, unreachable_to(flow, shape, &gre, false), "GRE", shape);
}

static void expect_handshake_past_the_bulkhead_reset(enum family family)
{
	struct lane lane = { .family = family, .port = 5 };
	struct tcp_connection first = lane_connection(&lane, 1, 1);
	struct tcp_connection second = lane_connection(&lane, 1, 2);

	cr_assert(half_opens(second) && connects(first));
	expect_answer(from_initiator(second, TCP_BIT_ACK),
		      reset_to(second.flow, shapes, TCP_BIT_RST, second.responder_sequence + 1, 0),
		      "last ACK", shapes);
	passes(from_responder(first, TCP_BIT_RST));
}

Test(rejections, are_correct_to_the_byte)
{
	load_rules(COARSE_TICK_NS, rules_text);
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), PORT);

		for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
			for_each_case(shape, shapes) {
				expect_tcp_and_udp_answers(flow, shape, direction);
				expect_other_answers(flow, shape, direction);
			}
		}
		// With no fallback listening, and at tc.
		expect_tcp_and_udp_answers(flow_to(flow.source, 3), shapes, DIRECTION_IN);
		expect_tcp_and_udp_answers(flow_to(flow.source, 4), shapes, DIRECTION_IN);
		expect_handshake_past_the_bulkhead_reset(family);
	}
}

// A card may have summed the frame as it came, and the stack goes by that sum. A reply of the same
// length keeps it.
Test(rejections, keep_a_cards_sum_true)
{
	enum { TEST_SKB_CHECKSUM_COMPLETE = 1 << 2 };
	struct frame syn = tcp_frame(flow_to(client(FAMILY_V6, 1, 1), 4), TCP_BIT_SYN);
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = syn.data,
		    .data_size_in = (__u32)syn.full_bytes, .flags = TEST_SKB_CHECKSUM_COMPLETE);

	load_rules(COARSE_TICK_NS, rules_text);

	int result = bpf_prog_test_run_opts(
		program_fd(&loaded_simulator()->program, HOOK_KIND_INGRESS, LINK_KIND_ETHERNET),
		&run);

	// Before Linux 6.11 a test run cannot check the sum.
	cr_expect(result == 0 || result == -EINVAL, "%s", strerror(-result));
	expect_status("events.answered", result == 0);
}

// As gve and Intel's legacy-rx give it. Metadata takes up the room that a test run leaves.
Test(rejections, grow_in_a_frame_that_has_no_headroom)
{
	enum { HEADROOM_BYTES = 216 };
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), PORT);
	struct frame udp = shaped_ip_frame(flow, shapes, DIRECTION_IN);
	uint8_t data[HEADROOM_BYTES + sizeof(udp.data)] = { 0 };
	struct simulated_outcome outcome;

	frame_add_udp(&udp, flow);
	udp = with_payload(udp, shapes);
	memcpy(data + HEADROOM_BYTES, udp.data, udp.full_bytes);
	load_rules(COARSE_TICK_NS, rules_text);
	passes(udp);

	struct frame expected = unreachable_to(flow, shapes, &udp, true);
	struct xdp_md xdp = { .data = HEADROOM_BYTES,
			      .data_end = (__u32)(HEADROOM_BYTES + udp.full_bytes) };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = data, .data_size_in = xdp.data_end,
		    .ctx_in = &xdp, .ctx_size_in = sizeof(xdp), .data_out = outcome.answer,
		    .data_size_out = sizeof(outcome.answer));
	int program = program_fd(&loaded_simulator()->program, HOOK_KIND_XDP, LINK_KIND_ETHERNET);

	if (program < 0 || bpf_prog_test_run_opts(program, &run) == -EINVAL)
		skip_because("this needs XDP, and Linux 6.8 for so much metadata");
	expect_number(run.retval, XDP_TX);
	outcome.answer_bytes = run.data_size_out - HEADROOM_BYTES;
	memmove(outcome.answer, outcome.answer + HEADROOM_BYTES, outcome.answer_bytes);
	expect_same(&outcome, &expected, "with no headroom");
}

static void expect_silence(struct frame frame, const char *name)
{
	struct simulated_outcome outcome;

	cr_expect(!passes_with(frame, &outcome), "%s passed", name);
	expect_number(outcome.answer_bytes, 0, "For %s, in family %d and direction %d.", name,
		      frame.family, frame.direction);
}

static void expect_silence_both_ways(struct frame frame, const char *name)
{
	expect_silence(frame, name);
	expect_silence(outbound(frame), name);
}

static void expect_no_answer_to_groups(struct flow flow)
{
	static const char *const groups[FAMILY_COUNT][3] = {
		{ "224.0.0.251", "255.255.255.255", "0.0.0.0" },
		{ "ff02::fb", "ff0e::1", "::" },
	};

	for_each_case(group, groups[flow.source.family]) {
		struct flow to = flow, from = flow;

		to.destination = from.source = address(*group);
		expect_silence_both_ways(udp_frame(to), *group);
		expect_silence_both_ways(tcp_frame(from, TCP_BIT_SYN), *group);
	}
	for (size_t offset = 0; offset <= ETH_ALEN; offset += ETH_ALEN) {
		struct frame frame = udp_frame(flow);

		memset(frame.data + offset, 0xff, ETH_ALEN);
		expect_silence_both_ways(frame, "a broadcast MAC address");
	}
}

static void expect_no_answer_to_later_fragments(struct flow flow)
{
	struct frame first = ip_frame(flow), later = first, orphan = first;

	frame_add_fragment(&first, 1, 0, true);
	frame_add_udp(&first, flow);
	frame_add_fragment(&later, 1, 1000, false);
	frame_add_udp(&later, flow);
	frame_add_fragment(&orphan, 2, 1000, false);
	frame_add_udp(&orphan, flow);
	passes(first);
	expect_silence(later, "a later fragment");
	passes(outbound(first));
	expect_silence(outbound(later), "a later fragment");
	expect_silence(orphan, "a fragment without a first");
}

// A quote that stopped short of the ports would be of no use to the sender.
static void expect_no_answer_past_the_longest_quote(void)
{
	struct flow flow = flow_to(client(FAMILY_V6, 1, 1), PORT);
	struct frame frame =
		shaped_ip_frame(flow, &(struct shape){ .option_bytes = 48 }, DIRECTION_IN);

	frame_add_udp(&frame, flow);
	expect_silence_both_ways(frame, "56 bytes of extension headers");
}

Test(rejections, never_answer_what_must_not_be_answered)
{
	static const uint8_t tcp_bits[] = { TCP_BIT_RST,
					    TCP_BIT_RST | TCP_BIT_ACK,
					    TCP_BIT_RST | TCP_BIT_SYN,
					    TCP_BIT_SYN | TCP_BIT_ACK,
					    TCP_BIT_ACK,
					    TCP_BIT_FIN | TCP_BIT_ACK,
					    0 };
	static const uint8_t icmp_types[FAMILY_COUNT][5] = {
		{ ICMP_ECHOREPLY, ICMP_UNREACH, ICMP_REDIRECT, ICMP_TIMXCEED, ICMP_PARAMPROB },
		{ ICMP6_ECHO_REPLY, ICMP6_DST_UNREACH, ICMP6_PACKET_TOO_BIG, ICMP6_TIME_EXCEEDED,
		  ICMP6_PARAM_PROB },
	};

	load_rules(COARSE_TICK_NS, rules_text);
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), PORT);
		struct frame udp = udp_frame(flow);

		for_each_case(bits, tcp_bits)
			expect_silence_both_ways(tcp_frame(flow, *bits), "TCP that opens nothing");
		for_each_case(type, icmp_types[family])
			expect_silence(icmp_frame(flow, *type), "ICMP other than an echo request");
		expect_no_answer_to_groups(flow);
		expect_no_answer_to_later_fragments(flow);
		expect_silence(claiming_ip_bytes(udp, 1000), "a false length");
		expect_silence(udp_frame(flow_to(client(family, 66, 1), PORT)), "a denied source");
		expect_silence_both_ways(udp_frame(flow_to(flow.source, 1)), "refuse: drop");
		expect_silence(udp_frame(flow_to(flow.source, 2)), "the inbound default");
	}
	expect_no_answer_past_the_longest_quote();
}

static unsigned answered_of(unsigned copies, struct frame frame)
{
	struct simulated_outcome outcome;
	unsigned answered = 0;

	while (copies--) {
		cr_assert(!passes_with(frame, &outcome));
		answered += outcome.answer_bytes > 0;
	}
	return answered;
}

Test(rejections, keep_to_one_budget_inbound_and_none_outbound)
{
	struct frame v4 = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 1));
	struct frame v6 = tcp_frame(flow_to(client(FAMILY_V6, 1, 1), 2), TCP_BIT_SYN);
	struct frame diverted = tcp_frame(flow_to(client(FAMILY_V4, 1, 1), 3), TCP_BIT_SYN);

	load_rules(COARSE_TICK_NS,
		   "services:\n"
		   "  a: {match: udp/1, refuse: reject, limits: {l: {rate: 0 pps}}}\n"
		   "  b: {match: tcp/2, limits: {l: {rate: 0 cps, per: source, refuse: reject}}}\n"
		   "  c: {match: tcp/3, refuse: {divert: 8080}, limits: {l: {rate: 0 cps}}}\n"
		   "  d: {match: udp/1, direction: out, limits: {l: {rate: 0 pps}}}\n");
	expect_number(answered_of(600, v4), 600);
	expect_number(answered_of(600, v6), 400);
	expect_number(answered_of(1200, diverted), 1000);
	expect_number(answered_of(1200, outbound(v4)), 1200);
	clock_advance(100 * NS_PER_MS);
	expect_number(answered_of(200, v4), 100);
	expect_status("events.answered", 3300);
	expect_status("events.unanswered", 500);
	expect_status("refused", 3800);
}
