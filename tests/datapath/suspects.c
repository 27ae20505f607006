// The patterns that an agent finds in a flood, and what the programs make of them.
#include "../support/random.h"
#include "../support/text_builder.h"
#include "datapath/maps/agent_link.h"
#include "forger.h"
#include "report/status/text.h"
#include "supervisor/pattern_finder.h"

enum { TICK_MS = SUPERVISOR_TICK_NS / NS_PER_MS, TICKS_PER_SECOND = 1000 / TICK_MS };

static struct pattern_finder watch;
static struct agent_link agent_link;
static unsigned clients_so_far;

static void load_with_agent(void)
{
	struct error error;

	load_for_flood(OBVIOUS_SERVICES);
	assert_succeeds(agent_link_open(&agent_link, loaded_state(), 0, &error), error);
	assert_succeeds(pattern_finder_follow(&watch, loaded_state(),
					      loaded_simulator()->plan.contest_paths.count, &error),
			error);
}

// Returns how many of the clients, one new one a millisecond, passed at the first try.
static unsigned first_timers_served(struct forger *forger, unsigned ticks, bool has_agent)
{
	unsigned served = 0;

	while (ticks--) {
		if (has_agent) {
			agent_link_heartbeat(
				&agent_link,
				&(struct agent_state){ .heartbeat_ends_ns = clock_now_ns() +
									    HEARTBEAT_TIMEOUT_NS });
			pattern_finder_tick(&watch, clock_now_ns());
		}
		for (unsigned ms = 0; ms < TICK_MS; ms++) {
			flood_for(forger, NS_PER_MS);
			served += passes(client_query(clients_so_far++));
		}
	}
	return served;
}

// What `status` says, for the caller to free.
static char *contests_in_words(void)
{
	AUTO_SNAPSHOT *snapshot = take_snapshot();

	return printed(snapshot_print, snapshot);
}

static void expect_words(const char *part)
{
	AUTO_FREE char *words = contests_in_words();

	expect_text_has(words, part);
}

static void expect_no_pattern(void)
{
	AUTO_FREE char *words = contests_in_words();

	cr_expect(!strstr(words, "The flood's packets"), "%s", words);
}

static struct frame with_random_looks(struct flow flow)
{
	return with_hop_limit(with_ip_bytes(udp_frame(flow), random_between(60, 600)),
			      (uint8_t)random_between(30, 250));
}

static struct frame from_one_port(void)
{
	struct flow flow = forged_flow(DNS_PORT);

	flow.source_port = 123;
	return with_random_looks(flow);
}

static struct frame from_one_network(void)
{
	struct flow flow = forged_flow(DNS_PORT);

	flow.source = stranger(flow.source.family, (uint32_t)random_below(1 << 16));
	return with_random_looks(flow);
}

static struct frame of_one_length(void)
{
	return with_ip_bytes(with_random_looks(forged_flow(DNS_PORT)), 468);
}

Test(suspects, go_behind_first_timers_within_a_second_and_are_named)
{
	static const struct {
		struct frame (*forge)(void);
		const char *words[FAMILY_COUNT];
	} floods[] = {
		{ from_one_port,
		  { "are: from 100.64.0.0/10, source port 123.\n",
		    "are: from 2001:db8:8000::/42, source port 123.\n" } },
		{ from_one_network,
		  { "are: from 100.64.0.0/16.\n", "are: from 2001:db8:8000::/48.\n" } },
		{ of_one_length,
		  { "are: from 100.64.0.0/10, 468 bytes.\n",
		    "are: from 2001:db8:8000::/42, 468 bytes.\n" } },
	};

	load_with_agent();
	// Each flood follows the last without a pause.
	for_each_case(flood, floods) {
		struct forger forger = { flood->forge, .per_second = FLOOD_PER_SECOND };

		first_timers_served(&forger, TICKS_PER_SECOND, true);

		uint64_t start_ns = clock_now_ns(), passed_before = forger.passed;
		unsigned served = first_timers_served(&forger, TICKS_PER_SECOND, true);

		expect_between(served, 990, 1000, "%s", flood->words[0]);
		// What the bucket held as the second began may differ by a tick's refill.
		expect_budget_spent(served + forger.passed - passed_before + DNS_BUDGET / 100,
				    DNS_BUDGET, start_ns);
		expect_words("dns.all is contested by a flood");
		expect_words("  suspects  ");
		for_each_family(family)
			expect_words(flood->words[family]);
	}
}

Test(suspects, a_real_client_that_fits_the_pattern_gets_in_by_retrying_or_being_known)
{
	enum { CLIENTS = 100 };
	struct forger forger = { from_one_port, .per_second = FLOOD_PER_SECOND };
	struct frame queries[2 * CLIENTS];
	unsigned retried = 0, known = 0;

	load_with_agent();
	for (unsigned i = 0; i < ARRAY_LENGTH(queries); i++)
		queries[i] = from_one_port();
	for (int second = 0; second < 4; second++, clock_advance(NS_PER_SECOND))
		for (unsigned i = CLIENTS; i < 2 * CLIENTS; i++)
			passes(queries[i]);
	first_timers_served(&forger, TICKS_PER_SECOND, true);
	for (unsigned i = 0; i < CLIENTS; i++) {
		bool passed = passes(queries[i]);

		flood_for(&forger, 5 * NS_PER_MS);
		retried += passed || passes(queries[i]);
		known += passes(queries[CLIENTS + i]);
	}
	expect_number(known, CLIENTS);
	expect_between(retried, CLIENTS - 1, CLIENTS);
	expect_words("  retrying suspects  ");
}

Test(suspects, patterns_lapse_with_the_heartbeat_and_with_the_flood)
{
	struct forger forger = { of_one_length, .per_second = FLOOD_PER_SECOND };
	struct forger nobody = { .per_second = 0 };
	const struct budget *budget;

	load_with_agent();
	budget = watch.budgets.data;
	first_timers_served(&forger, TICKS_PER_SECOND, true);
	expect_between(first_timers_served(&forger, TICKS_PER_SECOND / 2, false), 495, 500);
	first_timers_served(&forger, TICKS_PER_SECOND, false);
	expect_no_pattern();
	expect_between(first_timers_served(&forger, TICKS_PER_SECOND / 2, false), 0, 250);

	first_timers_served(&forger, TICKS_PER_SECOND / 2, true);
	expect_words("468 bytes");
	first_timers_served(&nobody, 2 * TICKS_PER_SECOND, true);
	expect_words("dns.all was contested, and is calm now.");
	expect_no_pattern();
	expect_number(budget->pattern_count, FAMILY_COUNT, "They are kept for the next pulse.");
	first_timers_served(&nobody, 9 * TICKS_PER_SECOND, true);
	expect_number(budget->pattern_count, 0);
}
