// The `fleet` section and `scope`: what they mean, and their mistakes.
#include "../support/compile.h"
#include "../support/expect.h"
#include "messages.h"

#define FLEET(keys) "fleet: {name: edge, " keys "}\n"
#define IN_FLEET FLEET("redis: 'redis://r'")
#define LIMIT(keys) "services: {s: {match: tcp/80, limits: {l: {" keys "}}}}\n"

Test(fleet_keys, name_a_server)
{
	static const struct {
		const char *yaml;
		struct redis_address address;
	} cases[] = {
		{ FLEET("redis: 'redis://192.0.2.5:7000'"), { "192.0.2.5", 7000, false } },
		{ FLEET("redis: 'redis://r:7000/'"), { "r", 7000, false } },
		{ FLEET("redis: 'redis://r/0'"), { "r", 6379, false } },
		{ FLEET("redis: 'REDISS://cache_1.example'"), { "cache_1.example", 6379, true } },
		{ FLEET("redis: 'redis://[2001:db8::5]:1'"), { "2001:db8::5", 1, false } },
	};

	for_each_case(tried, cases) {
		AUTO_RULES rules = rules_of(tried->yaml);

		expect_text(rules.fleet.redis.host, tried->address.host);
		expect_number(rules.fleet.redis.port, tried->address.port);
		expect_number(rules.fleet.redis.uses_tls, tried->address.uses_tls);
	}
}

Test(fleet_keys, that_are_wrong_say_what_to_write)
{
	static const refusal cases[] = {
		{ "fleet: ^{name: edge}", "needs a server and a name" },
		{ "fleet: ^{redis: 'redis://r'}", "needs a server and a name" },
		{ "fleet: {redis: 'redis://r', name: ^'a}b'}", "cannot name a fleet" },
		{ FLEET("redis: ^'192.0.2.5:6379'"), "redis://HOST:PORT" },
		{ FLEET("redis: ^'redis://'"), "redis://HOST:PORT" },
		{ FLEET("redis: ^'redis://r:0'"), "redis://HOST:PORT" },
		{ FLEET("redis: ^'redis://r:65536'"), "redis://HOST:PORT" },
		{ FLEET("redis: ^'redis://r:6379/2'"), "redis://HOST:PORT" },
		{ FLEET("redis: ^'redis://2001:db8::5'"), "in brackets" },
		{ FLEET("redis: ^'redis://[2001:db8::5'"), "in brackets" },
		{ FLEET("redis: ^'redis://:secret@r'"), "password-file" },
		{ FLEET("redis: 'redis://r', ca-file: ^ca.pem"), "write rediss://" },
		{ FLEET("redis: 'redis://r', user: ^weir"), "add password-file" },
		{ FLEET("redis: 'redis://r', hosts: ^0"), "from 1 to 10000" },
		{ LIMIT("rate: 10 pps, scope: ^fleet"), "there is no fleet" },
		{ IN_FLEET LIMIT("rate: 10 pps, scope: ^world"), "host, fleet" },
		{ IN_FLEET LIMIT("rate: 10 pps, per: source, scope: ^fleet"), "remove per" },
		{ IN_FLEET LIMIT("concurrent: 10, scope: ^fleet"), "not open connections" },
		{ IN_FLEET LIMIT("rate: 10 pps, algorithm: fixed-window, scope: ^fleet"),
		  "remove algorithm" },
		{ IN_FLEET LIMIT("rate: 10 pps, algorithm: sliding-window, scope: ^fleet"),
		  "remove algorithm" },
		{ IN_FLEET LIMIT("rate: 59 connections/min, scope: ^fleet"), "raise the rate" },
		{ IN_FLEET LIMIT("rate: 1 kB/s, scope: ^fleet"), "raise the rate" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(fleet_keys, never_quote_a_password)
{
	static const char *const cases[] = {
		FLEET("redis: 'redis://:secret@r'"),
		FLEET("redis: 'redis://r?password=secret'"),
		FLEET("redis: 'redis://r', password: secret"),
	};
	struct error error;

	for_each_case(yaml, cases) {
		cr_assert(try_check(*yaml, &error));
		cr_expect(!strstr(error.text, "secret"), "%s", error.text);
	}
}

Test(fleet_keys, allow_only_so_many_budgets)
{
	char *yaml = format_text(IN_FLEET "services:\n");

	for (int i = 0; i <= MAX_FLEET_LIMITS; i++) {
		AUTO_FREE char *before = yaml;

		yaml = format_text(
			"%s  s%d: {match: udp/%d, limits: {l: {rate: 9 pps, scope: %sfleet}}}\n",
			before, i, i + 1, i == MAX_FLEET_LIMITS ? "^" : "");
	}
	expect_refusal(yaml, "the most is 64");
	free(yaml);
}

Test(fleet_keys, cost_other_limits_nothing)
{
	AUTO_RULES own = rules_of(IN_FLEET LIMIT("rate: 1000 pps, scope: host"));
	AUTO_RULES shared = rules_of(IN_FLEET LIMIT("rate: 1000 pps, scope: fleet"));
	AUTO_PLAN before = plan_of(&own, NULL);
	AUTO_PLAN after = plan_of(&shared, &before);

	cr_expect(!(before.settings.limit_features & FEATURE_LEASE));
	cr_expect(after.settings.limit_features & FEATURE_LEASE);
	expect_number(after.fresh_ids.count, 1);
}
