// Fixed and sliding windows.
#include "../support/random.h"
#include "lanes.h"
#include "race.h"

enum { COUNT = 100, PACKET_BYTES = 1000, RACED_COUNT = 2000 };

#define FIXED(rate) "algorithm: fixed-window, rate: " rate
#define SLIDING(rate) "algorithm: sliding-window, rate: " rate

// Each holds COUNT packets. On the coarse tick, only the long periods use that clock.
static const struct window_case {
	const char *keys;
	uint64_t period_ns;
	bool slides;
} cases[] = {
	{ FIXED("100 packets/s"), NS_PER_SECOND, false },
	{ FIXED("100 packets/h"), NS_PER_HOUR, false },
	{ FIXED("100 kB/10s"), 10 * NS_PER_SECOND, false },
	{ SLIDING("100 packets/s"), NS_PER_SECOND, true },
	{ SLIDING("100 packets/h"), NS_PER_HOUR, true },
	{ SLIDING("100 kB/10ms"), 10 * NS_PER_MS, true },
};

static struct frame frame_of(const struct lane *lane, uint8_t sender)
{
	return with_ip_bytes(lane_udp(lane, sender), PACKET_BYTES);
}

static void expect_boundary_bursts(const struct lane *lane, const struct window_case *window)
{
	struct frame frame = frame_of(lane, 1);
	uint64_t moment_ns = window->period_ns / 100;

	clock_advance_to_next(window->period_ns);
	clock_advance(window->period_ns - moment_ns);
	expect_lane(lane, drain(frame), COUNT);
	expect_lane(lane, passes(frame_of(lane, 2)), lane->keyed);
	clock_advance(moment_ns);
	expect_lane(lane, drain(frame), window->slides ? 0 : COUNT);
	clock_advance(window->period_ns - 2 * moment_ns);
	expect_lane(lane, drain(frame), 0);
	clock_advance(5 * moment_ns);
	expect_lane(lane, drain(frame), COUNT);
}

static void expect_steady_load(const struct lane *lane, const struct window_case *window)
{
	enum { PERIODS = 5, IN_ALL = PERIODS * COUNT, UNDER = IN_ALL * 95 / 100 };
	uint64_t duration_ns = PERIODS * window->period_ns;
	// Another sender has come lately, for which a contested window keeps up to a tenth.
	bool reserves = window->slides && !lane->keyed && lane->direction == DIRECTION_IN;

	clock_advance(2 * window->period_ns);
	expect_lane(lane, passed_of_steady(UNDER, frame_of(lane, 1), duration_ns), UNDER);
	clock_advance_to_next(window->period_ns);
	passed_of_steady(2 * COUNT, frame_of(lane, 1), window->period_ns);
	expect_lane_between(lane, passed_of_steady(2 * IN_ALL, frame_of(lane, 1), duration_ns),
			    reserves ? UNDER - IN_ALL / 10 : UNDER, IN_ALL);
}

// Under uneven load, the packet COUNT places after any other is in another period.
static void expect_no_period_overfull(const struct lane *lane, const struct window_case *window)
{
	uint64_t passed_ns[5 * COUNT], period_ns = window->period_ns;
	unsigned passed = 0, overfull = 0;

	clock_advance(2 * period_ns);
	for (unsigned sent = 0; sent < 50 * COUNT && passed < ARRAY_LENGTH(passed_ns); sent++) {
		if (passes(frame_of(lane, 1)))
			passed_ns[passed++] = clock_now_ns();
		if (random_one_in(20))
			clock_advance(random_below(period_ns / 5));
	}
	for (unsigned i = COUNT; i < passed; i++)
		overfull += window->slides
				    ? passed_ns[i] - passed_ns[i - COUNT] < period_ns
				    : passed_ns[i] / period_ns == passed_ns[i - COUNT] / period_ns;
	expect_lane(lane, passed, ARRAY_LENGTH(passed_ns));
	expect_lane(lane, overfull, 0);
}

