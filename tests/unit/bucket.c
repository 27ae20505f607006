// The whole numbers that a rate and a burst compile to.
#include "plan/bucket.h"
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/random.h"
#include "weir/state.h"

static void expect_faithful(const struct limit *limit, const char *text)
{
	struct limit_plan compiled = { 0 };

	plan_bucket(limit, COARSE_TICK_NS, &compiled);

	long double wanted_per_ns =
		limit->rate.amount.millionths / 1e6L / (long double)limit->rate.period_ns;
	long double per_ns = (long double)compiled.units_per_ns / compiled.unit_cost;
	long double burst = limit->burst.millionths / 1e6L;
	long double largest_packet = compiled.counts_bytes ? MAX_PACKET_BYTES : MAX_PACKET_SEGMENTS;

	// Rounding may only slow it, and by far less than the 0.1% that is promised.
	expect_between(per_ns / wanted_per_ns, 0.9998L, 1 + 1e-15L, "%s", text);
	expect_between((long double)compiled.depth / compiled.unit_cost, burst * (1 - 1e-15L),
		       burst * (1 + 1e-15L), "%s", text);
	// The programs compare debts as signed numbers, with two bits to spare for a slot's index.
	expect_between(compiled.max_debt, (burst + largest_packet) * compiled.unit_cost,
		       UINT64_MAX >> 3, "%s", text);
	expect_number(compiled.units_per_clock_step,
		      compiled.units_per_ns *
			      (compiled.features & (FEATURE_PRECISE_CLOCK | FEATURE_COARSE_CLOCK)
				       ? 1
				       : COARSE_TICK_NS),
		      "%s", text);
}

// Spread evenly over the orders of magnitude.
static unsigned long random_magnitude(void)
{
	return 1 + random_below(1ULL << random_between(0, 43));
}

Test(bucket, every_accepted_rate_is_kept_without_overflow)
{
	static const char *const periods[] = { "ms", "s", "7s", "min", "h", "d", "366d" };
	unsigned accepted = 0;

	for (int round = 0; round < 20000; round++) {
		const char *unit = random_one_in(2) ? "B" : "packets";
		unsigned long whole = random_magnitude() - 1;
		unsigned long decimals = whole && random_one_in(2) ? 0 : random_between(1, 999999);
		const char *period = RANDOM_ITEM(periods);
		AUTO_FREE char *burst = format_text("burst: %lu %s", random_magnitude(), unit);
		AUTO_FREE char *yaml =
			format_text("limits: {l: {rate: %lu.%06lu %s/%s, %s}}", whole, decimals,
				    unit, period, round % 2 ? burst : "");
		AUTO_RULES rules = { 0 };
		struct error error;

		if (try_rules(yaml, &rules, &error))
			continue;
		accepted++;
		expect_faithful(rules.limits.items, yaml);
	}
	expect_between(accepted, 10000, 20000);
}

Test(bucket, the_precise_clock_is_used_only_where_ticks_would_lose_rate)
{
	static const struct {
		const char *keys;
		bool precise;
	} cases[] = {
		{ "rate: 100 pps", false },
		{ "rate: 10M pps", false },
		{ "rate: 1 packet/h", false },
		{ "rate: 400 Gbit/s", false },
		{ "rate: 1000 cps, warm-up: 30s", false },
		{ "rate: 100 pps, burst: 1", true },
		{ "rate: 100 pps, burst: 4, warm-up: 10s", true },
		{ "rate: 1M pps, burst: 1000", true },
		{ "rate: 1 Gbit/s, burst: 64 KiB", true },
	};

	for_each_case(given, cases) {
		AUTO_FREE char *yaml = format_text("limits: {l: {%s}}", given->keys);
		AUTO_RULES rules = rules_of(yaml);
		struct limit_plan compiled = { 0 };

		plan_bucket(rules.limits.items, COARSE_TICK_NS, &compiled);
		expect_number((compiled.features & FEATURE_PRECISE_CLOCK) != 0, given->precise,
			      "%s", given->keys);
	}
}
