#include "race.h"

#include <sched.h>

enum { MAX_CPUS = 16 };

static cpu_set_t usable_cpus(void)
{
	cpu_set_t cpus;

	cr_assert(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
	return cpus;
}

unsigned runner_count(void)
{
	cpu_set_t cpus = usable_cpus();
	unsigned count = (unsigned)CPU_COUNT(&cpus);

	if (count < 2)
		return 2;
	return count < MAX_CPUS ? count : MAX_CPUS;
}

static void *run(void *argument)
{
	struct race *race = argument;
	unsigned key;

	pthread_barrier_wait(&race->start);
	while ((key = race->next_ticket++ / race->packets_per_key) < race->keys) {
		if (passes(race->frame_of_key ? race->frame_of_key(key) : race->frame)) {
			race->passed_by_key[key]++;
			race->passed++;
		}
	}
	return NULL;
}

void run_race(struct race *race)
{
	cpu_set_t usable = usable_cpus();
	unsigned runners = runner_count();
	pthread_t threads[MAX_CPUS];
	size_t cpu = 0;

	pthread_barrier_init(&race->start, NULL, runners);
	for (unsigned i = 0; i < runners; i++) {
		pthread_attr_t attributes;
		cpu_set_t own;

		do
			cpu = (cpu + 1) % CPU_SETSIZE;
		while (!CPU_ISSET(cpu, &usable));
		CPU_ZERO(&own);
		CPU_SET(cpu, &own);
		pthread_attr_init(&attributes);
		pthread_attr_setaffinity_np(&attributes, sizeof(own), &own);
		cr_assert(pthread_create(&threads[i], &attributes, run, race) == 0);
		pthread_attr_destroy(&attributes);
	}
	for (unsigned i = 0; i < runners; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&race->start);
}

unsigned passed_of_racing(unsigned copies, struct frame frame)
{
	struct race race = { .frame = frame, .keys = 1, .packets_per_key = copies };

	run_race(&race);
	return race.passed;
}
