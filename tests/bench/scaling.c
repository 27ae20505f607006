// Prints how much faster two CPUs refuse one flood than one does.
#include <err.h>
#include <pthread.h>
#include <sched.h>

#include "driver.h"
#include "subject.h"

// Two runs do not start at the same moment, so short ones would hardly overlap.
enum { CPUS = 2, ROUNDS = 7, ROUND_NS = 500000000, FIRST_PACKETS = 2000000 };

static const struct scenario {
	const char *name;
	const char
		*rules; // null for a program that only drops, which shows what the machine allows
	uint32_t sources;
	double target;
} scenarios[] = {
	{ "a program that only drops", NULL, 1, 0 },
	{ "one per-source limit", DNS(EACH), 1, 1.8 },
	{ "one per-source limit", DNS(EACH), 1 << 10, 1.8 },
	{ "per source and in total, contested", DNS(EACH ", " SHARED("5000 packets/s")), 1 << 22,
	  1.8 },
};

// Each has a driver of its own, so that the CPUs share only the measured program.
struct runner {
	struct driver driver;
	size_t cpu;
	struct volley volley;
	pthread_barrier_t *start;
	double packet_ns;
};

static void *run(void *context)
{
	struct runner *runner = context;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(runner->cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(EXIT_FAILURE, "cannot run on CPU %zu", runner->cpu);
	pthread_barrier_wait(runner->start);
	runner->packet_ns = driver_run(&runner->driver, &runner->volley);
	return NULL;
}

static double million_packets_per_second(struct runner *runners, unsigned count)
{
	pthread_t threads[CPUS];
	pthread_barrier_t start;
	double total = 0;

	pthread_barrier_init(&start, NULL, count);
	for (unsigned i = 0; i < count; i++) {
		runners[i].start = &start;
		if (pthread_create(&threads[i], NULL, run, &runners[i]))
			errx(EXIT_FAILURE, "cannot start a thread");
	}
	for (unsigned i = 0; i < count; i++) {
		pthread_join(threads[i], NULL);
		runners[i].start = NULL;
		total += 1000 / runners[i].packet_ns;
	}
	pthread_barrier_destroy(&start);
	return total;
}

static bool print_row(struct runner runners[CPUS], const struct scenario *scenario)
{
	CLEANUP(subject_free) struct subject subject = { 0 };
	int measured = scenario->rules ? subject_load(&subject, scenario->rules, DIRECTION_IN)
				       : driver_floor(&runners[0].driver, DIRECTION_IN);
	double one[ROUNDS], two[ROUNDS], ratios[ROUNDS];

	for (uint32_t cpu = 0; cpu < CPUS; cpu++)
		runners[cpu].volley = (struct volley){ measured,
						       { .sources = scenario->sources },
						       .packets = FIRST_PACKETS };
	million_packets_per_second(runners, 1);
	runners[0].volley.packets = runners[1].volley.packets =
		(uint32_t)((double)ROUND_NS / runners[0].packet_ns);
	for (int round = 0; round < ROUNDS; round++) {
		one[round] = million_packets_per_second(&runners[round % CPUS], 1);
		// Out of step, or one CPU's packets would be retries of the other's.
		runners[1].volley.turn = runners[0].volley.turn + scenario->sources / 2;
		two[round] = million_packets_per_second(runners, CPUS);
		ratios[round] = two[round] / one[round];
	}

	double ratio = median(ratios, ROUNDS);

	printf("%-38s %8u %7.1f %7.1f %6.2f", scenario->name, scenario->sources,
	       median(one, ROUNDS), median(two, ROUNDS), ratio);
	if (scenario->target > 0)
		printf("  %.2f %s", scenario->target, ratio < scenario->target ? "MISSED" : "met");
	putchar('\n');
	return ratio >= scenario->target;
}

int main(void)
{
	struct runner runners[CPUS];
	bool all_met = true;

	for (size_t cpu = 0; cpu < CPUS; cpu++)
		runners[cpu] = (struct runner){ .driver = driver_open(), .cpu = cpu };
	printf("%-38s %8s %7s %7s %6s  %s\n", "RULES", "SOURCES", "1 CPU", "2 CPUs", "RATIO",
	       "TARGET");
	for (size_t i = 0; i < ARRAY_LENGTH(scenarios); i++)
		all_met &= print_row(runners, &scenarios[i]);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		driver_close(&runners[cpu].driver);
	return all_met ? EXIT_SUCCESS : EXIT_FAILURE;
}
