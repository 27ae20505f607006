// Light clients are served whoever else wants a budget, and never do much worse than under a plain
// one.
#include <sys/param.h>

#include "../support/random.h"
#include "report/status/snapshot.h"
#include "streams.h"

enum { ONSET_MS = 9000, NETWORK = 256, BOTS = 1 << 21, EVERYONE = 1 << 22 };

#define TOTAL "each: {per: source, rate: 100 pps}, all: {rate: 1000 pps}"
#define CONNECTIONS "each: {per: source, rate: 30 cps}, all: {rate: 1000 cps}"

// Two calls a second from each, and fifty first-timers a second.
#define REGULARS(...) { 100, .sources = 50, .stride = NETWORK, __VA_ARGS__ }
#define NEWCOMERS(...) { 50, ONSET_MS, .first = 1 << 20, .stride = NETWORK, __VA_ARGS__ }
#define MIX(limits, ...) \
	{ \
		limits, ONSET_MS + 3000, ONSET_MS + 6000, .streams = { __VA_ARGS__ } \
	}

static void expect_served(const struct stream *stream, unsigned least_percent, const char *name)
{
	expect_between(100 * stream_share_served(stream), least_percent, 100, "%s", name);
}

// The mix starts with regulars and newcomers.
static void expect_fair(struct mix mix, bool has_agent, const char *name)
{
	mix_run(&mix, DIRECTION_IN, has_agent);
	expect_served(&mix.streams[0], 99, name);
	expect_served(&mix.streams[1], 95, name);
}

// The mix starts with so many streams of clients. Five points are left for chance.
static void expect_not_much_worse_than_plain(struct mix *mix, unsigned clients, bool has_agent)
{
	struct mix plain = *mix;

	mix_run(&plain, DIRECTION_OUT, false);
	mix_run(mix, DIRECTION_IN, has_agent);
	for (unsigned i = 0; i < clients; i++)
		expect_between(100 * stream_share_served(&mix->streams[i]),
			       MAX(80 * stream_share_served(&plain.streams[i]) - 5, 0), 100,
			       "Stream %u, under %s.", i, mix->limits);
}

Test(fairness, real_hosts_within_their_own_limits_go_behind_light_clients)
{
	static const struct {
		const char *name;
		struct stream bots;
	} botnets[] = {
		{ "a few", { 3000, ONSET_MS, .first = BOTS, .sources = 150, .stride = 8191 } },
		{ "many", { 20000, ONSET_MS, .first = BOTS, .sources = 1000, .stride = 2047 } },
		{ "a /48", { 8000, ONSET_MS, FAMILY_V6, .sources = 2000 } },
		{ "a /32", { 8000, ONSET_MS, FAMILY_V6, .sources = 2000, .stride = 1 << 16 } },
	};

	for_each_case(botnet, botnets) {
		struct mix mix = MIX(CONNECTIONS, REGULARS(.connects = true),
				     NEWCOMERS(.connects = true), botnet->bots);

		mix.streams[2].connects = true;
		mix_run(&mix, DIRECTION_IN, false);
		expect_served(&mix.streams[0], 99, botnet->name);
		// Those that are not yet known are told from newcomers by their pattern.
		expect_fair(mix, botnet->bots.family == FAMILY_V6, botnet->name);
	}
}

// Its hosts are all known before any is refused, and the newcomers want a quarter of the budget.
static struct mix crowd_and_known_network(unsigned bots_per_second)
{
	return (struct mix)MIX(
		CONNECTIONS, REGULARS(.connects = true),
		{ 250, ONSET_MS + 1500, .first = 1 << 20, .stride = NETWORK, .connects = true },
		{ bots_per_second, ONSET_MS, FAMILY_V6, .sources = 1200, .takes_turns = true,
		  .connects = true });
}

Test(fairness, a_pattern_that_fits_known_hosts_costs_newcomers_nothing)
{
	expect_fair(crowd_and_known_network(3000), true, "");
}

Test(fairness, newcomers_that_are_refused_as_a_crowd_may_prove_themselves_without_a_flood)
{
	struct mix mix = crowd_and_known_network(900);

	mix.streams[1].per_second = 150;
	mix.streams[1].resets_challenges = mix.streams[2].resets_challenges = true;
	mix.measured_from_ms += 6000;
	mix.measured_until_ms += 6000;
	expect_fair(mix, true, "");
}

Test(fairness, forged_sources_gain_nothing_by_behaving_first)
{
	for_each_family(family) {
		struct stream bots = { 500, 0, family, BOTS, .sources = 200, .stride = NETWORK };
		struct mix mix = MIX(TOTAL, REGULARS(), NEWCOMERS(), bots, bots);

		mix.streams[3].per_second = 5000;
		mix.streams[3].from_ms = ONSET_MS;
		expect_fair(mix, false, "");
	}
}

