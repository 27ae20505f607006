// The bucket table, with more sources than it has slots.
#include "fixture.h"

static struct frame from_stranger(unsigned number, unsigned port)
{
	return udp_frame(flow_to(stranger(number % 2, number), port));
}

static unsigned passed_of_strangers(unsigned count, unsigned port)
{
	unsigned passed = 0;

	for (unsigned number = 0; number < count; number++)
		passed += passes(from_stranger(number, port));
	return passed;
}

Test(table, a_full_table_of_64_limits_the_next_source_and_counts_the_eviction)
{
	enum { SLOTS = 64, FILLERS = 20 * SLOTS };

	load_rules(COARSE_TICK_NS,
		   "capacity: 64\n"
		   "services: {s: {match: udp/1, limits: {l: {rate: 5 packets/h, per: source}}}}");
	expect_number(passed_of_strangers(FILLERS, 1), FILLERS);
	expect_status("table.evictions", FILLERS - SLOTS);
	expect_number(passed_of(50, udp_frame(flow_to(client(FAMILY_V4, 1, 1), 1))), 5);
	expect_status("table.evictions", FILLERS - SLOTS + 1);
	expect_status("services.s.limits.l.evicted", FILLERS - SLOTS + 1);

	// Taking the slot of a bucket that is full again forgets nothing.
	clock_advance(NS_PER_HOUR);
	for (unsigned number = 0; number < FILLERS; number++, clock_advance(NS_PER_HOUR))
		passes(from_stranger(FILLERS + number, 1));
	expect_status("table.evictions", FILLERS - SLOTS + 1);
}

Test(table, an_overrun_refuses_no_newcomer_and_holds_heavy_senders)
{
	enum { NEWCOMERS = 30000, NEWCOMERS_PER_SECOND = 15000, HEAVY = 8, HEAVY_EVERY = 50 };
	unsigned newcomers_passed = 0, heavy_passed[HEAVY] = { 0 };

	load_rules(COARSE_TICK_NS,
		   "capacity: 1024\n"
		   "services: {s: {match: udp/1, limits: {l: {rate: 10 pps, per: source}}}}");
	for (unsigned number = 0; number < NEWCOMERS; number++) {
		// Half of the heavy senders start a second in, when the table is long overrun.
		unsigned active = number < NEWCOMERS_PER_SECOND ? HEAVY / 2 : HEAVY;

		newcomers_passed += passes(from_stranger(number, 1));
		for (uint8_t i = 0; i < active && number % HEAVY_EVERY == 0; i++)
			heavy_passed[i] += passes(udp_frame(flow_to(client(i % 2, 1, i), 1)));
		clock_advance(NS_PER_SECOND / NEWCOMERS_PER_SECOND);
	}
	expect_number(newcomers_passed, NEWCOMERS);
	expect_between(count_at_path(status(), "table.evictions"), NEWCOMERS / 2, NEWCOMERS);
	for (unsigned i = 0; i < HEAVY; i++) {
		unsigned allowed = 10 + 10 * (i < HEAVY / 2 ? 2 : 1);

		expect_between(heavy_passed[i], allowed - 1, allowed, "For sender %u.", i);
	}
}

Test(table, churn_in_one_limit_leaves_the_debts_of_another)
{
	enum { DEBTORS = 16, CHURN = 20000 };

	load_rules(COARSE_TICK_NS,
		   "capacity: 4096\n"
		   "services:\n"
		   "  login: {match: udp/1, limits: {l: {rate: 1 packet/h, per: source}}}\n"
		   "  slower: {match: udp/2, limits: {l: {rate: 1 packet/d, per: source}}}\n"
		   "  gated:\n"
		   "    match: udp/3\n"
		   "    limits: {l: {rate: 1 packet/d, per: source}, total: {rate: 1 packet/d}}\n");
	expect_number(passed_of_strangers(DEBTORS, 1), DEBTORS);

	// What another limit refuses takes no slot.
	expect_number(passed_of_strangers(CHURN / 2, 3), 1);
	expect_status("table.evictions", 0);

	expect_number(passed_of_strangers(CHURN, 2), CHURN);
	expect_number(passed_of_strangers(DEBTORS, 1), 0);
	expect_status("services.login.limits.l.evicted", 0);
	expect_between(count_at_path(status(), "services.slower.limits.l.evicted"), CHURN - 4096,
		       CHURN);

	// Nor does the crowd keep the quieter limit from taking slots of its own.
	for_each_family(family)
		expect_number(passed_of(5, udp_frame(flow_to(client(family, 1, 1), 1))), 1);
}

Test(table, a_dry_run_has_only_the_room_that_enforced_limits_leave)
{
	enum { DEBTORS = 200, CHURN = 20000 };

	load_rules(COARSE_TICK_NS,
		   "capacity: 4096\n"
		   "services:\n"
		   "  login: {match: udp/1, limits: {l: {rate: 1 packet/h, per: source}}}\n"
		   "  tried:\n"
		   "    match: udp/2\n"
		   "    limits: {l: {rate: 1 packet/d, per: source, dry-run: true}}\n");
	expect_number(passed_of_strangers(CHURN, 2), CHURN);
	expect_number(passed_of_strangers(DEBTORS, 1), DEBTORS);
	expect_number(passed_of_strangers(CHURN, 2), CHURN);
	expect_number(passed_of_strangers(DEBTORS, 1), 0);
	expect_status("services.login.limits.l.evicted", 0);
}
