// How closely buckets keep to their rates.
#include <math.h>

#include "../support/random.h"
#include "../support/text_builder.h"
#include "fixture.h"
#include "weir/state.h"

#define RATE_TOLERANCE 0.001

// Case N is the service on UDP port N + 1.
static const struct rate_case {
	const char *rate;
	double per_second;
	unsigned burst;
	unsigned packet_bytes; // 0 where the rate counts packets
} cases[] = {
	{ "1 packet/h", 1.0 / 3600, 8, 0 },
	{ "7 packets/min", 7.0 / 60, 8, 0 },
	{ "100 packets/s", 100, 100, 0 },
	{ "333.3 packets/s", 333.3, 8, 0 },
	{ "30011 packets/s", 30011, 600, 0 },
	{ "14880952 packets/s", 14880952, 8, 0 },
	{ "9600 bit/s", 1200, 1000, 100 },
	{ "123.456789 Mbit/s", 123456789.0 / 8, 500000, 1500 },
	{ "10 Gbit/s", 1.25e9, 65536, 9000 },
	{ "399.999937 Gbit/s", 399.999937e9 / 8, 65536, 1500 },
	{ "400 Gbit/s", 50e9, 65536, 64 },
	{ "400 Gbit/s", 50e9, 1000000000, MAX_PACKET_BYTES },
};

static void load_cases(uint64_t tick_ns)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services:\n");
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		text_add(&yaml,
			 "  s%zu: {match: udp/%zu, limits: {l: {rate: %s, burst: %u%s%s}}}\n", i,
			 i + 1, cases[i].rate, cases[i].burst, cases[i].packet_bytes ? " B" : "",
			 i % 2 ? ", per: source" : "");
	load_rules(tick_ns, yaml.data);
}

static struct frame frame_of(const struct rate_case *rate)
{
	unsigned index = (unsigned)(rate - cases);
	struct frame frame = udp_frame(flow_to(client(index / 2 % 2, 1, 1), index + 1));

	return rate->packet_bytes ? with_ip_bytes(frame, rate->packet_bytes) : frame;
}

static unsigned units_per_packet(const struct rate_case *rate)
{
	return rate->packet_bytes ? rate->packet_bytes : 1;
}

static double packet_interval_ns(const struct rate_case *rate)
{
	return units_per_packet(rate) * 1e9 / rate->per_second;
}

static void expect_saturating_rate(const struct rate_case *rate, uint64_t tick_ns)
{
	enum { MEASURED_PACKETS = 2500 };
	struct frame frame = frame_of(rate);
	double interval_ns = packet_interval_ns(rate);
	uint64_t step_ns = (uint64_t)(2.7 * interval_ns);
	uint64_t duration_ns = (uint64_t)((double)MEASURED_PACKETS * interval_ns);
	unsigned passed = 0;

	// A measurement that spans ticks starts and ends on one.
	clock_advance(tick_ns - clock_now_ns() % tick_ns);
	if (duration_ns > tick_ns)
		duration_ns += tick_ns - duration_ns % tick_ns;
	expect_number(drain(frame), rate->burst / units_per_packet(rate), "At %s.", rate->rate);
	for (uint64_t left_ns = duration_ns; left_ns; left_ns -= step_ns) {
		step_ns = step_ns < left_ns ? step_ns : left_ns;
		clock_advance(step_ns);
		passed += drain(frame);
	}
	expect_between(passed * interval_ns / (double)duration_ns, 1 - RATE_TOLERANCE,
		       1 + RATE_TOLERANCE, "At %s.", rate->rate);
}

// What passed from one packet to a later one, less what the rate earned between them, is the
// difference of two running balances. So the worst interval starts at the lowest balance so far.
static void expect_bound_over_every_interval(const struct rate_case *rate, uint64_t tick_ns)
{
	enum { CLUMPS = 600 };
	struct frame frame = frame_of(rate);
	uint64_t start_ns = clock_now_ns(), interval_ns = (uint64_t)packet_interval_ns(rate);
	long double per_ns = rate->per_second / 1e9L, admitted = 0, lowest = 0, worst = 0;

	for (unsigned clump = 0; clump < CLUMPS; clump++) {
		long double earned = per_ns * (long double)(clock_now_ns() - start_ns);
		unsigned passed =
			clump % 200 ? passed_of(random_between(1, 4), frame) : drain(frame);

		lowest = fminl(lowest, admitted - earned);
		admitted += (long double)passed * units_per_packet(rate);
		worst = fmaxl(worst, admitted - earned - lowest);
		clock_advance(random_below((random_one_in(50) ? 100 : 3) * interval_ns + 1));
	}
	expect_between(worst, rate->burst - units_per_packet(rate),
		       rate->burst + per_ns * (long double)tick_ns + 1e-6L, "At %s.", rate->rate);
}

static void expect_exact_rates(uint64_t tick_ns)
{
	load_cases(tick_ns);
	for_each_case(rate, cases)
		expect_saturating_rate(rate, tick_ns);
	for_each_case(rate, cases) {
		clock_advance(NS_PER_DAY + random_below(NS_PER_SECOND));
		expect_bound_over_every_interval(rate, tick_ns);
	}
}

Test(rates, are_reached_and_never_exceeded_in_exact_time)
{
	expect_exact_rates(EXACT_TICK_NS);
}

Test(rates, are_reached_and_never_exceeded_on_the_coarse_clock)
{
	expect_exact_rates(COARSE_TICK_NS);
}

