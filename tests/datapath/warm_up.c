// Warm-up, against the figures that Sentinel's formulas give.
#include "lanes.h"

enum { THOUSAND, ONE, TWO, TEN, SHORT, LONG, BYTES, SMALL_BURST };

static const char *const limits[] = {
	[THOUSAND] = "rate: 1000 pps, warm-up: 10s",
	[ONE] = "rate: 1 pps, warm-up: 10s",
	[TWO] = "rate: 2 pps, warm-up: 10s",
	[TEN] = "rate: 10 pps, warm-up: 10s",
	[SHORT] = "rate: 10000 pps, burst: 100, warm-up: 100ms",
	[LONG] = "rate: 1 pps, burst: 30, warm-up: 1h",
	[BYTES] = "rate: 1 MB/s, warm-up: 10s",
	[SMALL_BURST] = "rate: 1000 pps, burst: 100, warm-up: 10s",
};

// What 1000 a second with a warm-up of 10 s admits in each second of saturation.
static const unsigned curve[] = {
	333, 348, 366, 387, 412, 442, 479, 528, 594, 692, 856, 1000, 1000
};

#define PAUSE_NS (20 * NS_PER_MS)
#define COLD_AGAIN_NS (20 * NS_PER_SECOND)

#define expect_within_a_tenth(lane, actual, expected, step) \
	expect_between(actual, 0.9 * (expected), 1.1 * (expected), "In %s, at step %zu.", \
		       (lane)->service, (size_t)(step))

static unsigned passed_in_a_second(const struct lane *lane, uint8_t sender)
{
	return passed_of_saturating(with_ip_bytes(lane_udp(lane, sender), 1000), NS_PER_SECOND,
				    PAUSE_NS);
}

static void expect_curve(const struct lane *lane)
{
	clock_advance(COLD_AGAIN_NS + 123456789);
	for (size_t second = 0; second < ARRAY_LENGTH(curve); second++)
		expect_within_a_tenth(lane, passed_in_a_second(lane, 1), curve[second], second);
}

static void expect_curves(uint64_t tick_ns)
{
	load_lanes(tick_ns, "", limits, ARRAY_LENGTH(limits));
	for_each_lane(lane, THOUSAND) {
		// Otherwise the second sender would wait while a reserve is kept for the first.
		clock_advance(COLD_AGAIN_NS);
		make_known(lane_udp(&lane, 2));
		expect_curve(&lane);
		expect_within_a_tenth(&lane, passed_in_a_second(&lane, 2), lane.keyed ? 333 : 1000,
				      0);
	}
}

Test(warm_up, follows_the_curve_on_the_tick)
{
	expect_curves(COARSE_TICK_NS);
}

Test(warm_up, follows_the_curve_on_the_exact_clock_in_bytes_and_with_a_small_burst)
{
	struct lane bytes = lane_of(BYTES, 3), small_burst = lane_of(SMALL_BURST, 4);

	expect_curves(EXACT_TICK_NS);
	expect_curve(&bytes);
	expect_curve(&small_burst);
}

static void expect_cooling(void)
{
	static const unsigned after_idle_seconds[] = { 615, 493, 412, 353, 333, 333 };

	for (unsigned i = 0; i < ARRAY_LENGTH(after_idle_seconds); i++) {
		struct lane lane = lane_of(THOUSAND, i);

		expect_curve(&lane);
		clock_advance((i + 1) * NS_PER_SECOND);
		expect_within_a_tenth(&lane, passed_in_a_second(&lane, 1), after_idle_seconds[i],
				      i + 1);
	}
}

static void expect_light_load_passes_and_does_not_warm(const struct lane *lane)
{
	clock_advance(COLD_AGAIN_NS);
	expect_lane(lane, passed_of_steady(12 * 300, lane_udp(lane, 1), 12 * NS_PER_SECOND),
		    12 * 300);
	expect_within_a_tenth(lane, passed_in_a_second(lane, 1), 347, 0);
}

Test(warm_up, cools_when_idle_and_stays_cold_under_a_light_load)
{
	load_lanes(COARSE_TICK_NS, "", limits, ARRAY_LENGTH(limits));
	expect_cooling();
	for_each_lane(lane, THOUSAND)
		expect_light_load_passes_and_does_not_warm(&lane);
}

// The curve admits 46% of the rate over its period, and is at the full rate soon after.
static void expect_climb(const struct lane *lane, uint64_t period_ns, unsigned per_period)
{
	struct frame frame = lane_udp(lane, 1);
	uint64_t pause_ns = period_ns / 500;

	expect_lane_between(lane, passed_of_saturating(frame, period_ns, pause_ns),
			    0.33 * per_period, 0.55 * per_period + 1);
	passed_of_saturating(frame, period_ns / 2, pause_ns);
	expect_lane_between(lane, passed_of_saturating(frame, period_ns, pause_ns),
			    0.95 * per_period, 1.05 * per_period);
}

Test(warm_up, climbs_at_low_rates_and_over_short_and_long_periods)
{
	static const struct {
		size_t limit;
		uint64_t period_ns;
		unsigned per_period;
	} cases[] = {
		{ ONE, 10 * NS_PER_SECOND, 10 },  { TWO, 10 * NS_PER_SECOND, 20 },
		{ TEN, 10 * NS_PER_SECOND, 100 }, { SHORT, 100 * NS_PER_MS, 1000 },
		{ LONG, NS_PER_HOUR, 3600 },
	};

	load_lanes(COARSE_TICK_NS, "", limits, ARRAY_LENGTH(limits));
	for_each_case(climb, cases)
		for_each_lane(lane, climb->limit)
			expect_climb(&lane, climb->period_ns, climb->per_period);
}

