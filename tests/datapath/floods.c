// Who is served while forged sources flood a shared budget, with no agent.
#include <sched.h>

#include "../support/random.h"
#include "forger.h"
#include "report/status/snapshot.h"

enum { REGULARS = 500, MS_PER_SECOND = 1000 };

static uint64_t load_with_regulars(void)
{
	load_for_flood(OBVIOUS_SERVICES);
	make_regulars(REGULARS);
	return clock_now_ns();
}

Test(floods, regulars_are_served_at_a_hundred_thousand_a_second)
{
	enum { QUERIES = 4000 };
	struct forger forger = { forged_query, .per_second = FLOOD_PER_SECOND };
	uint64_t start_ns = load_with_regulars();
	unsigned served = regulars_served(&forger, REGULARS, QUERIES);

	expect_between(served, 0.999 * (double)QUERIES, QUERIES);
	expect_budget_spent(served + forger.passed, DNS_BUDGET, start_ns);
	expect_status("services.dns.passed", 4 * REGULARS + served + forger.passed);
	expect_status("services.dns.reasons.all", QUERIES - served + forger.sent - forger.passed);
}

Test(floods, regulars_are_served_at_ten_million_a_second)
{
	enum { QUERIES = 160 };
	struct forger forger = { forged_query, .per_second = 10000000 };
	uint64_t start_ns = load_with_regulars();
	// The flood takes the whole burst, and nothing can pass before the next tick's refill.
	unsigned in_first_tick = regulars_served(&forger, REGULARS, COARSE_TICK_NS / NS_PER_MS - 1);

	expect_number(regulars_served(&forger, REGULARS, QUERIES), QUERIES);
	expect_budget_spent(in_first_tick + QUERIES + forger.passed, DNS_BUDGET, start_ns);
}

static struct frame forged_query_v4(void)
{
	return udp_frame(forged_flow_in(FAMILY_V4, DNS_PORT));
}

static struct frame forged_query_from_one_port(void)
{
	return udp_frame(flow_to(forged_flow_in(FAMILY_V4, DNS_PORT).source, DNS_PORT));
}

// Sources that are hardly ever the same twice, as from the whole address space.
static struct frame forged_query_from_anywhere(void)
{
	struct flow flow = forged_flow_in(FAMILY_V6, DNS_PORT);

	flow.source.address[4] |= (uint8_t)random_below(0x7f);
	flow.source.address[5] |= (uint8_t)(random_below(4) << 6);
	return udp_frame(flow);
}

struct retriers {
	unsigned gap_ms;
	bool changes_port;
	unsigned least_percent;
	unsigned served;
};

enum { ARRIVAL_GAP_MS = 10, ARRIVALS = 300 };

// Each kind's clients arrive from the flood's first moment on, and retry once if they are refused.
static void expect_retriers_served(struct frame (*forge)(void), struct retriers *kinds,
				   unsigned kind_count)
{
	struct forger forger = { forge, .per_second = FLOOD_PER_SECOND };
	AUTO_FREE bool *is_served = allocate_zeroed((size_t)kind_count * ARRIVALS, sizeof(bool));
	unsigned end_ms = ARRIVALS * ARRIVAL_GAP_MS + kinds[kind_count - 1].gap_ms;

	load_with_regulars();
	for (unsigned ms = 0; ms < end_ms; ms += ARRIVAL_GAP_MS) {
		regulars_served(&forger, REGULARS, ARRIVAL_GAP_MS);
		for (unsigned i = 0; i < 2 * kind_count; i++) {
			struct retriers *kind = &kinds[i / 2];
			unsigned delay_ms = i % 2 ? kind->gap_ms : 0;
			unsigned arrival = (ms - delay_ms) / ARRIVAL_GAP_MS;
			unsigned number = i / 2 * ARRIVALS + arrival;

			if (ms < delay_ms || arrival >= ARRIVALS || is_served[number])
				continue;

			struct flow flow = client_flow(REGULARS + number, DNS_PORT);

			if (delay_ms && kind->changes_port)
				flow.source_port = (uint16_t)random_next();
			is_served[number] = passes(udp_frame(flow));
			kind->served += is_served[number];
		}
	}
	for (const struct retriers *kind = kinds; kind < kinds + kind_count; kind++) {
		expect_between(kind->served, kind->least_percent * ARRIVALS / 100, ARRIVALS,
			       "After %u ms, from %s port.", kind->gap_ms,
			       kind->changes_port ? "a new" : "the same");
	}
}

