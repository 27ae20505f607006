// The slots that queues give.
#include "lanes.h"
#include "race.h"

#define REFUSED UINT64_MAX
#define SLOT_NS (100 * NS_PER_MS)

static uint64_t wait_ns_of(struct frame frame)
{
	struct simulated_outcome outcome;

	return passes_with(frame, &outcome) ? outcome.wait_ns : REFUSED;
}

static struct frame syn_of(const struct lane *lane, uint8_t sender, unsigned number)
{
	return from_initiator(lane_connection(lane, sender, number), TCP_BIT_SYN);
}

static void expect_six_of_ten(const struct lane *lane)
{
	for (unsigned i = 0; i < 10; i++)
		expect_lane(lane, wait_ns_of(syn_of(lane, 1, i)), i < 6 ? i * SLOT_NS : REFUSED);
	expect_lane(lane, lane_status(lane, "passed"), 6);
	expect_lane(lane, lane_status(lane, "reasons.l"), 4);
	expect_lane(lane, wait_ns_of(syn_of(lane, 2, 0)), lane->keyed ? 0 : REFUSED);
	expect_lane(lane, wait_ns_of(from_initiator(lane_connection(lane, 1, 0), TCP_BIT_ACK)), 0);
	// The refusals took no slots.
	clock_advance(50 * NS_PER_MS - 1);
	expect_lane(lane, wait_ns_of(syn_of(lane, 1, 10)), REFUSED);
	clock_advance(1);
	expect_lane(lane, wait_ns_of(syn_of(lane, 1, 11)), 550 * NS_PER_MS);
	// Idleness earns nothing.
	clock_advance(NS_PER_HOUR);
	expect_lane(lane, wait_ns_of(syn_of(lane, 1, 12)), 0);
	expect_lane(lane, wait_ns_of(syn_of(lane, 1, 13)), SLOT_NS);
}

static void expect_retransmissions_take_no_slot(const struct lane *lane)
{
	struct tcp_connection reusing = lane_connection(lane, 1, 2);

	for (unsigned i = 0; i < 3; i++)
		expect_lane(lane, wait_ns_of(syn_of(lane, 1, i)), i * NS_PER_SECOND);
	clock_advance(NS_PER_SECOND);
	// The third is still held, so its copies would only overtake it.
	expect_lane(lane, passed_of(5, syn_of(lane, 1, 2)), 0);
	expect_action(syn_of(lane, 1, 2), "none: refused by repeat");
	expect_lane(lane, wait_ns_of(syn_of(lane, 1, 1)), 0);
	expect_lane(lane, wait_ns_of(syn_of(lane, 1, 3)), 2 * NS_PER_SECOND);
	reusing.initiator_sequence += 12345;
	expect_lane(lane, wait_ns_of(from_initiator(reusing, TCP_BIT_SYN)), 3 * NS_PER_SECOND);
	// Repeating one SYN is no way around the limit.
	expect_lane_between(lane, passed_of(100, syn_of(lane, 1, 0)), 1, 4);
}

static void expect_burst_goes_ahead(const struct lane *lane)
{
	static const uint64_t waits_ns[] = { 0, 0, 0, SLOT_NS, 2 * SLOT_NS, REFUSED };

	for_each_case(wait_ns, waits_ns)
		expect_lane(lane, wait_ns_of(lane_udp(lane, 1)), *wait_ns);
}

static void expect_each_waits_for_the_bytes_before(const struct lane *lane)
{
	static const struct {
		size_t bytes;
		uint64_t wait_ns;
	} packets[] = {
		{ 1000, 0 }, { 100, 100 * NS_PER_MS }, { 9000, 110 * NS_PER_MS }, { 100, REFUSED }
	};

	for_each_case(packet, packets)
		expect_lane(lane, wait_ns_of(with_ip_bytes(lane_udp(lane, 1), packet->bytes)),
			    packet->wait_ns);
}

static void expect_dry_run_holds_nothing(const struct lane *lane)
{
	for (unsigned i = 0; i < 10; i++)
		expect_lane(lane, wait_ns_of(syn_of(lane, 1, i)), 0);
	expect_lane(lane, lane_status(lane, "would_refuse"), 4);
}

