// Every CPU at once, on a clock that stands still so that each bound is a whole number.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "fixture.h"

enum { KEYS = 4000, BURST = 3, MAX_CPUS = 16 };

// CPUs draw tickets from one counter, which keeps them on the same key without waiting for each
// other, however loaded the machine is.
struct race {
	struct frame (*frame_of_key)(unsigned key);
	unsigned keys;
	unsigned packets_per_key;
	pthread_barrier_t start;
	atomic_uint next_ticket;
	atomic_uint passed;
	atomic_uint passed_by_key[KEYS];
};

static cpu_set_t usable_cpus(void)
{
	cpu_set_t cpus;

	cr_assert(sched_getaffinity(0, sizeof(cpus), &cpus) == 0);
	return cpus;
}

// Where there is one CPU, two threads take turns on it.
static unsigned runner_count(void)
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
		if (passes(race->frame_of_key(key))) {
			race->passed_by_key[key]++;
			race->passed++;
		}
	}
	return NULL;
}

static void run_race(struct race *race)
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

static struct frame to_port_1(unsigned key)
{
	return udp_frame(flow_to(stranger(FAMILY_V4, key), 1));
}

static struct frame to_port_2(unsigned key)
{
	return udp_frame(flow_to(stranger(FAMILY_V6, key), 2));
}

Test(races, one_bucket_admits_exactly_its_burst)
{
	enum { DEEP_BURST = 30000, OFFERED = 35000 };
	struct race shared = { .frame_of_key = to_port_1, .keys = 1, .packets_per_key = OFFERED };
	struct race keyed = { .frame_of_key = to_port_2, .keys = 1, .packets_per_key = OFFERED };

	load_rules(COARSE_TICK_NS,
		   "services:\n"
		   "  shared: {match: udp/1, limits: {l: {rate: 30000 pps}}}\n"
		   "  keyed: {match: udp/2, limits: {l: {rate: 30000 pps, per: source}}}\n");
	cr_assert(passes(to_port_2(0)));
	run_race(&shared);
	run_race(&keyed);
	expect_number(shared.passed, DEEP_BURST);
	expect_number(keyed.passed, DEEP_BURST - 1);
	expect_status("passed", 2 * DEEP_BURST);
	expect_status("refused", 2 * (OFFERED - DEEP_BURST) + 1);
}

static void expect_each_key_held(const struct race *race)
{
	for (unsigned key = 0; key < race->keys; key++)
		expect_between(race->passed_by_key[key], BURST, BURST + runner_count() - 1,
			       "For key %u.", key);
}

Test(races, a_new_key_admits_at_most_one_extra_packet_for_each_other_cpu)
{
	struct race race = { .frame_of_key = to_port_1,
			     .keys = KEYS,
			     .packets_per_key = BURST + 2 * runner_count() };

	// So roomy that no set overflows.
	load_rules(COARSE_TICK_NS,
		   "capacity: 2M\n"
		   "services: {s: {match: udp/1, limits: {l: {rate: 3 pps, per: source}}}}\n");
	run_race(&race);
	expect_each_key_held(&race);
}

// A proxy is held only to the shared limit, and so measures what the race left in it.
Test(races, a_packet_that_loses_one_limit_is_refunded_by_the_other)
{
	enum { SHARED_BURST = KEYS * (BURST + 2) };
	struct race races[] = { { .frame_of_key = to_port_1 }, { .frame_of_key = to_port_2 } };

	load_rules(COARSE_TICK_NS,
		   "capacity: 2M\n"
		   "proxies: [198.18.1.1]\n"
		   "services:\n"
		   "  own-first:\n"
		   "    match: udp/1\n"
		   "    limits: {own: {rate: 3 pps, per: source}, shared: {rate: 20000 pps}}\n"
		   "  shared-first:\n"
		   "    match: udp/2\n"
		   "    limits: {shared: {rate: 20000 pps}, own: {rate: 3 pps, per: source}}\n");
	for (unsigned i = 0; i < ARRAY_LENGTH(races); i++) {
		races[i].packets_per_key = BURST + 2 * runner_count();
		races[i].keys = SHARED_BURST / races[i].packets_per_key;
		run_race(&races[i]);
		expect_each_key_held(&races[i]);
		expect_number(drain(udp_frame(flow_to(client(FAMILY_V4, 1, 1), i + 1))),
			      SHARED_BURST - races[i].passed);
	}
}
