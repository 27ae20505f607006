// A change of a limit's numbers keeps how full each bucket is.
#include "forger.h"
#include "lanes.h"
#include "weir/records.h"

enum { SENDER = 1, NEWCOMER = 2 };

#define FIXED ", algorithm: fixed-window"
#define SLIDING ", algorithm: sliding-window"
#define SENDER_AT(rate) \
	"per: source, rate: 4 pps, except: {198.18.1.1: " rate ", '2001:db8:1:1::/64': " rate "}"

// So many packets pass before the change, and then so many more.
static const struct change {
	const char *before;
	const char *after;
	unsigned spent;
	unsigned left;
} changes[] = {
	{ "rate: 100 pps", "rate: 500 pps", 100, 0 },
	{ "rate: 100 pps", "rate: 500 pps", 25, 375 },
	{ "rate: 500 pps", "rate: 20 pps", 250, 10 },
	{ "rate: 500 pps", "rate: 4 packets/h", 0, 4 },
	{ "rate: 1 packet/h, burst: 40", "rate: 7919 pps, burst: 40", 30, 10 },
	{ "rate: 1M pps, burst: 40", "rate: 3 packets/d, burst: 40", 30, 10 },
	{ "rate: 10 pps, burst: 10", "rate: 10 pps, burst: 300", 9, 30 },
	{ "rate: 10 pps, burst: 300", "rate: 10 pps, burst: 10", 150, 5 },
	{ "rate: 100 pps" FIXED, "rate: 300 pps" FIXED, 60, 120 },
	{ "rate: 100 pps" FIXED, "rate: 10 packets/h" FIXED, 60, 4 },
	{ "rate: 100 pps" SLIDING, "rate: 300 pps" SLIDING, 60, 120 },
	{ "rate: 100 packets/h" SLIDING, "rate: 10 pps" SLIDING, 60, 4 },
	{ "rate: 300 pps, warm-up: 10s", "rate: 900 pps, warm-up: 20s", 50, 150 },
	{ "rate: 10 pps, queue: 950ms", "rate: 20 pps, queue: 950ms", 5, 10 },
	{ SENDER_AT("50 pps"), SENDER_AT("200 pps"), 40, 40 },
};

static void reload(const char *yaml)
{
	begin_reload(yaml);
	finish_reload();
}

static char *changes_yaml(bool is_after)
{
	const char *limits[ARRAY_LENGTH(changes)];

	for (size_t i = 0; i < ARRAY_LENGTH(changes); i++)
		limits[i] = is_after ? changes[i].after : changes[i].before;
	return lanes_yaml("", limits, ARRAY_LENGTH(limits));
}

static void expect_levels_kept(bool packets_come_first)
{
	AUTO_FREE char *before = changes_yaml(false);
	AUTO_FREE char *after = changes_yaml(true);

	load_rules(COARSE_TICK_NS, before);
	for (size_t i = 0; i < ARRAY_LENGTH(changes); i++)
		for_each_lane(lane, i)
			expect_lane(&lane, passed_of(changes[i].spent, lane_udp(&lane, SENDER)),
				    changes[i].spent);
	begin_reload(after);
	if (!packets_come_first)
		finish_reload();
	for (size_t i = 0; i < ARRAY_LENGTH(changes); i++)
		for_each_lane(lane, i)
			expect_lane(&lane, drain(lane_udp(&lane, SENDER)), changes[i].left);
	finish_reload();
	for (size_t i = 0; i < ARRAY_LENGTH(changes); i++)
		for_each_lane(lane, i) {
			expect_lane(&lane, drain(lane_udp(&lane, SENDER)), 0);
			if (lane.keyed)
				cr_expect(passes(lane_udp(&lane, NEWCOMER)), "%s", lane.service);
		}
}

Test(carry, a_packet_finds_its_bucket_as_full_as_it_was)
{
	expect_levels_kept(true);
}

Test(carry, so_does_one_that_comes_after_the_change_is_finished)
{
	expect_levels_kept(false);
}

#define ONE_LIMIT(keys) "services: {dns: {match: udp/53, limits: {l: {" keys "}}}}\n"

static struct frame query(unsigned source)
{
	return udp_frame(flow_to(stranger(FAMILY_V4, source), 53));
}

