// Frames of every shape find their service, and are charged what they are on the wire.
#include "fixture.h"

static const char rules[] =
	"stray: 100 pps\n"
	"services:\n"
	"  in: {match: [udp/53, tcp/53], limits: {l: {per: source, rate: 1000 pps}}}\n"
	"  bulk: {match: udp/54, limits: {l: {per: source, rate: 20 kB/s, burst: 20 kB}}}\n"
	"  out: {match: [udp/53, tcp/53], direction: out}\n";

static struct flow query(enum family family)
{
	return flow_to(client(family, 1, 1), 53);
}

// Completes the frame with each transport, and sends it through both hooks.
static void expect_readable(struct frame headers, const char *shape)
{
	struct frame frames[] = { headers, headers };

	frame_add_udp(&frames[0], query(headers.family));
	frame_add_tcp(&frames[1], query(headers.family), TCP_BIT_ACK);
	for_each_case(frame, frames) {
		struct action action = action_of(*frame);

		expect_text(action.text, "in: passed", "With %s.", shape);
		expect_number(action.bytes, frame_ip_bytes(frame), "With %s.", shape);
		expect_action(outbound(*frame), "out: passed", "With %s.", shape);
	}
}

static struct frame tagged(enum family family, unsigned tags)
{
	struct frame frame = frame_ethernet();

	for (; tags; tags--)
		frame_add_vlan(&frame, tags == 2 ? ETH_P_8021AD : ETH_P_8021Q);
	frame_add_ip(&frame, query(family));
	return frame;
}

static void expect_vlans_read(enum family family)
{
	struct frame too_deep = tagged(family, 3);
	unsigned passed = 0;

	for (unsigned tags = 0; tags <= 2; tags++)
		expect_readable(tagged(family, tags), "VLAN tags");
	frame_add_udp(&too_deep, query(family));
	expect_action(too_deep, "stray: passed");
	for (size_t tag = 0; tag < 3; tag++) {
		struct frame with_priority_tag = too_deep;

		with_priority_tag.data[ETHER_HDR_LEN + 4 * tag + 1] = 0;
		expect_action(with_priority_tag, "stray: refused by stray");
	}

	clock_advance(NS_PER_SECOND);
	for (unsigned tags = 0; tags <= 2; tags++) {
		struct frame frame = tagged(family, tags);

		frame_add_udp(&frame, query(family));
		passed += passed_of(400, frame);
	}
	expect_number(passed, 1000);
	clock_advance(NS_PER_SECOND);
}

static void expect_extension_headers_read(void)
{
	static const uint8_t protocols[] = { IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_DSTOPTS,
					     IPPROTO_AH };
	struct frame chain = ip_frame(query(FAMILY_V6)), atomic = chain;

	for (unsigned count = 0; count < 12; count++) {
		frame_add_extension_header(&chain, protocols[count % ARRAY_LENGTH(protocols)],
					   16 + 8 * (count % 2ULL));
		expect_readable(chain, "extension headers");
	}
	frame_add_extension_header(&chain, IPPROTO_DSTOPTS, 8);
	frame_add_udp(&chain, query(FAMILY_V6));
	expect_action(chain, "stray: refused by stray");

	frame_add_fragment(&atomic, 1, 0, false);
	expect_readable(atomic, "a fragment header on a whole packet");
}

Test(parsing, reads_past_vlan_tags_options_and_extension_headers)
{
	load_rules(COARSE_TICK_NS, rules);
	for_each_family(family)
		expect_vlans_read(family);
	for (size_t bytes = 4; bytes <= 40; bytes += 12) {
		struct frame frame = ip_frame(query(FAMILY_V4));

		frame_add_ipv4_options(&frame, bytes);
		expect_readable(frame, "IPv4 options");
	}
	expect_extension_headers_read();
}

static void expect_true_lengths_charged(enum family family)
{
	struct frame frame = udp_frame(flow_to(client(family, 1, 1), 54)), padded = frame;

	padded.full_bytes += 18;
	expect_number(action_of(padded).bytes, frame_ip_bytes(&frame));
	expect_number(action_of(with_ip_bytes(frame, 9000)).bytes, 9000);
	expect_number(drain(with_ip_bytes(frame, 9000)), 1);

	// A packet larger than the burst passes from a full bucket, and is then paid for in full.
	clock_advance(NS_PER_SECOND);
	expect_number(action_of(with_ip_bytes(frame, 100000)).bytes, 100000);
	clock_advance(4 * NS_PER_SECOND);
	expect_action(frame, "bulk: refused by l");
	clock_advance(NS_PER_SECOND);
	expect_number(drain(with_ip_bytes(frame, 100000)), 1);
}