// A bucket of one stores nothing, so any lateness of the clock is lost for good.
Test(rates, are_reached_with_a_burst_of_one)
{
	enum { GAPS = 20, POLLS_PER_INTERVAL = 20000 };
	static const uint64_t intervals_ns[] = { NS_PER_HOUR, 9 * NS_PER_SECOND + NS_PER_MS,
						 NS_PER_SECOND + NS_PER_MS, 5 * NS_PER_MS,
						 NS_PER_MS };
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services:\n");
	for (unsigned i = 0; i < ARRAY_LENGTH(intervals_ns); i++)
		text_add(&yaml, "  s%u: {match: udp/%u, limits: {l: {rate: 1 packet/%llums}}}\n", i,
			 i, intervals_ns[i] / NS_PER_MS);
	load_rules(COARSE_TICK_NS, yaml.data);
	for (unsigned i = 0; i < ARRAY_LENGTH(intervals_ns); i++) {
		struct frame frame = udp_frame(flow_to(client(FAMILY_V4, 1, 1), i));
		uint64_t start_ns = clock_now_ns(), interval_ns = intervals_ns[i];

		expect_number(drain(frame), 1);
		for (unsigned gap = 0; gap < GAPS; gap++) {
			clock_advance(interval_ns - interval_ns / 500);
			for (unsigned poll = 0; poll < POLLS_PER_INTERVAL && !passes(frame); poll++)
				clock_advance(interval_ns / POLLS_PER_INTERVAL);
		}
		expect_between((double)(clock_now_ns() - start_ns) / (double)(GAPS * interval_ns),
			       1 - RATE_TOLERANCE, 1 + RATE_TOLERANCE, "On port %u.", i);
	}
}

enum { SWEEP_BURST = 100, SWEEP_EARNED = 1000, SWEEP_DECADES = 8 };

static void expect_sweep_point(struct frame frame, uint64_t per_second, uint64_t gap_ns)
{
	uint64_t duration_ns = SWEEP_EARNED * NS_PER_SECOND / per_second, offered = 0, passed = 0;

	for (uint64_t elapsed_ns = 0; elapsed_ns <= duration_ns; elapsed_ns += gap_ns) {
		uint64_t due = 2 * per_second * (elapsed_ns + gap_ns) / NS_PER_SECOND;

		passed += passed_of((unsigned)(due - offered), frame);
		offered = due;
		clock_advance(gap_ns);
	}
	expect_between(passed, 0.99 * (SWEEP_BURST + SWEEP_EARNED),
		       1.01 * (SWEEP_BURST + SWEEP_EARNED), "At %lu/s with gaps of %lu ns.",
		       per_second, gap_ns);
}

// Leaves out gaps that earn more than the burst, and those so short that nearly all are empty.
Test(rates, hold_at_twice_the_limit_from_one_to_ten_million_a_second)
{
	AUTO_TEXT yaml = { 0 };
	uint64_t per_second = 1;

	text_add(&yaml, "services:\n");
	for (unsigned decade = 0; decade < SWEEP_DECADES; decade++)
		text_add(&yaml,
			 "  s%u: {match: udp/%u, limits: {l: {per: source, rate: %.0f pps, burst: "
			 "%d}}}\n",
			 decade, decade, pow(10, decade), SWEEP_BURST);
	load_rules(COARSE_TICK_NS, yaml.data);
	for (unsigned decade = 0; decade < SWEEP_DECADES; decade++, per_second *= 10) {
		uint8_t source = 0;

		for (uint64_t gap_ns = 100; gap_ns <= 10 * NS_PER_MS; gap_ns *= 10)
			if (per_second * gap_ns >= NS_PER_SECOND / 100 &&
			    per_second * gap_ns <= SWEEP_BURST * NS_PER_SECOND)
				expect_sweep_point(
					udp_frame(flow_to(client(decade % 2, 1, source++), decade)),
					per_second, gap_ns);
	}
}

Test(rates, survive_years_of_clock)
{
	static const unsigned idle_days[] = { 1, 25, 50, 213, 497, 3650 };

	load_cases(COARSE_TICK_NS);
	for_each_case(days, idle_days) {
		clock_advance(*days * NS_PER_DAY);
		for_each_case(rate, cases)
			expect_number(drain(frame_of(rate)), rate->burst / units_per_packet(rate),
				      "At %s after %u days.", rate->rate, *days);
	}
}

// A prime rate is exact only in a unit of 1/rate ns, in which 64 bits last about five hours.
Test(rates, hold_while_the_stored_time_wraps_around)
{
	enum { PRIME_RATE = 1000003, MICROSECONDS = 200 };

	load_rules(EXACT_TICK_NS, "services:\n"
				  "  s: {match: udp/1, limits: {l: {per: source, burst: 10, rate: "
				  "1000003 pps}}}\n");
	for (uint8_t wrap = 1; wrap <= 4; wrap++) {
		struct frame frame = udp_frame(flow_to(client(wrap % 2, 1, wrap), 1));
		unsigned passed = 0;

		clock_advance(UINT64_MAX / PRIME_RATE * wrap - MICROSECONDS * 500ULL -
			      clock_now_ns());
		for (unsigned i = 0; i <= MICROSECONDS; i++, clock_advance(1000))
			passed += drain(frame);
		expect_number(passed, 10 + MICROSECONDS);
	}
}