Test(carry, ten_changes_a_second_admit_no_more_than_the_rates)
{
	static const char *const limits[][4] = {
		{ "rate: 400 pps", "rate: 400 pps, burst: 50", "rate: 400 pps" FIXED,
		  "rate: 400 pps" SLIDING },
		{ "rate: 500 pps", "rate: 500 pps, burst: 100", "rate: 500 pps" FIXED,
		  "rate: 500 pps" SLIDING },
	};
	unsigned passed[4][LANES_PER_LIMIT] = { 0 };

	load_lanes(COARSE_TICK_NS, "", limits[0], 4);
	for (unsigned step = 0; step <= 100; step++) {
		for (size_t i = 0; i < 4; i++)
			for_each_lane(lane, i)
				passed[i][lane.variant] +=
					drain(lane_udp(&lane, SENDER)) * (step > 0);
		if (step % 10 == 5) {
			AUTO_FREE char *yaml = lanes_yaml("", limits[!(step / 10 % 2)], 4);

			reload(yaml);
		}
		clock_advance(step == 99 ? 50 * NS_PER_MS : 10 * NS_PER_MS);
	}
	for (size_t i = 0; i < 4; i++)
		for_each_lane(lane, i)
			expect_lane_between(&lane, passed[i][lane.variant], 400, 500);
}

Test(carry, a_rate_of_nothing_in_between_forgives_nothing)
{
	load_rules(COARSE_TICK_NS, ONE_LIMIT("per: source, rate: 10 pps"));
	expect_number(passed_of(5, query(1)), 5);
	reload(ONE_LIMIT("per: source, rate: 0 pps"));
	cr_expect(!passes(query(1)));
	reload(ONE_LIMIT("per: source, rate: 20 pps"));
	expect_number(drain(query(1)), 10);
}

Test(carry, a_key_that_was_idle_in_between_meets_no_debt_of_an_earlier_id)
{
	load_rules(COARSE_TICK_NS, ONE_LIMIT("per: source, rate: 10 packets/h"));
	expect_number(drain(query(1)), 10);
	reload(ONE_LIMIT("per: source, rate: 1000 pps"));
	clock_advance(NS_PER_SECOND);
	expect_number(drain(query(2)), 1000);
	reload(ONE_LIMIT("per: source, rate: 10 packets/h"));
	expect_number(drain(query(1)), 10);
	expect_number(drain(query(2)), 0);
}

Test(carry, an_overdraft_stays_as_many_bytes)
{
	struct frame large = with_ip_bytes(query(1), 3000);

	load_rules(COARSE_TICK_NS, ONE_LIMIT("per: source, rate: 1 kB/s, burst: 1 kB"));
	cr_expect(passes(large));
	reload(ONE_LIMIT("per: source, rate: 10 kB/s, burst: 10 kB"));
	clock_advance(196 * NS_PER_MS);
	cr_expect(!passes(query(1)));
	clock_advance(8 * NS_PER_MS);
	cr_expect(passes(query(1)));
}

// The table has 256 sets, which the keys fill. Those that were evicted before would pass anyway.
static void expect_full_table_carried(const char *before, const char *after)
{
	enum { KEYS = 1024 };
	unsigned held = 0;

	load_rules(COARSE_TICK_NS, before);
	for (unsigned key = 0; key < KEYS; key++)
		drain(query(key));

	uint64_t evicted = count_at_path(status(), "table.evictions");

	// Each new place in a ring of cells is another cell's old one.
	clock_advance(7 * 60 * NS_PER_SECOND);
	reload(after);
	expect_status("table.evictions", 0);
	for (unsigned key = KEYS; key--;)
		held += !passes(query(key));
	expect_between(held, KEYS / 2, KEYS - evicted);
}

Test(carry, a_full_table_loses_no_debt)
{
	expect_full_table_carried("capacity: 1024\n" ONE_LIMIT("per: source, rate: 2 packets/d"),
				  "capacity: 1024\n" ONE_LIMIT("per: source, rate: 3 packets/d"));
	expect_full_table_carried(
		"capacity: 1024\n" ONE_LIMIT("per: source, rate: 2 packets/h" SLIDING),
		"capacity: 1024\n" ONE_LIMIT("per: source, rate: 3 packets/d" SLIDING));
	expect_full_table_carried("capacity: 1024\n" ONE_LIMIT("per: source, rate: 2 packets/d"),
				  "capacity: 65536\n" ONE_LIMIT("per: source, rate: 3 packets/d"));
}

