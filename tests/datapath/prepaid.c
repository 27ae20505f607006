// Byte limits and fragmented UDP datagrams.
#include "fixture.h"

enum {
	PIECES = 10,
	PIECE_BYTES = 1000,
	DATAGRAM_BYTES = PIECES * PIECE_BYTES,
	LIMIT_BYTES = 100000
};
enum { FREE_PORT = 9 };

static struct frame piece(struct flow flow, unsigned id, size_t index)
{
	struct frame frame = ip_frame(flow);

	frame_add_fragment(&frame, (uint16_t)id, index * PIECE_BYTES, index + 1 < PIECES);

	size_t ip_bytes = frame_ip_bytes(&frame) + PIECE_BYTES;

	if (index) {
		frame_add_protocol(&frame, IPPROTO_UDP, 0);
		return with_ip_bytes(frame, ip_bytes);
	}
	frame_add_udp(&frame, flow);
	return with_ip_bytes(claiming_udp_bytes(frame, DATAGRAM_BYTES), ip_bytes);
}

static bool rest_passes(struct flow flow, unsigned id)
{
	bool has_passed = true;

	for (size_t index = 1; index < PIECES; index++)
		has_passed &= passes(piece(flow, id, index));
	return has_passed;
}

static bool false_first_passes(struct flow flow, unsigned id)
{
	flow.destination_port = FREE_PORT;
	return passes(piece(flow, id, 0));
}

static bool in_order(struct flow flow, unsigned id)
{
	return passes(piece(flow, id, 0)) && rest_passes(flow, id);
}

static bool rest_ahead(struct flow flow, unsigned id)
{
	return rest_passes(flow, id) && passes(piece(flow, id, 0));
}

static bool rest_ahead_behind_a_false_first(struct flow flow, unsigned id)
{
	return false_first_passes(flow, id) && rest_ahead(flow, id);
}

static bool rest_behind_a_false_first(struct flow flow, unsigned id)
{
	return passes(piece(flow, id, 0)) && false_first_passes(flow, id) && rest_passes(flow, id);
}

static const struct order {
	const char *name;
	bool (*is_delivered)(struct flow flow, unsigned id);
} orders[] = {
	{ "in order", in_order },
	{ "the rest ahead", rest_ahead },
	{ "the rest ahead, behind a false first", rest_ahead_behind_a_false_first },
	{ "the rest behind a false first", rest_behind_a_false_first },
};

enum { BUCKET_PORT = 1, FIXED_PORT, SLIDING_PORT, QUEUE_PORT, SHARED_PORT };

static const char rules[] =
	"services:\n"
	"  bucket: {match: udp/1, limits: {l: {per: source, rate: 100 kB/s}}}\n"
	"  fixed: {match: udp/2, limits: {l: {per: source, rate: 100 kB/s, algorithm: "
	"fixed-window}}}\n"
	"  sliding: {match: udp/3, limits: {l: {per: source, rate: 100 kB/s, algorithm: "
	"sliding-window}}}\n"
	"  queue: {match: udp/4, limits: {l: {per: source, rate: 100 kB/s, queue: 900ms}}}\n"
	"  shared: {match: udp/5, limits: {l: {rate: 100 MB/s}}}\n"
	"  sent: {match: udp/1, direction: out, limits: {l: {rate: 1 MB/s}}}\n";

Test(prepaid, no_order_of_fragments_delivers_more_than_the_limit)
{
	unsigned id = 0;

	load_rules(COARSE_TICK_NS, rules);
	for_each_family(family)
		for (unsigned port = BUCKET_PORT; port <= QUEUE_PORT; port++)
			for_each_case(order, orders) {
				struct flow flow = flow_to(client(family, 1, 1), port);
				unsigned delivered = 0;

				clock_advance(3 * NS_PER_SECOND);
				for (unsigned sent = 0; sent < 30; sent++)
					delivered += order->is_delivered(flow, ++id);
				expect_between(delivered * DATAGRAM_BYTES,
					       LIMIT_BYTES - DATAGRAM_BYTES, LIMIT_BYTES,
					       "Port %u, %s.", port, order->name);
			}
}

Test(prepaid, a_datagram_pays_its_ip_bytes_once)
{
	load_rules(COARSE_TICK_NS, rules);
	for_each_family(family) {
		struct flow flow = flow_to(client(family, 1, 1), BUCKET_PORT);
		struct frame first = piece(flow, 1, 0), small = with_ip_bytes(udp_frame(flow), 100);

		cr_assert(in_order(flow, 1));
		expect_number(drain(small), (LIMIT_BYTES - PIECES * frame_ip_bytes(&first)) / 100);

		// What was prepaid does not cover copies.
		clock_advance(NS_PER_SECOND);
		cr_assert(in_order(flow, 2) && rest_passes(flow, 2));
		expect_number(drain(small),
			      (LIMIT_BYTES - (2 * PIECES - 1) * frame_ip_bytes(&first)) / 100);
	}
}

