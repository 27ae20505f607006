// Who still resolves while a budget of DNS queries is flooded.
#include "../support/random.h"
#include "dns_ends.h"
#include "report/status/snapshot.h"

enum { BUDGET = 200, STEPS_PER_SECOND = 10 * BUDGET, RESOLVERS = 4, NAMES = 40 };

static struct prefix any_resolver(void)
{
	return client(FAMILY_V4, 1, (uint8_t)random_below(RESOLVERS));
}

static bool resolves_numbered(struct prefix source, const char *kind, uint64_t number,
			      uint16_t rcode)
{
	AUTO_FREE char *name = format_text("%s%lu.example.com", kind, number);

	return resolves(source, name, rcode);
}

// The resolvers are then known, and the names in use.
static void load_budget(void)
{
	load_http_rules("services:\n  dns: {match: [udp/53, tcp/53], protocol: dns, "
			"limits: {total: {rate: 200 requests/s}}}");
	for (unsigned i = 0; i < 6 * NAMES; i++) {
		cr_assert(resolves_numbered(client(FAMILY_V4, 1, i % RESOLVERS), "used", i % NAMES,
					    DNS_NOERROR));
		clock_advance(NS_PER_SECOND / NAMES);
	}
}

// Returns the percentage of the client's tries that resolved, from the flood's second second on.
static unsigned served_under(void (*flood)(void), bool (*try)(void), unsigned tries_per_second)
{
	unsigned tries = 0, served = 0;

	load_budget();
	for (unsigned step = 0; step < 6 * STEPS_PER_SECOND; step++) {
		flood();
		clock_advance(NS_PER_SECOND / STEPS_PER_SECOND);
		if (random_below(STEPS_PER_SECOND) >= tries_per_second)
			continue;

		bool is_served = try();

		tries += step >= STEPS_PER_SECOND;
		served += step >= STEPS_PER_SECOND && is_served;
	}
	return 100 * served / tries;
}

static void random_subdomains(void)
{
	resolves_numbered(any_resolver(), "r", random_next(), DNS_NXDOMAIN);
}

static void random_subdomains_of_a_wildcard(void)
{
	resolves_numbered(any_resolver(), "r", random_next(), DNS_NOERROR);
}

static void one_name_in_use(void)
{
	resolves_numbered(any_resolver(), "used", 0, DNS_NOERROR);
}

static void forged_twice(void)
{
	struct flow flow = flow_to(stranger(FAMILY_V4, (uint32_t)random_below(1 << 22)), DNS_PORT);
	struct dns_text query =
		dns_query(random_one_in(2) ? "used1.example.com" : "no.example.com", TYPE_A);

	send_in(udp_frame(flow), &query);
	send_in(udp_frame(flow), &query);
}

static void forged_from_the_resolvers(void)
{
	over_udp(any_resolver(), dns_query("used1.example.com", TYPE_A));
}

static bool a_name_in_use(void)
{
	return resolves_numbered(any_resolver(), "used", random_below(NAMES), DNS_NOERROR);
}

static bool a_new_name_at_the_second_resolver(void)
{
	uint64_t number = random_next();

	resolves_numbered(client(FAMILY_V4, 1, 0), "new", number, DNS_NOERROR);
	return resolves_numbered(client(FAMILY_V4, 1, 1), "new", number, DNS_NOERROR);
}

static bool a_new_name_for_a_resolver(void)
{
	return resolves_numbered(any_resolver(), "new", random_next(), DNS_NOERROR);
}

static bool a_new_name_for_a_newcomer(void)
{
	return resolves_numbered(stranger(FAMILY_V6, (uint32_t)random_below(1 << 22)), "new",
				 random_next(), DNS_NOERROR);
}

Test(dns_floods, names_in_use_outlast_random_subdomains)
{
	expect_between(served_under(random_subdomains, a_name_in_use, BUDGET / 2), 99, 100);
}