Test(fairness, the_clients_of_a_nat64_rank_apart)
{
	for (int connects = 0; connects < 2; connects++) {
		struct mix mix =
			MIX(connects ? "all: {rate: 1000 cps}" : "all: {rate: 1000 pps}",
			    REGULARS(), NEWCOMERS(),
			    { 20000, ONSET_MS, .first = BOTS, .sources = 300, .stride = 4095 });

		for_each_case(stream, mix.streams) {
			stream->is_translated = true;
			stream->connects = stream->resets_challenges = connects;
		}
		expect_fair(mix, false, mix.limits);
	}
}

Test(fairness, neighbours_do_not_spend_a_networks_limit)
{
	for_each_family(family) {
		struct mix mix = MIX(
			"each: {per: source, rate: 300 pps}, net: {per: network, rate: 500 pps}",
			{ 100, 0, family, .sources = 5 },
			{ 400, ONSET_MS, family, 1 << 20, .sources = 200 },
			{ 5000, ONSET_MS, family, 10,
			  .sources = family == FAMILY_V4 ? 240 : 65000 });

		mix_run(&mix, DIRECTION_IN, false);
		expect_served(&mix.streams[0], 99, "in the flooded network");
		expect_served(&mix.streams[1], 100, "in another");
	}
}

Test(fairness, a_proxy_is_not_held_to_be_heavy)
{
	struct mix mix = MIX(CONNECTIONS, { 500, .first = 7, .sources = 1, .connects = true },
			     { 1200, ONSET_MS, .first = BOTS, .sources = 120, .stride = 8191,
			       .connects = true });

	mix.proxy = "100.64.0.7";
	mix_run(&mix, DIRECTION_IN, false);
	expect_served(&mix.streams[0], 99, "");
}

Test(fairness, a_busy_client_that_first_comes_during_a_flood_is_served)
{
	struct mix mix =
		MIX("all: {rate: 10k pps}", { 400, ONSET_MS + 2000, .first = 7, .sources = 1 },
		    { 16000, ONSET_MS, FAMILY_V6, .sources = 1 << 30 });

	mix_run(&mix, DIRECTION_IN, false);
	expect_served(&mix.streams[0], 99, "");
}

// The flood has used up the burst after 1.6 s.
Test(fairness, a_busy_client_that_first_comes_at_a_floods_onset_is_served)
{
	static const char *const budgets[] = { "all: {rate: 50k pps}",
					       "all: {per: port, rate: 50k pps}" };

	for_each_case(budget, budgets) {
		for (int has_agent = 0; has_agent < 2; has_agent++) {
			struct mix mix = { *budget, 1000, 3000,
					   .streams = {
						   { 2000, 1000, .first = 7, .sources = 1 },
						   { 80000, .first = BOTS, .sources = BOTS } } };

			mix_run(&mix, DIRECTION_IN, has_agent);
			expect_between(100 * stream_share_served(&mix.streams[0]), 99, 100,
				       "Under %s, with %d agent.", *budget, has_agent);
		}
	}
}

Test(fairness, small_floods_get_only_what_steady_clients_leave)
{
	static const unsigned players_per_second[] = { 600, 1200, 1500 };

	for_each_case(per_second, players_per_second) {
		struct mix mix = MIX("all: {rate: 2000 pps}",
				     { *per_second, .sources = 20, .stride = NETWORK },
				     { 700, ONSET_MS, FAMILY_V6, .sources = 1 << 30 },
				     { 900, ONSET_MS, .first = BOTS, .sources = 100 });

		// These floods take seconds to use up the burst.
		mix.measured_from_ms += 3000;
		mix.measured_until_ms += 3000;
		mix_run(&mix, DIRECTION_IN, false);
		expect_between(100 * stream_share_served(&mix.streams[0]), 99, 100,
			       "At %u a second.", *per_second);
	}
}

Test(fairness, a_contest_ends_when_demand_fits_again)
{
	static const char *const budgets[] = { "all: {rate: 1000 pps}",
					       "all: {rate: 1000 pps, algorithm: fixed-window}",
					       "all: {rate: 1000 pps, algorithm: sliding-window}" };

	for_each_case(budget, budgets) {
		struct mix mix =
			MIX(*budget, { 3200, .first = BOTS, .busy_ms = 250 }, REGULARS(),
			    { 20000, 2000, FAMILY_V6, .sources = 1 << 30, .until_ms = 3000 });

		mix.streams[1].per_second = 20;
		mix_run(&mix, DIRECTION_IN, false);
		expect_served(&mix.streams[0], 100, *budget);
	}
}

Test(fairness, a_source_that_has_a_key_to_itself_gets_all_of_it)
{
	struct mix mix = MIX("net: {per: network, rate: 1000 pps, algorithm: sliding-window}",
			     { 1100, .sources = 1 }, { 2, .first = BOTS, .sources = 1 });

	mix_run(&mix, DIRECTION_IN, false);
	expect_served(&mix.streams[0], 85, "");
}