// In order of their gaps.
#define EXPECT_RETRIERS_SERVED(forge, ...) \
	do { \
		struct retriers kinds[] = { __VA_ARGS__ }; \
		expect_retriers_served(forge, kinds, ARRAY_LENGTH(kinds)); \
	} while (0)
#define SAME_PORT(ms) { .gap_ms = (ms), .least_percent = 95 }
#define NEW_PORT(ms) { .gap_ms = (ms), .changes_port = true, .least_percent = 95 }

Test(floods, one_retry_gets_a_first_timer_in)
{
	EXPECT_RETRIERS_SERVED(forged_query_from_anywhere, SAME_PORT(200), NEW_PORT(200),
			       SAME_PORT(1000), NEW_PORT(1000), SAME_PORT(5000), NEW_PORT(5000));
}

// Within two seconds, enough of four million sources come twice to fill the budget.
Test(floods, a_retry_is_told_from_forged_sources_that_recur_by_its_port_or_its_promptness)
{
	EXPECT_RETRIERS_SERVED(forged_query_v4, SAME_PORT(200), NEW_PORT(200), SAME_PORT(1000),
			       { .gap_ms = 1000, .changes_port = true, .least_percent = 85 },
			       SAME_PORT(5000));
	EXPECT_RETRIERS_SERVED(forged_query_from_one_port, SAME_PORT(200),
			       { .gap_ms = 1000, .least_percent = 90 });
}

Test(floods, a_retry_gets_in_though_the_flood_has_forged_the_clients_address)
{
	enum { CLIENTS = 100, FORGERY = 0 };
	// Before the forgery, before the first try and before the retry.
	static const unsigned gaps_ms[] = { 500, 2500, 1000 };
	struct forger forger = { forged_query_v4, .per_second = FLOOD_PER_SECOND };
	bool is_served[CLIENTS] = { 0 };
	unsigned served = 0;

	load_with_regulars();
	for (unsigned round = 0; round < ARRAY_LENGTH(gaps_ms); round++) {
		regulars_served(&forger, REGULARS, gaps_ms[round] - CLIENTS);
		for (unsigned client = 0; client < CLIENTS; client++) {
			struct flow flow = client_flow(REGULARS + client, DNS_PORT);

			if (round == FORGERY)
				flow.source_port = (uint16_t)random_next();
			regulars_served(&forger, REGULARS, 1);
			if (passes(udp_frame(flow)) && round != FORGERY && !is_served[client]) {
				is_served[client] = true;
				served++;
			}
		}
	}
	expect_between(served, 90, CLIENTS);
}

Test(floods, regulars_are_served_through_pulses)
{
	static const unsigned lulls_ms[] = { 200, 800, 1800, 7000 };
	enum { PULSE_MS = 200, PULSES = 4 };
	struct forger forger = { forged_query, .per_second = FLOOD_PER_SECOND };
	struct forger nobody = { .per_second = 0 };
	uint64_t start_ns = load_with_regulars(), all_served = 0;

	for_each_case(lull_ms, lulls_ms) {
		unsigned served = 0, queries = PULSES * (PULSE_MS + *lull_ms);

		for (int pulse = 0; pulse < PULSES; pulse++) {
			served += regulars_served(&forger, REGULARS, PULSE_MS);
			served += regulars_served(&nobody, REGULARS, *lull_ms);
		}
		expect_between(served, 0.99 * queries, queries, "With lulls of %u ms.", *lull_ms);
		all_served += served;
	}
	expect_between(all_served + forger.passed, 0,
		       DNS_BUDGET + DNS_BUDGET * (clock_now_ns() - start_ns) / NS_PER_SECOND);
}

static struct frame persistent_query(void)
{
	uint32_t number = (uint32_t)random_below(5000);