// A resolver nearby uses up its tries within a moment, and then fails the name for seconds.
Test(dns_floods, names_in_use_are_not_refused_as_a_flood_begins)
{
	static const unsigned flood_queries_per_step[] = { 1, 10, 1000 };

	for_each_case(queries, flood_queries_per_step) {
		load_budget();
		for (unsigned step = 0; step < STEPS_PER_SECOND / 10; step++) {
			for (unsigned i = 0; i < (step < 2 || *queries < 100 ? *queries : 1); i++)
				random_subdomains_of_a_wildcard();
			for (unsigned i = 0; step % 60 == 1 && i < 3; i++)
				cr_assert(a_name_in_use(), "At step %u of %u.", step, *queries);
			clock_advance(NS_PER_SECOND / STEPS_PER_SECOND);
		}
	}
}

static unsigned admitted_of_burst(const char *kind, unsigned names)
{
	unsigned admitted = 0;

	clock_advance(2 * NS_PER_SECOND);
	for (unsigned i = 0; i < BUDGET; i++)
		admitted += resolves_numbered(any_resolver(), kind, i % names, DNS_NOERROR);
	return admitted;
}

Test(dns_floods, little_of_a_burst_is_kept_and_only_for_names_in_use)
{
	load_budget();
	expect_number(admitted_of_burst("used", NAMES), BUDGET);
	expect_between(admitted_of_burst("new", BUDGET), BUDGET - 10, BUDGET);
	clock_advance(60 * NS_PER_SECOND);
	expect_number(admitted_of_burst("newer", BUDGET), BUDGET);
}

Test(dns_floods, refused_queries_make_nobody_known)
{
	static const char *const others[] = { "connections", "packets" };

	for_each_case(unit, others) {
		AUTO_FREE char *rules = format_text(
			"services:\n  dns: {match: [udp/53, tcp/53], protocol: dns, limits: "
			"{total: {rate: 20 requests/s}, other: {rate: 1M %s/s}}}",
			*unit);

		load_http_rules(rules);
		for (unsigned step = 0; step < 6 * 400; step++) {
			over_udp(stranger(FAMILY_V4, step % 100), dns_query("example.com", TYPE_A));
			clock_advance(NS_PER_SECOND / 400);
		}

		AUTO_SNAPSHOT *snapshot = take_snapshot();

		expect_number(snapshot_contest(snapshot, "dns.total")->refused[TIER_KNOWN], 0, "%s",
			      *unit);
	}
}

Test(dns_floods, names_in_use_outlast_a_wildcard)
{
	expect_between(served_under(random_subdomains_of_a_wildcard, a_name_in_use, BUDGET / 2), 99,
		       100);
}

Test(dns_floods, a_new_name_gets_in_when_asked_again)
{
	expect_between(
		served_under(random_subdomains, a_new_name_at_the_second_resolver, BUDGET / 4), 99,
		100);
}

Test(dns_floods, a_flood_of_a_name_in_use_gains_nothing)
{
	expect_between(served_under(one_name_in_use, a_new_name_for_a_newcomer, BUDGET / 4), 99,
		       100);
}

Test(dns_floods, newcomers_resolve_under_forged_sources)
{
	expect_between(served_under(forged_twice, a_new_name_for_a_newcomer, BUDGET / 4), 99, 100);
}

Test(dns_floods, forged_udp_leaves_room_for_tcp_under_any_key)
{
	static const char *const keys[] = {
		"name",
		"type",
		"destination",
		"[network, name]",
		"name, except: {used1.example.com: 100 requests/s}",
		"type, except: {A: 100 requests/s}",
	};

	for_each_case(key, keys) {
		AUTO_FREE char *rules =
			format_text("services:\n  dns: {match: [udp/53, tcp/53], protocol: dns, "
				    "limits: {each: {per: %s, rate: 200 requests/s}}}",
				    *key);
		unsigned served = 0;

		load_http_rules(rules);
		for (unsigned step = 0; step < 3 * STEPS_PER_SECOND; step++) {
			forged_from_the_resolvers();
			clock_advance(NS_PER_SECOND / STEPS_PER_SECOND);
			if (step >= STEPS_PER_SECOND && step % (STEPS_PER_SECOND / 25) == 0)
				served += resolves_numbered(any_resolver(), "used", 1, DNS_NOERROR);
		}
		expect_between(served, 48, 50);
	}
}

Test(dns_floods, resolvers_resolve_while_they_are_forged)
{
	expect_between(
		served_under(forged_from_the_resolvers, a_new_name_for_a_resolver, BUDGET / 4), 99,
		100);
}