static void expect_false_lengths_stray(enum family family)
{
	struct frame frame = with_ip_bytes(tcp_frame(query(family), TCP_BIT_SYN), 200);
	struct action overstated = action_of(claiming_ip_bytes(frame, 60000));
	struct frame wrong_version = frame;

	expect_text(overstated.text, "stray: passed");
	expect_number(overstated.bytes, 200);
	expect_action(claiming_ip_bytes(frame, 201), "stray: passed");
	expect_action(claiming_ip_bytes(frame, frame.header_bytes - frame.network_offset - 1),
		      "stray: passed");
	wrong_version.data[frame.network_offset] ^= 0x20;
	expect_action(wrong_version, "stray: passed");
	frame = tcp_frame(query(family), TCP_BIT_SYN);
	while (--frame.full_bytes > ETHER_HDR_LEN)
		expect_action(frame, "stray: passed", "Cut to %zu bytes.", frame.full_bytes);
}

Test(parsing, charges_true_lengths_and_sends_false_ones_to_the_stray_budget)
{
	struct frame short_header = udp_frame(query(FAMILY_V4));

	load_rules(COARSE_TICK_NS, rules);
	for_each_family(family) {
		expect_true_lengths_charged(family);
		expect_false_lengths_stray(family);
	}
	clock_advance(NS_PER_SECOND);
	short_header.data[short_header.network_offset] = 0x44;
	expect_number(drain(short_header), 100);
	expect_action(claiming_ip_bytes(udp_frame(query(FAMILY_V6)), 999),
		      "stray: refused by stray");
	expect_action(outbound(short_header), "none: passed");
	expect_action(udp_frame(query(FAMILY_V4)), "in: passed");
}

enum { SEGMENT_BYTES = 1400, SEGMENTS = 45, LAST_SEGMENT_BYTES = 100 };

static struct frame aggregate_of(struct frame frame, uint32_t stated_segments)
{
	frame.segments = stated_segments;
	frame.segment_bytes = SEGMENT_BYTES;
	return with_ip_bytes(frame, frame_ip_bytes(&frame) + LAST_SEGMENT_BYTES +
					    (size_t)(SEGMENTS - 1) * SEGMENT_BYTES);
}

static void expect_counted_as_segments(struct frame frame, uint32_t stated_segments)
{
	struct action action = action_of(aggregate_of(frame, stated_segments));

	expect_text(action.text, "free: passed");
	expect_number(action.packets, SEGMENTS);
	expect_number(action.bytes, SEGMENTS * frame_ip_bytes(&frame) + LAST_SEGMENT_BYTES +
					    (size_t)(SEGMENTS - 1) * SEGMENT_BYTES);
}

Test(parsing, charges_a_gso_aggregate_as_its_segments)
{
	load_rules(COARSE_TICK_NS,
		   "services:\n"
		   "  free: {direction: out, match: [tcp/53, udp/53]}\n"
		   "  wide: {direction: out, match: tcp/1, limits: {l: {rate: 100 pps}}}\n"
		   "  narrow: {direction: out, match: tcp/2, limits: {l: {rate: 15 pps}}}\n");
	for_each_family(family) {
		struct frame wide =
			outbound(tcp_frame(flow_to(client(family, 1, 1), 1), TCP_BIT_ACK));
		struct frame narrow =
			outbound(tcp_frame(flow_to(client(family, 1, 1), 2), TCP_BIT_ACK));
		unsigned passed = 0;

		expect_counted_as_segments(outbound(tcp_frame(query(family), TCP_BIT_ACK)),
					   SEGMENTS);
		expect_counted_as_segments(outbound(tcp_frame(query(family), TCP_BIT_ACK)), 0);
		expect_counted_as_segments(outbound(udp_frame(query(family))), SEGMENTS);
		expect_number(drain(aggregate_of(wide, SEGMENTS)), 2);
		expect_number(drain(wide), 100 - 2 * SEGMENTS);

		// An aggregate three times the burst neither stalls nor gains.
		for (int quarter = 0; quarter < 4 * 30; quarter++) {
			passed += passes(aggregate_of(narrow, SEGMENTS));
			clock_advance(252 * NS_PER_MS);
		}
		expect_number(passed, 10);
		clock_advance(NS_PER_HOUR);
	}
}

Test(parsing, charges_a_gro_aggregate_as_its_segments_in_tc_mode)
{
	use_tc_mode();
	load_rules(COARSE_TICK_NS,
		   "services:\n"
		   "  free: {match: [tcp/53, udp/53]}\n"
		   "  packets: {match: tcp/1, limits: {l: {per: source, rate: 100 pps}}}\n"
		   "  bytes: {match: tcp/2, limits: {l: {per: source, rate: 200 kB/s, burst: 200 "
		   "kB}}}\n");
	for_each_family(family) {
		struct frame packets = tcp_frame(flow_to(client(family, 1, 1), 1), TCP_BIT_ACK);
		struct frame bytes = tcp_frame(flow_to(client(family, 1, 1), 2), TCP_BIT_ACK);

		expect_counted_as_segments(tcp_frame(query(family), TCP_BIT_ACK), SEGMENTS);
		expect_counted_as_segments(tcp_frame(query(family), TCP_BIT_ACK), 0);
		expect_counted_as_segments(udp_frame(query(family)), SEGMENTS);
		expect_number(drain(aggregate_of(packets, SEGMENTS)), 2);
		expect_number(drain(packets), 100 - 2 * SEGMENTS);
		expect_number(drain(aggregate_of(bytes, SEGMENTS)), 3);
	}
}