Test(carry, a_sliding_windows_counts_keep_their_ages)
{
	load_rules(COARSE_TICK_NS, ONE_LIMIT("rate: 30 packets/min" SLIDING));
	expect_number(passed_of(10, query(1)), 10);
	clock_advance(30 * NS_PER_SECOND);
	expect_number(drain(query(1)), 20);
	reload(ONE_LIMIT("rate: 60 packets/10s" SLIDING));
	clock_advance(4 * NS_PER_SECOND);
	expect_number(drain(query(1)), 0);
	clock_advance(2 * NS_PER_SECOND);
	expect_number(drain(query(1)), 20);
	clock_advance(5 * NS_PER_SECOND);
	expect_number(drain(query(1)), 40);
}

Test(carry, a_warm_limit_stays_warm)
{
	static const char *const before = "rate: 100 pps, warm-up: 2s";
	static const char *const after = "rate: 300 pps, warm-up: 10s";
	AUTO_FREE char *yaml = lanes_yaml("", &after, 1);

	load_lanes(COARSE_TICK_NS, "", &before, 1);
	for (unsigned step = 0; step < 50; step++) {
		clock_advance(100 * NS_PER_MS);
		for_each_lane(lane, 0)
			drain(lane_udp(&lane, SENDER));
	}
	reload(yaml);
	clock_advance(500 * NS_PER_MS);
	for_each_lane(lane, 0)
		expect_lane_between(&lane, drain(lane_udp(&lane, SENDER)), 149, 151);
}

#define TIERS(first, second) \
	ONE_LIMIT("per: source, rate: 1 pps, except: {198.18.1.1: " first ", 198.18.1.2: " second \
		  "}")

Test(carry, exceptions_keep_their_levels_as_their_rates_part_and_meet)
{
	struct frame first = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53));
	struct frame second = udp_frame(flow_to(client(FAMILY_V4, 1, 2), 53));

	load_rules(COARSE_TICK_NS, TIERS("10 pps", "10 pps"));
	expect_number(passed_of(5, first) + passed_of(8, second), 13);
	reload(TIERS("10 pps", "100 pps"));
	reload(TIERS("100 pps", "10 pps"));
	reload(TIERS("100 pps", "100 pps"));
	expect_number(drain(first), 50);
	expect_number(drain(second), 20);
	load_rules(COARSE_TICK_NS, TIERS("10 pps", "10 pps"));
	expect_number(passed_of(5, first) + passed_of(8, second), 13);
	reload(TIERS("20 pps", "30 pps"));
	expect_number(drain(first), 10);
	expect_number(drain(second), 6);
}

#define LEASED(rate) \
	"fleet: {redis: 'redis://198.18.0.9', name: edge}\n" ONE_LIMIT("scope: fleet, " \
								       "rate: " rate)

Test(carry, a_fleets_budget_keeps_its_share)
{
	CLEANUP(mapping_close) struct mapping buckets = { 0 };
	struct error error;

	load_rules(COARSE_TICK_NS, LEASED("1000 pps"));
	assert_succeeds(state_map(loaded_state(), MAP_SHARED_BUCKETS, true, &buckets, &error),
			error);

	const struct lease_terms *terms = loaded_simulator()->plan.identities->leases.items;
	struct shared_bucket *bucket = (struct shared_bucket *)buckets.data + terms->id;

	bucket->lease.fallback_share = SHARE_OF_ALL / 4;
	expect_number(passed_of(150, query(1)), 150);
	reload(LEASED("2000 pps"));
	expect_number(drain(query(1)), 200);
}

#define BANNING(rate) \
	ONE_LIMIT("per: source, rate: " rate ", ban: {after: 5, for: 1h, unproven: true}")

Test(carry, strikes_count_on)
{
	load_rules(COARSE_TICK_NS, BANNING("4 pps"));
	expect_number(passed_of(4 + 3, query(1)), 4);
	reload(BANNING("8 pps"));
	cr_expect(!passes(query(1)));
	expect_status("bans", 0);
	cr_expect(!passes(query(1)));
	expect_status("bans", 1);
}

Test(carry, a_budget_still_knows_its_sources)
{
	load_for_flood("services: {dns: {match: udp/53, limits: {all: {rate: 1000 pps}}}}");
	make_regulars(1);
	reload("services: {dns: {match: udp/53, limits: {all: {rate: 700 pps}}}}");
	flood_for(&(struct forger){ forged_query, .per_second = FLOOD_PER_SECOND },
		  NS_PER_SECOND / 10);
	cr_expect(counts_as_known("dns.all", client_query(0)));
	cr_expect(!counts_as_known("dns.all", client_query(1)));
}