static void expect_windows_hold(uint64_t tick_ns)
{
	const char *limits[ARRAY_LENGTH(cases)];

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		limits[i] = cases[i].keys;
	load_lanes(tick_ns, "", limits, ARRAY_LENGTH(limits));
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		for_each_lane(lane, i) {
			expect_boundary_bursts(&lane, &cases[i]);
			expect_steady_load(&lane, &cases[i]);
			expect_no_period_overfull(&lane, &cases[i]);
		}
	}
}

Test(windows, hold_on_the_exact_clock)
{
	expect_windows_hold(EXACT_TICK_NS);
}

Test(windows, hold_on_the_tick)
{
	expect_windows_hold(COARSE_TICK_NS);
}

static void expect_bytes_counted(const struct lane *lane)
{
	struct frame frame = lane_udp(lane, 1);

	expect_lane(lane, drain(with_ip_bytes(frame, 900)), 2);
	expect_lane(lane, passes(with_ip_bytes(frame, 201)), false);
	expect_lane(lane, passes(with_ip_bytes(frame, 200)), true);
	// A packet larger than the window passes only an empty one.
	expect_lane(lane, drain(with_ip_bytes(frame, 9000)), 0);
	clock_advance(2 * NS_PER_SECOND);
	expect_lane(lane, drain(with_ip_bytes(frame, 9000)), 1);
	expect_lane(lane, passes(frame), false);
}

// The first packet makes the key's slot, for which CPUs could race too.
static void expect_exact_under_a_race(const struct lane *lane)
{
	cr_assert(passes(lane_udp(lane, 1)));
	expect_lane(lane, passed_of_racing(RACED_COUNT + 500, lane_udp(lane, 1)), RACED_COUNT - 1);
	clock_advance(2 * NS_PER_SECOND);
	expect_lane(lane, passed_of_racing(RACED_COUNT + 500, lane_udp(lane, 1)), RACED_COUNT);
}

static void expect_only_connections_counted(const struct lane *lane)
{
	for (unsigned i = 0; i < 4; i++)
		expect_lane(lane, connects(lane_connection(lane, 1, i)), i < 3);
	expect_lane(lane, passed_of(5, from_initiator(lane_connection(lane, 1, 0), TCP_BIT_ACK)),
		    5);
}

Test(windows, count_bytes_connections_and_racing_packets_exactly)
{
	static const struct lane_case counted[] = {
		{ FIXED("2000 B/s"), expect_bytes_counted },
		{ SLIDING("2000 B/s"), expect_bytes_counted },
		{ FIXED("2000 pps"), expect_exact_under_a_race },
		{ SLIDING("2000 pps"), expect_exact_under_a_race },
		{ FIXED("3 cps"), expect_only_connections_counted },
		{ SLIDING("3 cps"), expect_only_connections_counted },
	};

	check_lanes("", counted, ARRAY_LENGTH(counted));
}

Test(windows, repay_a_packet_larger_than_themselves)
{
	static const char *const small[] = { "rate: 10 kB/s, algorithm: fixed-window",
					     "rate: 10 kB/s, algorithm: sliding-window" };

	load_lanes(COARSE_TICK_NS, "", small, ARRAY_LENGTH(small));
	for (size_t i = 0; i < ARRAY_LENGTH(small); i++)
		for_each_lane(lane, i) {
			struct frame large = with_ip_bytes(lane_udp(&lane, 1), 60000);
			struct frame kilobyte = with_ip_bytes(large, 1000);

			clock_advance_to_next(NS_PER_HOUR);
			expect_between(passed_of_steady(599, large, 59900 * NS_PER_MS), 9, 10,
				       "In %s.", lane.service);
			clock_advance(10 * NS_PER_SECOND);
			cr_assert(passes(large));
			expect_number(passed_of_steady(49, kilobyte, 4900 * NS_PER_MS), 0, "In %s.",
				      lane.service);
			clock_advance(1200 * NS_PER_MS);
			expect_number(drain(kilobyte), 10, "In %s.", lane.service);
		}
}
