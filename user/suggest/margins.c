#include "suggest/margins.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define MAX_PER_SECOND 1000000000000ULL
#define MAX_HEADROOM 1000.0
#define MIN_CAPACITY_PER_SECOND 0.01

uint64_t rate_round_up(double least)
{
	const uint64_t steps[] = { 10, 15, 20, 25, 30, 40, 50, 60, 80 };

	for (uint64_t scale = 1; scale < MAX_PER_SECOND / 10; scale *= 10)
		for (size_t i = 0; i < ARRAY_LENGTH(steps); i++)
			if ((double)(steps[i] * scale) >= least)
				return steps[i] * scale;
	return MAX_PER_SECOND;
}

uint64_t rate_above(uint64_t peak, double headroom, uint64_t floor)
{
	return MAX(rate_round_up((double)peak * headroom), floor);
}

int headroom_parse(const char *text, double *factor, struct error *error)
{
	AUTO_FREE char *digits = format_text("%.*s", (int)strspn(text, "0123456789."), text);
	const char *unit = text + strlen(digits);
	char *end;
	double number = strtod(digits, &end);
	bool is_percent = strcmp(unit, "%") == 0;

	*factor = is_percent ? 1 + number / 100 : number;
	if (end != digits && !*end && (is_percent || !*unit || strcasecmp(unit, "x") == 0) &&
	    *factor >= 1 && *factor <= MAX_HEADROOM)
		return 0;
	return fail_invalid(
		error,
		"--headroom: '%.60s' is not a factor from 1 to %g; write one like 2x, or "
		"50%% for 1.5x",
		text, MAX_HEADROOM);
}

// Load testers also give a bare number. Returns such a rate in requests, for the
// caller to free, or null for any other.
static char *as_requests(const char *rate)
{
	AUTO_FREE char *amount_text = format_text("%.*s", (int)strcspn(rate, "/"), rate);
	const char *period = rate + strlen(amount_text);
	struct amount amount;
	struct error ignored;

	if (amount_parse(text_trim(amount_text), &amount, &ignored) || amount.unit != UNIT_NONE)
		return NULL;
	return format_text("%s requests%s", amount_text, *period ? period : "/s");
}

int load_test_parse(const char *text, struct load_test *test, struct error *error)
{
	const char *equals = strchr(text, '='), *rate_text = equals ? equals + 1 : text;
	AUTO_FREE char *service = format_text("%.*s", equals ? (int)(equals - text) : 0, text);
	AUTO_FREE char *translated = as_requests(rate_text);
	struct rate rate;

	*test = (struct load_test){ .typed = text };
	if (!text_copy_trimmed(test->service, sizeof(test->service), service) ||
	    (equals && !test->service[0]))
		return fail_invalid(error,
				    "--capacity: '%.60s' names no service; write one like "
				    "tcp/443='4000 connections/s'",
				    text);
	if (rate_parse(translated ? translated : rate_text, &rate, error) ||
	    rate.amount.unit == UNIT_BYTES)
		return fail_invalid(error,
				    "--capacity: '%.60s' is not a rate of connections, packets or "
				    "requests; write one like '4000 connections/s'",
				    rate_text);
	test->unit = rate.amount.unit;
	test->per_second = (double)rate.amount.millionths / (double)rate.period_ns *
			   ((double)NS_PER_SECOND / MILLIONTHS);
	if (test->per_second < MIN_CAPACITY_PER_SECOND)
		return fail_invalid(error,
				    "--capacity: '%.60s' would refuse nearly everything; write at "
				    "least 1 a minute",
				    rate_text);
	return 0;
}
