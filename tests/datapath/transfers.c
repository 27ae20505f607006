// An established transfer, under a flood of segments or fragments against a packet or byte budget.
#include "../support/random.h"
#include "forger.h"

enum {
	PACKETS_PORT = 1,
	BYTES_PORT = 2,
	BUDGET_PACKETS = 10000,
	SEGMENT_BYTES = 1500,
	// Half of the budget, a window at a time.
	WINDOW_SEGMENTS = 50,
	WINDOW_GAP_MS = 10,
	WINDOWS = 100,
};

static unsigned flooded_port;

static struct frame forged_ack(void)
{
	return with_ip_bytes(tcp_frame(forged_flow(flooded_port), TCP_BIT_ACK), 500);
}

static struct frame forged_reset(void)
{
	return with_ip_bytes(with_numbers(tcp_frame(forged_flow(flooded_port), TCP_BIT_RST),
					  (uint32_t)random_next(), 0),
			     500);
}

static struct frame fragment_of(struct flow flow, size_t offset_bytes, size_t bytes)
{
	struct frame frame = ip_frame(flow);

	frame_add_fragment(&frame, flow.source_port, offset_bytes, true);
	frame_add_tcp(&frame, flow, TCP_BIT_ACK);
	return with_ip_bytes(frame, bytes);
}

static struct frame forged_first_fragment(void)
{
	return fragment_of(forged_flow(flooded_port), 0, 500);
}

// Many small first fragments, and then large later ones of the first few, which a refill admitted.
static struct frame forged_fragment_train(void)
{
	enum { FIRSTS = 40, TRAIN = 2000 };
	static struct flow flows[FIRSTS];
	static unsigned sent;
	unsigned place = sent++ % TRAIN;

	if (place >= FIRSTS)
		return fragment_of(flows[place % FIRSTS], 1000, SEGMENT_BYTES);
	flows[place] = forged_flow(flooded_port);
	return fragment_of(flows[place], 0, 100);
}

static const struct attack {
	const char *name;
	struct frame (*forge)(void);
	double least_share;
} attacks[] = {
	{ "ACKs", forged_ack, 0.95 },
	{ "resets", forged_reset, 0.95 },
	{ "first fragments", forged_first_fragment, 0.95 },
	// Each of these passes for a light sender until its first fragment is in.
	{ "whole trains of fragments", forged_fragment_train, 0.8 },
};

static void expect_transfers_survive(const struct attack *attack, unsigned first_client)
{
	struct forger forger = { attack->forge, .per_second = FLOOD_PER_SECOND };
	unsigned passed[FAMILY_COUNT] = { 0 }, sent = WINDOWS / FAMILY_COUNT * WINDOW_SEGMENTS;
	const char *counted =
		flooded_port == PACKETS_PORT ? "packets.passed" : "bytes.passed_bytes";
	uint64_t budget = BUDGET_PACKETS * (flooded_port == PACKETS_PORT ? 1ULL : SEGMENT_BYTES);

	clock_advance(NS_PER_HOUR);
	for_each_family(family)
		cr_assert(passes(with_numbers(
			tcp_frame(client_flow(first_client + family, flooded_port), TCP_BIT_SYN), 1,
			0)));

	uint64_t start_ns = clock_now_ns(),
		 before = count_at_path(status(), "services.%s", counted);

	for (unsigned window = 0; window < WINDOWS; window++) {
		enum family family = window % FAMILY_COUNT;
		struct flow flow = client_flow(first_client + family, flooded_port);

		passed[family] +=
			passed_of(WINDOW_SEGMENTS,
				  with_ip_bytes(with_numbers(tcp_frame(flow, TCP_BIT_ACK), 2, 0),
						SEGMENT_BYTES));
		flood_for(&forger, WINDOW_GAP_MS * NS_PER_MS);
	}
	for_each_family(family) {
		expect_between(passed[family], attack->least_share * sent, sent, "Under %s.",
			       attack->name);
	}
	// A packet budget counts a datagram once, and the status each of its fragments.
	if (attack->forge != forged_fragment_train || flooded_port == BYTES_PORT)
		expect_budget_spent(count_at_path(status(), "services.%s", counted) - before,
				    budget, start_ns);
}

Test(transfers, keep_their_throughput)
{
	unsigned clients = 0;

	load_for_flood("services:\n"
		       "  packets: {match: tcp/1, limits: {all: {rate: 10000 pps}}}\n"
		       "  bytes: {match: tcp/2, limits: {all: {rate: 15 MB/s}}}\n");
	for (flooded_port = PACKETS_PORT; flooded_port <= BYTES_PORT; flooded_port++)
		for_each_case(attack, attacks)
			expect_transfers_survive(attack, clients += FAMILY_COUNT);
}

// Has the transfer ask for twice its budget of 5 MB/s, and returns how many segments pass.
static unsigned transfer_greedily(struct forger *forger, unsigned duration_ms)
{
	struct frame segment = with_ip_bytes(
		with_numbers(tcp_frame(client_flow(0, BYTES_PORT), TCP_BIT_ACK), 2, 0),
		SEGMENT_BYTES);
	unsigned passed = 0;

	while (duration_ms--) {
		flood_for(forger, NS_PER_MS);
		passed += passed_of(7, segment);
	}
	return passed;
}

// TCP that hears nothing for 200 ms backs off for twice as long.
Test(transfers, that_fill_their_budget_are_shut_out_only_briefly_by_a_new_flood)
{
	struct forger nobody = { .per_second = 0 };
	struct forger forger = { forged_ack, .per_second = FLOOD_PER_SECOND };

	flooded_port = BYTES_PORT;
	load_for_flood("services: {bytes: {match: tcp/2, limits: {all: {rate: 5 MB/s}}}}");
	cr_assert(passes(with_numbers(tcp_frame(client_flow(0, BYTES_PORT), TCP_BIT_SYN), 1, 0)));
	transfer_greedily(&nobody, 4000);
	transfer_greedily(&forger, 80);
	// Of the 333 that the budget has room for.
	expect_between(transfer_greedily(&forger, 100), 320, 350);
	// Of 10,000 a second.
	expect_between(forger.passed, 0, 200);
}