// One takes up to a second of a cold limit, which is ten of the shorter warm-up's steps.
Test(warm_up, climbs_and_cools_with_large_packets)
{
	static const char *const slow[] = { "rate: 200 kB/s, warm-up: 10s",
					    "rate: 200 kB/s, warm-up: 1s" };
	static const unsigned sizes[] = { 9000, 20000, 60000 };

	load_lanes(EXACT_TICK_NS, "", slow, ARRAY_LENGTH(slow));
	for_each_case(bytes, sizes)
		for_each_lane(lane, 0) {
			struct frame large = with_ip_bytes(lane_udp(&lane, 1), *bytes);
			struct lane brief = lane_of(1, 0);

			clock_advance(COLD_AGAIN_NS);
			passed_of_steady(20, large, 20ULL * *bytes * NS_PER_SECOND / 30000);
			expect_between(
				*bytes * passed_of_saturating(large, 3 * NS_PER_SECOND, PAUSE_NS),
				180000, 360000, "Still cold in %s, with %u bytes.", lane.service,
				*bytes);
			passed_of_saturating(large, 9 * NS_PER_SECOND, PAUSE_NS);
			expect_within_a_tenth(
				&lane,
				*bytes * passed_of_saturating(large, 6 * NS_PER_SECOND, PAUSE_NS),
				1200000, *bytes);
			large = with_ip_bytes(lane_udp(&brief, 1), *bytes);
			passed_of_saturating(large, 3 * NS_PER_SECOND, PAUSE_NS);
			expect_within_a_tenth(
				&brief,
				*bytes * passed_of_saturating(large, 6 * NS_PER_SECOND, PAUSE_NS),
				1200000, *bytes);
		}
}

// The first warm second admits less, since a flood then has its reserves set aside.
Test(warm_up, follows_the_curve_under_a_steady_flood_of_any_size)
{
	static const unsigned sizes[] = { 1000, 9000 };
	enum { CLIMB_S = 11 };

	load_lanes(COARSE_TICK_NS, "", limits, ARRAY_LENGTH(limits));
	for_each_case(bytes, sizes)
		for_each_lane(lane, BYTES) {
			struct frame frame = with_ip_bytes(lane_udp(&lane, 1), *bytes);
			unsigned copies = 3000000 / *bytes;

			clock_advance(COLD_AGAIN_NS);
			for (size_t second = 0; second < CLIMB_S + 4; second++) {
				unsigned passed_kb =
					passed_of_steady(copies, frame, NS_PER_SECOND) * *bytes /
					1000;

				if (second == CLIMB_S)
					expect_lane_between(&lane, passed_kb, 600, 1010);
				else
					expect_within_a_tenth(
						&lane, passed_kb,
						second < CLIMB_S ? curve[second] : 1000, second);
			}
		}
}

Test(warm_up, serves_the_known_and_warms_under_a_flood)
{
	enum { CALLS_A_SECOND = 100, FLOOD_PER_CALL = 20 };
	struct lane lane = lane_of(THOUSAND, 0);
	struct frame regular = lane_udp(&lane, 1), flood = lane_udp(&lane, 2);

	cr_assert(!lane.keyed && lane.direction == DIRECTION_IN);
	load_lanes(COARSE_TICK_NS, "", limits, ARRAY_LENGTH(limits));
	make_known(regular);
	clock_advance(COLD_AGAIN_NS);
	for (unsigned second = 0; second < 18; second++) {
		unsigned served = 0, others = 0;

		for (unsigned call = 0; call < CALLS_A_SECOND; call++) {
			served += passes(regular);
			others += passed_of_steady(FLOOD_PER_CALL, flood,
						   NS_PER_SECOND / CALLS_A_SECOND);
		}
		expect_between(served, second ? 98 : 75, CALLS_A_SECOND, "In second %u.", second);
		if (second >= 13)
			expect_within_a_tenth(&lane, served + others, 1000, second);
	}
}

// The first two have reserves of more than a step; the others lose refill between two arrivals.
Test(warm_up, ends_under_refusals_whatever_the_burst)
{
	static const char *const awkward[] = {
		"rate: 1000 pps, warm-up: 2s",
		"rate: 1000 pps, warm-up: 10s, burst: 5000",
		"rate: 1000 pps, warm-up: 10s, burst: 1",
		"rate: 1000 pps, warm-up: 10s, burst: 3",
	};

	load_lanes(EXACT_TICK_NS, "", awkward, ARRAY_LENGTH(awkward));
	for (size_t i = 0; i < ARRAY_LENGTH(awkward); i++) {
		struct lane lane = lane_of(i, 0);
		struct frame frame = lane_udp(&lane, 1);

		passed_of_steady(20 * 1900, frame, 20 * NS_PER_SECOND);
		expect_lane_between(&lane, passed_of_steady(5 * 1900, frame, 5 * NS_PER_SECOND),
				    4700, 5300);
	}
}

Test(warm_up, a_flood_on_one_key_warms_no_other)
{
	struct frame flood = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53));
	struct frame trickle = udp_frame(flow_to(client(FAMILY_V4, 1, 2), 54));

	load_rules(COARSE_TICK_NS, "services: {s: {match: udp/53-54, limits: "
				   "{l: {rate: 1000 pps, per: port, warm-up: 10s}}}}");
	for (unsigned half_second = 0; half_second < 40; half_second++) {
		cr_assert(passes(trickle));
		passed_of_steady(1500, flood, NS_PER_SECOND / 2);
	}
	expect_between(passed_of_steady(3000, trickle, NS_PER_SECOND), 300, 367);
}
