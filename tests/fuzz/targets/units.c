// Rates, amounts, durations and percentages, and the arithmetic that a bucket makes of a rate.
#include "../fuzz.h"
#include "plan/bucket.h"

static void require_exact_bucket(const struct rate *rate, uint64_t tick_ns)
{
	struct limit limit = { .rate = *rate, .burst = default_burst(rate) };
	struct limit_plan compiled = { 0 };

	plan_bucket(&limit, tick_ns, &compiled);
	REQUIRE(!compiled.unit_cost == !rate->amount.millionths);
	if (!compiled.unit_cost)
		return;

	double asked_per_ns =
		(double)rate->amount.millionths / MILLIONTHS / (double)rate->period_ns;
	double share_given =
		(double)compiled.units_per_ns / (double)compiled.unit_cost / asked_per_ns;

	REQUIRE(share_given > 0.999 && share_given < 1.000001);
	REQUIRE(compiled.depth >= compiled.unit_cost && compiled.max_debt >= compiled.depth);
	REQUIRE(compiled.max_debt <= INT64_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	AUTO_FREE char *text = fuzz_text(data, bytes);
	struct error error;
	struct amount amount;
	struct rate rate;
	uint64_t duration_ns;
	double ratio;

	if (amount_parse(text, &amount, &error))
		require_clear(&error);
	if (duration_parse(text, &duration_ns, &error))
		require_clear(&error);
	else
		REQUIRE(duration_ns > 0 && duration_ns <= 366 * NS_PER_DAY);
	if (ratio_parse(text, &ratio, &error))
		require_clear(&error);
	else
		REQUIRE(ratio > 0 && ratio <= 1);
	if (rate_parse(text, &rate, &error)) {
		require_clear(&error);
		return 0;
	}
	REQUIRE(rate.amount.unit != UNIT_NONE && rate.period_ns > 0);
	require_exact_bucket(&rate, NS_PER_MS);
	require_exact_bucket(&rate, 10 * NS_PER_MS);
	return 0;
}
