// What makes a source known, and what a forger can gain from that.
#include "forger.h"

enum { REGULARS = 200 };

static void start_flood(void)
{
	flood_for(&(struct forger){ forged_query, .per_second = FLOOD_PER_SECOND },
		  NS_PER_SECOND / 10);
}

static bool is_known(unsigned number)
{
	return counts_as_known("dns.all", client_query(number));
}

Test(trust, takes_four_separate_seconds_of_calm)
{
	enum { FOUR = 0, THREE = 2, BURST = 4, IN_AFTERMATH = 6, SEGMENTS = 8, PROXY = 512 };

	load_for_flood("proxies: [198.18.1.0/24, '2001:db8:1::/48']\n" OBVIOUS_SERVICES);
	for_each_family(family) {
		clock_advance(10 * NS_PER_SECOND);
		passed_of_steady(4, client_query(FOUR + family), 40 * NS_PER_SECOND);
		passed_of_steady(3, client_query(THREE + family), 3 * NS_PER_SECOND);
		clock_advance_to_next(NS_PER_SECOND);
		passed_of_steady(100, client_query(BURST + family), NS_PER_SECOND);
		passed_of_steady(10,
				 tcp_frame(client_flow(SEGMENTS + family, WEB_PORT), TCP_BIT_ACK),
				 10 * NS_PER_SECOND);
		start_flood();
		clock_advance(NS_PER_SECOND);
		expect_number(
			passed_of_steady(4, client_query(IN_AFTERMATH + family), 4 * NS_PER_SECOND),
			4);
		start_flood();
		cr_expect(is_known(FOUR + family));
		cr_expect(is_known(PROXY + family));
		cr_expect(!is_known(THREE + family));
		cr_expect(!is_known(BURST + family));
		cr_expect(!is_known(IN_AFTERMATH + family));
		cr_expect(!is_known(SEGMENTS + family));
	}
}

Test(trust, lapses_after_ten_idle_minutes)
{
	load_for_flood(OBVIOUS_SERVICES);
	make_regulars(2 * FAMILY_COUNT);
	clock_advance(590 * NS_PER_SECOND);
	for_each_family(family)
		passes(client_query(family));
	clock_advance(10 * NS_PER_SECOND);
	start_flood();
	for_each_family(family) {
		cr_expect(is_known(family));
		cr_expect(!is_known(FAMILY_COUNT + family));
	}
}

// The noise stays within the budget, so every packet of it is a candidate.
Test(trust, forged_noise_neither_earns_it_nor_evicts_the_known)
{
	struct forger noise = { forged_query, .per_second = 4000 };
	unsigned still_known = 0, trusted = 0;

	load_for_flood("capacity: 8192\n" OBVIOUS_SERVICES);
	make_regulars(REGULARS);
	flood_for(&noise, 20 * NS_PER_SECOND);
	expect_number(noise.passed, noise.sent);
	start_flood();
	start_flood();

	const json_t *contest = json_object_get(json_object_get(status(), "contests"), "dns.all");

	trusted = (unsigned)json_count_at(
		json_object_get(json_object_get(contest, "tiers"), "known"), "passed");
	expect_number(trusted, 0);
	for (unsigned number = 0; number < REGULARS; number++)
		still_known += is_known(number);
	expect_number(still_known, REGULARS);
}

Test(trust, forging_a_known_client_gains_only_its_own_limit)
{
	enum { SECONDS = 2, QUERIES = SECONDS * 1000, FORGED_PER_MS = 20 };
	struct forger forger = { forged_query, .per_second = FLOOD_PER_SECOND };
	unsigned gained[FAMILY_COUNT] = { 0 }, served = 0;

	load_for_flood(OBVIOUS_SERVICES);
	make_regulars(REGULARS + FAMILY_COUNT);
	regulars_served(&forger, REGULARS, 1000);
	for (unsigned i = 0; i < QUERIES; i++) {
		flood_for(&forger, NS_PER_MS);
		served += passes(client_query(i % REGULARS));
		for_each_family(family)
			gained[family] += passed_of(FORGED_PER_MS, client_query(REGULARS + family));
	}
	expect_number(served, QUERIES);
	for_each_family(family)
		expect_between(gained[family], SECONDS * DNS_EACH, (SECONDS + 1) * DNS_EACH);
}

Test(trust, is_not_earned_by_unanswered_syns)
{
	load_for_flood(OBVIOUS_SERVICES);
	passed_of_steady(10, tcp_frame(client_flow(0, WEB_PORT), TCP_BIT_SYN), 10 * NS_PER_SECOND);
	start_flood();
	cr_expect(!is_known(0));
}

Test(trust, is_not_earned_in_a_flood_that_is_only_a_dry_run)
{
	load_for_flood("services: {dns: {match: udp/53, limits: {all: {rate: 5000 packets/s, "
		       "dry-run: true}}}}");
	for (int second = 0; second < 5; second++) {
		start_flood();
		clock_advance(NS_PER_SECOND);
		passes(client_query(0));
	}
	start_flood();
	cr_expect(!is_known(0));
}

Test(trust, that_a_dry_run_gives_counts_with_no_enforced_budget)
{
	load_for_flood(OBVIOUS_SERVICES
		       "  tried: {match: udp/1, limits: {all: {rate: 5000 pps, dry-run: true}}}\n");
	make_known(udp_frame(client_flow(0, 1)));
	make_known(client_query(1));
	start_flood();
	cr_expect(!is_known(0));
	cr_expect(is_known(1));
}

Test(trust, reserves_nothing_once_demand_is_back_within_the_budget)
{
	enum { BATCH = 70 };

	load_for_flood("services: {dns: {match: udp/53, limits: {all: {rate: 100 packets/s}}}}");
	make_regulars(1);
	passed_of_steady(150, client_query(0), NS_PER_MS);
	for (unsigned batch = 0; batch < 20; batch++) {
		unsigned passed = 0;

		clock_advance(800 * NS_PER_MS);
		for (unsigned i = 0; i < BATCH; i++)
			passed += passes(client_query(100 + batch * BATCH + i));
		if (batch >= 10)
			expect_number(passed, BATCH);
	}
}

Test(trust, is_earned_after_forged_sources_have_filled_the_table)
{
	enum { SLOTS = 4096, CLIENTS = 50 };
	unsigned known = 0;

	load_for_flood(
		"capacity: 8192\nservices: {dns: {match: udp/53, limits: {all: {rate: 20k pps}}}}");
	for (int second = 0; second < 8; second++, clock_advance(NS_PER_SECOND))
		for (uint32_t number = 0; number < 3 * SLOTS; number++)
			passes(udp_frame(flow_to(
				stranger(FAMILY_V4, number % SLOTS + (uint32_t)second / 4 * SLOTS),
				DNS_PORT)));
	make_regulars(CLIENTS);
	flood_for(&(struct forger){ forged_query, .per_second = FLOOD_PER_SECOND },
		  NS_PER_SECOND / 2);
	for (unsigned number = 0; number < CLIENTS; number++)
		known += is_known(number);
	expect_between(known, CLIENTS - 5, CLIENTS);
}