Test(fairness, holds_for_windows)
{
	static const char *const windows[] = { "all: {rate: 2000 pps, algorithm: fixed-window}",
					       "all: {rate: 2000 pps, algorithm: sliding-window}" };
	static const struct stream floods[] = {
		{ 10000, ONSET_MS, .first = BOTS, .sources = 300, .stride = NETWORK },
		{ 10000, ONSET_MS, FAMILY_V6, .sources = 1 << 30 },
	};

	for_each_case(window, windows)
		for_each_case(flood, floods) {
			struct mix mix = MIX(*window, REGULARS(),
					     NEWCOMERS(.tries = 1, .try_gap_ms = 700), *flood);

			expect_fair(mix, false, *window);
			expect_between(count_at_path(status(), "services.s.passed"),
				       100 * 9 + 0.8 * 2000 * 6.7, 100 * 9 + 2000 * 8, "%s",
				       *window);
		}
}

Test(fairness, holds_under_five_vectors)
{
	static const uint16_t ports[] = { 19, 123, 389, 1900, 11211 };
	struct mix mix = MIX(TOTAL, REGULARS(), NEWCOMERS());

	for (size_t i = 0; i < ARRAY_LENGTH(ports); i++)
		mix.streams[2 + i] = (struct stream){ 4000, ONSET_MS, .sources = EVERYONE,
						      .source_port = ports[i] };
	expect_fair(mix, true, "");
}

Test(fairness, a_flood_that_repeats_itself_leaves_newcomers_their_plain_odds)
{
	static const unsigned gaps_ms[] = { 0, 1000 };

	for_each_case(gap_ms, gaps_ms)
		for (int changes_port = 0; changes_port < 2; changes_port++) {
			struct mix mix = MIX(TOTAL, REGULARS(),
					     NEWCOMERS(.tries = 2, .try_gap_ms = 1000,
						       .changes_port = changes_port),
					     { 3000, ONSET_MS, .sources = EVERYONE, .tries = 1,
					       .try_gap_ms = *gap_ms, .repeats = true });

			expect_not_much_worse_than_plain(&mix, 2, false);
			expect_served(&mix.streams[0], 99, "regulars");
		}
}

Test(fairness, the_heaviest_is_not_starved_and_is_named)
{
	struct mix mix = MIX("all: {rate: 1000 pps}", { 3000, 0, .first = 7, .sources = 1 },
			     { 3000, 0, .first = BOTS, .sources = 1000 });

	sample_sources();
	mix_run(&mix, DIRECTION_IN, false);
	// About half of the unranked sixteenth, for three seconds.
	expect_between(mix.streams[0].served, 60, 130);

	AUTO_SNAPSHOT *snapshot = take_snapshot();

	snapshot_add_sources(snapshot, loaded_state(), loaded_simulator()->plan.counter_labels,
			     clock_now_ns());
	cr_assert(snapshot->most_refused_sources.count);
	expect_text(snapshot->most_refused_sources.items[0].address, "100.64.0.7");
}

static struct stream random_flood(unsigned budget, unsigned number)
{
	struct stream flood = { random_between(budget / 2, 5 * budget), ONSET_MS,
				.family = (enum family)random_below(FAMILY_COUNT),
				.first = BOTS + (number << 19) };

	if (random_one_in(2)) {
		// Few enough that each sends ten times what a regular does.
		flood.sources = random_between(1, flood.per_second / 20);
		flood.stride = random_one_in(2) ? 1 : NETWORK;
		flood.from_ms = random_one_in(2) ? ONSET_MS : 0;
	} else {
		flood.sources = flood.family == FAMILY_V4 ? 1 << 19 : 1U << random_between(16, 30);
		flood.repeats = true;
		flood.tries = random_between(0, 1);
		flood.try_gap_ms = random_between(0, 1) * random_between(100, 1500);
		flood.changes_port = random_one_in(3);
	}
	flood.source_port = random_one_in(3) ? (uint16_t)(100 + number) : 0;
	return flood;
}

static char *random_limits(unsigned budget)
{
	static const char *const kinds[] = { "",
					     "",
					     ", burst: 100",
					     ", per: port",
					     ", algorithm: fixed-window",
					     ", algorithm: sliding-window" };
	static const char *const others[] = { "", "each: {per: source, rate: 50 pps}, ",
					      "net: {per: network, rate: 200 pps}, " };

	// A datagram here is 28 to 48 bytes long.
	if (random_one_in(5))
		return format_text("%sall: {rate: %u B/s}", RANDOM_ITEM(others), 40 * budget);
	return format_text("%sall: {rate: %u pps%s}", RANDOM_ITEM(others), budget,
			   RANDOM_ITEM(kinds));
}

Test(fairness, no_light_client_does_much_worse_than_under_plain_limits)
{
	enum { ROUNDS = 8, CLIENT_STREAMS = 3 };

	for (unsigned round = 0; round < ROUNDS; round++) {
		unsigned budget = random_between(500, 1500);
		AUTO_FREE char *limits = random_limits(budget);
		struct mix mix = MIX(limits, REGULARS(), NEWCOMERS(.tries = 2, .try_gap_ms = 1000),
				     NEWCOMERS(.tries = 2, .try_gap_ms = 800, .changes_port = true,
					       .family = FAMILY_V6));

		for (unsigned i = random_between(1, 3); i--;)
			mix.streams[CLIENT_STREAMS + i] = random_flood(budget, i);
		expect_not_much_worse_than_plain(&mix, CLIENT_STREAMS, random_one_in(2));
	}
}
