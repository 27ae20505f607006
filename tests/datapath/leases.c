// A limit that runs on a share of a fleet's budget.
#include "datapath/maps/leases.h"
#include "agent.h"
#include "fleet/budgets.h"

#define RULES(fleet_keys, limit_keys) \
	"fleet: {redis: 'redis://192.0.2.5', name: edge" fleet_keys "}\n" \
	"services: {s: {match: udp/53, limits: {l: {scope: fleet, " limit_keys "}}}}"

enum { PERCENT = SHARE_OF_ALL / 100, PACKET_BYTES = 1000 };

static struct leases leases;

static struct frame packet_from(uint8_t sender)
{
	struct lane lane = { .port = 53 };

	return with_ip_bytes(lane_udp(&lane, sender), PACKET_BYTES);
}

static void load_leased(const char *yaml)
{
	struct error error;

	load_rules(COARSE_TICK_NS, yaml);
	agent_start();

	const struct plan *plan = &loaded_simulator()->plan;

	leases_close(&leases);
	assert_succeeds(leases_open(&leases, loaded_state(), plan->identities, plan->counter_labels,
				    &error),
			error);
}

static void keep_agent_alive(void)
{
	agent_shed((double[PRIORITY_COUNT]){ 0 });
}

static void grant(uint32_t share)
{
	keep_agent_alive();
	lease_grant(leases.limits.items, share, 25 * PERCENT, clock_now_ns());
}

// Each tenth of a second comes from a new sender, so that none becomes known.
static unsigned passed_in_seconds(unsigned seconds)
{
	static uint8_t sender;
	unsigned passed = 0;

	for (unsigned i = 0; i < 10 * seconds; i++) {
		keep_agent_alive();
		passed += passed_of_saturating(packet_from(++sender), NS_PER_SECOND / 10,
					       5 * NS_PER_MS);
	}
	return passed;
}

Test(leases, divide_the_rate_and_the_burst)
{
	static const char *const cases[] = { RULES("", "rate: 1000 pps"),
					     RULES("", "rate: 1 MB/s") };

	for_each_case(yaml, cases) {
		load_leased(*yaml);
		grant(30 * PERCENT);
		expect_number(drain(packet_from(1)), 300, "For %s", *yaml);
		expect_between(passed_in_seconds(2), 560, 600, "For %s", *yaml);
	}
}

Test(leases, give_no_fresh_burst_when_they_change)
{
	load_leased(RULES("", "rate: 1000 pps"));
	grant(10 * PERCENT);
	expect_number(drain(packet_from(1)), 100);
	grant(90 * PERCENT);
	expect_number(drain(packet_from(1)), 0);
	clock_advance(NS_PER_SECOND / 10);
	expect_number(drain(packet_from(1)), 90);
	grant(20 * PERCENT);
	clock_advance(NS_PER_SECOND / 2);
	expect_number(drain(packet_from(1)), 100);
}

Test(leases, keep_their_tokens_when_they_grow_and_take_what_the_fleet_has_left)
{
	load_leased(RULES("", "rate: 1000 pps"));
	grant(2 * PERCENT);
	grant(80 * PERCENT);
	expect_number(drain(packet_from(1)), 20);
	lease_add_tokens(leases.limits.items, 30 * PERCENT, clock_now_ns());
	expect_number(lease_fullness(leases.limits.items, clock_now_ns()), 0.375);
	expect_number(drain(packet_from(1)), 300);
	lease_add_tokens(leases.limits.items, SHARE_OF_ALL, clock_now_ns());
	expect_number(lease_forfeit_burst(leases.limits.items, clock_now_ns()), 775000);
	expect_number(drain(packet_from(1)), 25);
}

Test(leases, fall_back_without_an_agent)
{
	load_leased(RULES("", "rate: 1000 pps"));
	expect_number(drain(packet_from(1)), 100);
	grant(90 * PERCENT);
	clock_advance(2 * NS_PER_SECOND);
	expect_number(drain(packet_from(1)), 250);
	load_leased(RULES(", hosts: 50", "rate: 1000 pps"));
	expect_number(drain(packet_from(1)), 20);
}

Test(leases, repay_an_overdraft_at_the_new_share)
{
	load_leased(RULES("", "rate: 100 pps"));
	grant(LEAST_SHARE);
	expect_number(drain(packet_from(1)), 1);
	clock_advance(NS_PER_SECOND / 2);
	expect_number(drain(packet_from(1)), 0);
	grant(SHARE_OF_ALL);
	clock_advance(NS_PER_SECOND / 2);
	expect_between(drain(packet_from(1)), 48, 50);
}

Test(leases, hold_at_the_slowest_and_the_fastest_rates)
{
	load_leased(RULES("", "rate: 1 pps, warm-up: 1h"));
	grant(LEAST_SHARE);
	expect_number(drain(packet_from(1)), 1);
	expect_number(passed_in_seconds(1), 0);
	load_leased(RULES("", "rate: 400 Gbit/s, burst: 100 MB"));
	grant(333);
	expect_number(drain(packet_from(1)), 33);
	clock_advance(NS_PER_MS);
	expect_number(drain(packet_from(1)), 16);
}