	return udp_frame(flow_to(stranger(number % 2, number), DNS_PORT));
}

Test(floods, persistent_sources_earn_no_trust_in_a_minute)
{
	enum { QUERIES = 60 * MS_PER_SECOND };
	struct forger forger = { persistent_query, .per_second = 12000 };
	uint64_t start_ns = load_with_regulars();
	unsigned served = regulars_served(&forger, REGULARS, QUERIES), trusted = 0;

	expect_between(served, 0.999 * (double)QUERIES, QUERIES);
	expect_budget_spent(served + forger.passed, DNS_BUDGET, start_ns);
	for (int i = 0; i < 50; i++)
		trusted += counts_as_known("dns.all", persistent_query());
	expect_number(trusted, 0);
}

static struct frame honest_query(void)
{
	return client_query((unsigned)random_below(20000));
}

Test(floods, a_surge_of_honest_clients_gets_the_full_rate)
{
	struct forger crowd = { honest_query, .per_second = 3ULL * DNS_BUDGET };
	uint64_t start_ns = load_with_regulars();

	flood_for(&crowd, 5 * NS_PER_SECOND);
	expect_budget_spent(crowd.passed, DNS_BUDGET, start_ns);
	crowd.passed = 0;
	flood_for(&crowd, 5 * NS_PER_SECOND);
	expect_between(crowd.passed, 99 * 5 * DNS_BUDGET / 100, 101 * 5 * DNS_BUDGET / 100);
}

Test(floods, reserves_leave_a_small_burst_its_full_rate)
{
	static const unsigned bursts[] = { 25, 50, 100, 200, 400 };

	for_each_case(burst, bursts) {
		AUTO_FREE char *yaml = format_text("services: {dns: {match: udp/53, limits: {all: "
						   "{rate: 5000 pps, burst: %u}}}}",
						   *burst);
		struct forger crowd = { forged_query, .per_second = 8ULL * DNS_BUDGET };

		load_for_flood(yaml);
		make_regulars(1);
		flood_for(&crowd, NS_PER_SECOND);
		expect_between(crowd.passed, 99 * DNS_BUDGET / 100, DNS_BUDGET + *burst,
			       "With a burst of %u.", *burst);
	}
}

static unsigned strangers_passed_at_once(unsigned count)
{
	unsigned passed = 0;

	while (count--)
		passed += passes(forged_query());
	return passed;
}

static bool has_ranked_packets(void)
{
	AUTO_SNAPSHOT *snapshot = take_snapshot();

	vector_for_each(contest, &snapshot->contests)
		if (contest->has_counts)
			return true;
	return false;
}

Test(floods, the_burst_is_exact_before_a_flood_and_after)
{
	struct forger forger = { forged_query, .per_second = FLOOD_PER_SECOND };

	load_with_regulars();
	expect_number(strangers_passed_at_once(DNS_BUDGET + 20), DNS_BUDGET);
	clock_advance(NS_PER_SECOND / 5);
	expect_number(strangers_passed_at_once(DNS_BUDGET / 5 + 20), DNS_BUDGET / 5);
	cr_expect(!has_ranked_packets(), "a few refusals made a contest");

	regulars_served(&forger, REGULARS, MS_PER_SECOND);
	cr_expect(has_ranked_packets());
	clock_advance(NS_PER_SECOND);
	expect_number(strangers_passed_at_once(DNS_BUDGET + 20), DNS_BUDGET);
}

