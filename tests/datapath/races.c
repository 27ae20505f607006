// Every CPU at once, on a clock that stands still so that each bound is a whole number.
#include "race.h"

enum { KEYS = RACE_MAX_KEYS, BURST = 3 };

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