static void expect_slots_under_a_millisecond(const struct lane *lane)
{
	for (unsigned i = 0; i < 100; i++)
		expect_lane(lane, wait_ns_of(lane_udp(lane, 1)), i <= 50 ? i * 200000ULL : REFUSED);
}

static void expect_exception_has_its_own_pace(const struct lane *lane)
{
	for (unsigned i = 0; i < 3; i++) {
		expect_lane(lane, wait_ns_of(lane_udp(lane, 1)), i * SLOT_NS);
		expect_lane(lane, wait_ns_of(lane_udp(lane, 7)), i * SLOT_NS / 10);
	}
}

// The first packet makes the key's slot, for which CPUs could race too.
static void expect_one_from_every_cpu(const struct lane *lane)
{
	cr_assert(passes(lane_udp(lane, 1)));
	for (unsigned repetition = 0; repetition < 25; repetition++) {
		clock_advance(2 * NS_PER_SECOND);
		expect_lane(lane, passed_of_racing(4 * runner_count(), lane_udp(lane, 1)), 1);
	}
}

Test(queues, give_each_packet_its_slot)
{
	static const struct lane_case cases[] = {
		{ "rate: 10 cps, queue: 550ms", expect_six_of_ten },
		{ "rate: 1 cps, queue: 3s", expect_retransmissions_take_no_slot },
		{ "rate: 10 pps, burst: 3, queue: 250ms", expect_burst_goes_ahead },
		{ "rate: 10 kB/s, queue: 1s", expect_each_waits_for_the_bytes_before },
		{ "rate: 10 cps, queue: 550ms, dry-run: true", expect_dry_run_holds_nothing },
		{ "rate: 5000 pps, queue: 10ms", expect_slots_under_a_millisecond },
		{ "rate: 10 pps, queue: 1s, per: source, "
		  "except: {198.18.1.7: 100 pps, '2001:db8:1:7::/64': 100 pps}",
		  expect_exception_has_its_own_pace },
		{ "rate: 1 pps, queue: 1ms", expect_one_from_every_cpu },
	};

	check_lanes("", cases, ARRAY_LENGTH(cases));
}

// Offers twice the rate, in a batch every 10 ms.
static uint64_t passed_of_double(const struct lane *lane, unsigned per_second, unsigned seconds)
{
	struct frame frame = with_ip_bytes(lane_udp(lane, 1), 100);
	uint64_t before = lane_status(lane, "passed");

	for (unsigned batch = 0; batch < 100 * seconds; batch++) {
		passes(frame);
		run_in_hook(lane->direction == DIRECTION_IN ? HOOK_KIND_INGRESS : HOOK_KIND_EGRESS,
			    &frame, 2 * per_second / 100 - 1, NULL);
		clock_advance(10 * NS_PER_MS);
	}
	return lane_status(lane, "passed") - before;
}

#define PACED(rate) \
	"rate: " #rate " pps, queue: 20ms, refuse: drop", \
		"rate: " #rate " pps, queue: 20ms, refuse: drop, warm-up: 1s"

Test(queues, keep_to_rates_whose_slots_are_not_whole_milliseconds)
{
	static const unsigned rates[] = { 900, 1500, 2500, 100000 };
	static const char *const limits[] = { PACED(900), PACED(1500), PACED(2500), PACED(100000) };

	load_lanes(COARSE_TICK_NS, "", limits, ARRAY_LENGTH(limits));
	for (size_t i = 0; i < ARRAY_LENGTH(limits); i++) {
		unsigned rate = rates[i / 2];
		bool warms = i % 2;

		for_each_lane(lane, i) {
			// Two million packets take long enough under emulation.
			if (rate > 10000 && lane.variant != (warms ? 7 : 0))
				continue;
			if (warms)
				expect_lane_between(&lane, passed_of_double(&lane, rate, 2),
						    1.2 * rate, 1.6 * rate);
			expect_lane_between(&lane, passed_of_double(&lane, rate, 10), 9.9 * rate,
					    10.1 * rate);
		}
	}
}
