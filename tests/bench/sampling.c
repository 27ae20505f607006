// Prints the time that a packet takes with the sampling of sources, and without it.
#include <stdio.h>

#include "driver.h"
#include "subject.h"

enum { ROUNDS = 61, ROUND_PACKETS = 400000 };

#define TARGET_RATIO 1.05

static const struct scenario {
	const char *name;
	const char *rules;
	uint32_t sources;
} scenarios[] = {
	{ "per source, 1 source", DNS(EACH), 1 },
	{ "per source, 1 Ki", DNS(EACH), 1 << 10 },
	{ "per source, 4 Mi", DNS(EACH), 1 << 22 },
	{ "and in total, 4 Mi", DNS(EACH ", " SHARED("5000 packets/s")), 1 << 22 },
	{ "no service matches", "services: {web: {match: tcp/80}}", 1 << 10 },
};

static bool print_row(const struct driver *driver, const struct scenario *scenario)
{
	CLEANUP(subject_free) struct subject sampling = { 0 };
	CLEANUP(subject_free) struct subject plain = { .ignores_sources = true };
	struct flood flood = { .sources = scenario->sources };
	struct volley with = { subject_load(&sampling, scenario->rules, DIRECTION_IN), flood,
			       .packets = ROUND_PACKETS };
	struct volley without = { subject_load(&plain, scenario->rules, DIRECTION_IN), flood,
				  .packets = ROUND_PACKETS };
	double with_ns[ROUNDS], without_ns[ROUNDS], ratios[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		with_ns[round] = driver_run(driver, &with);
		without_ns[round] = driver_run(driver, &without);
		ratios[round] = with_ns[round] / without_ns[round];
	}

	double ratio = median(ratios, ROUNDS);

	printf("%-22s %6.1f %8.1f %6.2f  %.2f %s\n", scenario->name, median(with_ns, ROUNDS),
	       median(without_ns, ROUNDS), ratio, TARGET_RATIO,
	       ratio > TARGET_RATIO ? "MISSED" : "met");
	return ratio <= TARGET_RATIO;
}

int main(void)
{
	CLEANUP(driver_close) struct driver driver = driver_open();
	bool all_met = true;

	printf("%-22s %6s %8s %6s  %s\n", "RULES", "WITH", "WITHOUT", "RATIO", "TARGET");
	for (size_t i = 0; i < ARRAY_LENGTH(scenarios); i++)
		all_met &= print_row(&driver, &scenarios[i]);
	return all_met ? EXIT_SUCCESS : EXIT_FAILURE;
}