Test(floods, ten_times_more_sources_than_the_table_holds)
{
	enum { CAPACITY = 4096, DURATION_MS = 2000, HEAVY_PER_MS = 5 };
	struct forger forger = { forged_query,
				 .per_second =
					 1000 + 10ULL * CAPACITY * MS_PER_SECOND / DURATION_MS };
	unsigned served[FAMILY_COUNT] = { 0 }, heavy[FAMILY_COUNT] = { 0 }, total = 0;

	load_for_flood("capacity: 4096\n" OBVIOUS_SERVICES);
	// The heavy senders are known too, so that only their own limits hold them.
	make_regulars(2 * FAMILY_COUNT);

	uint64_t start_ns = clock_now_ns();

	for (unsigned ms = 0; ms < DURATION_MS; ms++) {
		flood_for(&forger, NS_PER_MS);
		for_each_family(family) {
			heavy[family] +=
				passed_of(HEAVY_PER_MS, client_query(FAMILY_COUNT + family));
			served[family] += ms % 20 == 0 && passes(client_query(family));
		}
	}
	expect_between(forger.sent, 10 * CAPACITY, UINT64_MAX);
	for_each_family(family) {
		expect_between(served[family], DURATION_MS / 20 - 1, DURATION_MS / 20);
		expect_between(heavy[family], 2 * DNS_EACH, 3 * DNS_EACH);
		total += served[family] + heavy[family];
	}
	expect_budget_spent(total + forger.passed, DNS_BUDGET, start_ns);
}

Test(floods, a_long_period_leaves_strangers_no_long_gap)
{
	struct frame regular = udp_frame(flow_to(client(FAMILY_V4, 1, 1), 53));
	struct frame stranger = udp_frame(flow_to(client(FAMILY_V4, 1, 2), 53));

	load_rules(COARSE_TICK_NS,
		   "services: {s: {match: udp/53, limits: {l: {rate: 6000 packets/min}}}}");
	make_known(regular);
	passed_of_steady(10000, stranger, NS_PER_SECOND);
	passed_of_steady(1000, stranger, 2 * NS_PER_SECOND);
	for (unsigned round = 0; round < 70; round++) {
		cr_expect(passes(regular), "In round %u.", round);
		expect_between(passed_of_steady(2000, stranger, 2 * NS_PER_SECOND), 50, 300,
			       "In round %u.", round);
	}
}

// At these rates the marks are about a second apart, so a budget is flooded only on and off.
Test(floods, a_regular_is_served_through_a_weak_flood)
{
	enum { QUERIES = 120 };

	for (unsigned per_second = 100; per_second <= 260; per_second += 20) {
		struct forger forger = { forged_query, .per_second = per_second };
		unsigned served = 0;

		load_for_flood("services: {dns: {match: udp/53, limits: {all: {rate: 11 pps}}}}");
		make_known(client_query(0));
		for (unsigned query = 0; query < QUERIES; query++) {
			flood_for(&forger, NS_PER_SECOND / 2);
			served += passes(client_query(0));
		}
		// It takes one refusal to contest a budget that is not yet flooded.
		expect_between(served, QUERIES - 1, QUERIES, "At %u a second.", per_second);
	}
}

// Each CPU's first refusals are as likely to be sampled as its later ones, which is all that it
// takes for any number of CPUs to notice a flood as soon as one.
Test(floods, are_noticed_within_a_few_hundred_refusals_however_cpus_share_them)
{
	struct forger forger = { forged_query, .per_second = 1000 };
	cpu_set_t allowed, one;
	size_t cpu = 0;

	cr_assert(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	load_rules(COARSE_TICK_NS,
		   "services: {dns: {match: udp/53, limits: {all: {rate: 10 pps}}}}");
	for (int ms = 0; ms < 300; ms++) {
		while (!CPU_ISSET(cpu = (cpu + 1) % CPU_SETSIZE, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		cr_assert(sched_setaffinity(0, sizeof(one), &one) == 0);
		flood_for(&forger, NS_PER_MS);
	}
	cr_expect(has_ranked_packets());
}

Test(floods, leave_no_trace_in_another_services_exception)
{
	struct forger forger = { forged_query, .per_second = FLOOD_PER_SECOND };
	unsigned passed = 0;

	load_for_flood("services:\n"
		       "  dns: {match: udp/53, limits: {all: {rate: 100 pps, dry-run: true}}}\n"
		       "  web: {match: tcp/80-81, limits: {all: {per: port, rate: 1000 cps, "
		       "except: {80: 10 cps}}}}");
	for (unsigned number = 0; number < 50; number++) {
		flood_for(&forger, NS_PER_MS);
		passed += passes(tcp_frame(client_flow(number, WEB_PORT), TCP_BIT_SYN));
	}
	expect_number(passed, 10);
	expect_status("events.challenged", 0);
	expect_status("refused", 40);
}