Test(leases, space_a_queue_by_the_share)
{
	struct simulated_outcome outcome;

	load_leased(RULES("", "rate: 100 pps, queue: 200ms"));
	grant(25 * PERCENT);
	for (uint64_t i = 0; i < 6; i++) {
		expect_number(lease_is_backed_up(leases.limits.items, clock_now_ns()), i > 2);
		cr_expect(passes_with(packet_from(1), &outcome));
		expect_number(outcome.wait_ns, i * 40 * NS_PER_MS);
	}
	cr_expect(!passes(packet_from(1)));
}

Test(leases, warm_up_on_the_share_or_take_on_the_fleets_warmth)
{
	load_leased(RULES("", "rate: 1000 pps, burst: 100, warm-up: 10s"));
	grant(30 * PERCENT);
	expect_between(passed_in_seconds(1), 90, 115);
	passed_in_seconds(4);
	expect_between(lease_warmth(leases.limits.items, clock_now_ns()), 0.1, 0.25);
	lease_raise_warmth(leases.limits.items, 1);
	expect_between(passed_in_seconds(1), 285, 305);
	clock_advance(3 * NS_PER_SECOND);
	expect_number(lease_warmth(leases.limits.items, clock_now_ns()), 0);
}

// On a share of 1%, this packet stands for three seconds of the whole budget's work.
Test(leases, earn_no_warmth_for_an_overdraft_that_a_larger_share_forgives)
{
	load_leased(RULES("", "rate: 30 pps, warm-up: 20s"));
	grant(PERCENT);
	expect_number(drain(packet_from(1)), 1);
	grant(100 * PERCENT);
	passed_in_seconds(12);
	expect_between(lease_warmth(leases.limits.items, clock_now_ns()), 0.17, 0.26);
}

Test(leases, count_what_was_offered_and_by_whom)
{
	load_leased(RULES("", "rate: 100 kB/s, burst: 100 kB"));
	make_known(packet_from(1));
	clock_advance(NS_PER_SECOND);
	grant(10 * PERCENT);

	struct demand_sample before = lease_sample(&leases, leases.limits.items, 0);

	expect_number(passed_of(4, packet_from(2)), 4);
	expect_number(passed_of(20, packet_from(1)), 6);
	expect_number(passed_of(5, packet_from(2)), 0);

	struct demand_sample after = lease_sample(&leases, leases.limits.items, 0);

	expect_number(after.offered - before.offered, 29 * PACKET_BYTES);
	expect_number(after.refused - before.refused, 19 * PACKET_BYTES);
	// The refusal that begins a contest is counted in no tier.
	expect_number(after.offered_by_known - before.offered_by_known, 19 * PACKET_BYTES);
}

Test(leases, are_one_for_every_service_under_a_top_level_limit)
{
	struct lane other = { .port = 54 };

	load_leased("fleet: {redis: 'redis://192.0.2.5', name: edge}\n"
		    "limits: {l: {scope: fleet, rate: 100 pps}}\n"
		    "services: {s: {match: udp/53}}");
	grant(10 * PERCENT);
	expect_number(passed_of(6, packet_from(1)), 6);
	expect_number(passed_of(6, lane_udp(&other, 1)), 4);
	expect_number(passed_of(6, packet_from(1)), 0);
	expect_number(lease_sample(&leases, leases.limits.items, 0).refused, 8);
}

Test(leases, count_only_syns_under_a_connection_rate_even_outbound)
{
	struct lane lane = { .port = 80, .direction = DIRECTION_OUT };
	unsigned opened = 0;

	load_leased("fleet: {redis: 'redis://192.0.2.5', name: edge}\n"
		    "services: {s: {direction: out, match: tcp/80,\n"
		    "  limits: {l: {scope: fleet, rate: 20 connections/s}}}}");
	grant(25 * PERCENT);
	for (unsigned i = 0; i < 8; i++)
		opened += connects(lane_connection(&lane, 1, i));
	expect_number(opened, 5);
	expect_number(lease_sample(&leases, leases.limits.items, 0).offered, 8);
}

static double share_in(const struct budgets *budgets)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct budget_statuses described = budgets_describe(budgets, &arena);

	cr_assert(described.count == 1);
	expect_text(described.items[0].path, "s.l");
	return described.items[0].share;
}

Test(leases, count_from_when_they_were_asked_for)
{
	load_leased(RULES("", "rate: 1000 pps"));

	const struct plan *plan = &loaded_simulator()->plan;
	CLEANUP(budgets_close) struct budgets budgets = { .fleet = &loaded_rules()->fleet };
	const struct manifest *manifest = &(struct manifest){ .identities = plan->identities,
							      .counters = plan->counter_labels };
	struct budget_lease lease = { "s.l", .share = 90 * PERCENT, .tokens = 90 * PERCENT };
	uint64_t asked_ns = clock_now_ns();
	struct error error;

	assert_succeeds(budgets_follow(&budgets, loaded_state(), manifest, asked_ns, &error),
			error);
	expect_number(share_in(&budgets), 0.1);
	clock_advance(SHARE_LEASE_NS - 1);
	budgets_accept(&budgets, &(struct answer){ .hosts = 4, .leases = { &lease, .count = 1 } },
		       asked_ns, clock_now_ns());
	assert_succeeds(budgets_follow(&budgets, loaded_state(), manifest, clock_now_ns(), &error),
			error);
	expect_number(share_in(&budgets), 0.9);
	clock_advance(1);
	budgets_measure(&budgets, clock_now_ns());
	keep_agent_alive();
	expect_number(drain(packet_from(1)), 250);
}