Test(prepaid, a_length_of_zero_pays_for_the_largest_datagram)
{
	struct flow flow = flow_to(client(FAMILY_V6, 1, 1), BUCKET_PORT);

	load_rules(COARSE_TICK_NS, rules);
	expect_action(claiming_udp_bytes(piece(flow, 1, 0), 0), "bucket: passed");
	expect_action(claiming_udp_bytes(piece(flow, 2, 0), 0), "bucket: refused by l");
}

static struct frame forged_claim(void)
{
	struct flow flow = flow_to(client(FAMILY_V4, 2, 1), SHARED_PORT);

	return with_ip_bytes(claiming_udp_bytes(piece(flow, 1, 0), UINT16_MAX), 60);
}

// Believed, they would cost 131 MB.
Test(prepaid, forged_claims_cannot_drain_a_budget)
{
	struct frame kilobyte =
		with_ip_bytes(udp_frame(flow_to(client(FAMILY_V4, 1, 1), SHARED_PORT)), 1000);

	load_rules(COARSE_TICK_NS, "services: {s: {match: udp/5, limits: {l: {rate: 10 MB/s}}}}");
	expect_number(passed_of(2000, forged_claim()), 2000);
	expect_between(passed_of(10000, kilobyte), 5600, 5700);
}

Test(prepaid, forged_claims_stop_no_true_datagram)
{
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), BUCKET_PORT);
	unsigned delivered = 0;

	load_rules(COARSE_TICK_NS, rules);
	for (unsigned id = 1; id <= 30; id++) {
		passed_of(100, forged_claim());
		delivered += in_order(flow, id);
	}
	expect_between(delivered * DATAGRAM_BYTES, LIMIT_BYTES - DATAGRAM_BYTES, LIMIT_BYTES);
	for (size_t index = 0; index < PIECES; index++)
		expect_action(outbound(piece(flow, 1, index)), "sent: passed");
}

// They cost 9.2 MB, the allowance is 4.2 MB, and their later fragments are 8.3 MB.
Test(prepaid, true_datagrams_earn_a_forger_no_more_than_their_size)
{
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), SHARED_PORT);
	struct frame kilobyte = with_ip_bytes(udp_frame(flow), 1000);

	load_rules(COARSE_TICK_NS, "services: {s: {match: udp/5, limits: {l: {rate: 25 MB/s}}}}");
	for (unsigned id = 2; id < 902; id++)
		cr_assert(in_order(flow, id) && passes(forged_claim()));
	expect_between(passed_of(10000, kilobyte), 3300, 5000);
}

// What escapes refills the allowance, so the next claims are believed again.
Test(prepaid, using_up_the_allowance_gains_a_sender_little)
{
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), BUCKET_PORT);
	unsigned delivered = 0;

	load_rules(COARSE_TICK_NS, rules);
	passed_of(100, forged_claim());
	for (unsigned id = 1; id <= 100; id++)
		delivered += rest_behind_a_false_first(flow, id);
	expect_between(delivered * DATAGRAM_BYTES, LIMIT_BYTES, 3 * LIMIT_BYTES);
}

Test(prepaid, true_claims_are_never_short_of_allowance)
{
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), SHARED_PORT);

	load_rules(COARSE_TICK_NS, rules);
	for (unsigned id = 1; id <= 2000; id++)
		cr_assert(in_order(flow, id), "Datagram %u.", id);

	struct frame largest = claiming_udp_bytes(
		piece(flow_to(client(FAMILY_V4, 1, 1), BUCKET_PORT), 1, 0), UINT16_MAX);

	expect_number(passed_of(2, largest), 1);
}

Test(prepaid, a_forwarded_datagram_keeps_a_service_for_each_direction)
{
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), BUCKET_PORT);

	load_rules(COARSE_TICK_NS, rules);
	for (size_t index = 0; index < PIECES; index++) {
		expect_action(piece(flow, 1, index), "bucket: passed");
		expect_action(outbound(piece(flow, 1, index)), "sent: passed");
	}
}

Test(prepaid, a_light_load_of_fragments_does_not_warm_a_limit)
{
	struct flow flow = flow_to(client(FAMILY_V4, 1, 1), BUCKET_PORT);

	load_rules(COARSE_TICK_NS,
		   "services: {s: {match: udp/1, limits: {l: {rate: 1 MB/s, warm-up: 10s}}}}");
	for (unsigned id = 1; id <= 600; id++) {
		cr_assert(in_order(flow, id));
		clock_advance(50 * NS_PER_MS);
	}
	expect_between(drain(with_ip_bytes(udp_frame(flow), 1000)), 300, 367);
}
