// The keys for breakers, observation and system protection: what they mean, and their mistakes.
#include "../support/compile.h"
#include "../support/expect.h"
#include "messages.h"

#define SERVICE(keys) "services:\n  s: {" keys "}\n"
#define BREAKER(keys) SERVICE("match: tcp/80, breaker: {" keys "}")
#define SYSTEM(keys) SERVICE("match: tcp/80") "system: {" keys "}\n"

Test(protection_keys, of_a_breaker_are_read)
{
	AUTO_RULES rules = rules_of(
		BREAKER("Error-Ratio: 12.5%, error-count: 1k, slow: 500ms, slow-ratio: 100%, "
			"timeout: 2s, window: 1m, min-calls: 3, open: 4s, max-open: 1h, probes: 7, "
			"recover: 9s, per: Destination, cut: true, refuse: drop, dry-run: true"));
	const struct breaker_rule *breaker = &rules.services.items->breaker;

	expect_number(breaker->error_ratio, 0.125);
	expect_number(breaker->error_count, 1000);
	expect_number(breaker->slow_ns, 500 * NS_PER_MS);
	expect_number(breaker->slow_ratio, 1);
	expect_number(breaker->timeout_ns, 2 * NS_PER_SECOND);
	expect_number(breaker->window_ns, 60 * NS_PER_SECOND);
	expect_number(breaker->min_calls, 3);
	expect_number(breaker->open_ns, 4 * NS_PER_SECOND);
	expect_number(breaker->max_open_ns, NS_PER_HOUR);
	expect_number(breaker->probes, 7);
	expect_number(breaker->recover_ns, 9 * NS_PER_SECOND);
	expect_number(breaker->per, PER_DESTINATION);
	cr_expect(breaker->cuts && breaker->dry_run && breaker->refusal.action == REFUSE_DROP);
}

Test(protection_keys, of_a_breaker_have_the_documented_defaults)
{
	AUTO_RULES rules = rules_of(BREAKER("error-count: 1"));
	AUTO_RULES patient = rules_of(BREAKER("error-count: 1, open: 1h"));
	const struct breaker_rule *breaker = &rules.services.items->breaker;

	expect_number(breaker->window_ns, 10 * NS_PER_SECOND);
	expect_number(breaker->min_calls, 10);
	expect_number(breaker->open_ns, 10 * NS_PER_SECOND);
	expect_number(breaker->max_open_ns, 300 * NS_PER_SECOND);
	expect_number(breaker->probes, 3);
	cr_expect(!breaker->timeout_ns && !breaker->recover_ns && !breaker->per && !breaker->cuts);
	expect_number(patient.services.items->breaker.max_open_ns, NS_PER_HOUR);
}

Test(protection_keys, of_the_system_are_read_with_each_priority)
{
	static const double thresholds[SIGNAL_COUNT] = { 0.75, 1.5, 0.5, 5000, 10, 0.25 };
	static const enum priority priorities[] = { PRIORITY_CRITICAL, PRIORITY_LOW, PRIORITY_HIGH,
						    PRIORITY_NORMAL };
	AUTO_RULES rules = rules_of("system: {cpu: 75%, load: 1.5, pressure: 50%, concurrent: 5k, "
				    "rate: 600 connections/min, latency: 250ms}\n"
				    "services:\n"
				    "  ssh: {match: tcp/20-23, from: 198.18.0.0/16}\n"
				    "  guests: {match: tcp/22, priority: Low}\n"
				    "  web: {match: tcp/80, priority: high}\n"
				    "  rest: {match: tcp}\n"
				    "  calls: {match: tcp, direction: out}\n");

	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++)
		expect_number(rules.system.thresholds[signal], thresholds[signal]);
	for (size_t i = 0; i < ARRAY_LENGTH(priorities); i++) {
		expect_number(rules.services.items[i].priority, priorities[i]);
		cr_expect(service_is_observed(&rules, &rules.services.items[i]));
	}
	cr_expect(!service_is_observed(&rules, &rules.services.items[ARRAY_LENGTH(priorities)]));
}

Test(protection_keys, can_be_set_where_their_section_is_missing)
{
	AUTO_RULES rules = { 0 };
	struct error error;

	assert_succeeds(rules_parse_text(&rules, "rules.yaml", SERVICE("match: tcp/80"), &error) ||
				rules_edit(&rules, "s.breaker", "error-count", "4", &error) ||
				rules_edit(&rules, "system", "cpu", "50%", &error) ||
				rules_read(&rules, &error),
			error);
	expect_number(rules.services.items->breaker.error_count, 4);
	expect_number(rules.system.thresholds[SIGNAL_CPU], 0.5);
}

static uint64_t breaker_salt(const struct plan *plan)
{
	return identity_of_breaker(plan->identities, "s")->salt;
}

Test(protection_keys, start_a_breaker_afresh_only_if_they_change)
{
	AUTO_RULES first = rules_of(BREAKER("error-count: 1"));
	AUTO_RULES same = rules_of(SERVICE("match: [tcp/80, tcp/81], breaker: {error-count: 1}"));
	AUTO_RULES other = rules_of(BREAKER("error-count: 2"));
	AUTO_PLAN before = plan_of(&first, NULL);
	AUTO_PLAN kept = plan_of(&same, &before);
	AUTO_PLAN changed = plan_of(&other, &before);

	expect_number(breaker_salt(&kept), breaker_salt(&before));
	expect_number(kept.fresh_breaker_ids.count, 0);
	expect_number(changed.fresh_breaker_ids.count, 1);
}

Test(protection_keys, that_are_wrong_say_what_to_write)
{
	static const refusal cases[] = {
		{ SERVICE("match: tcp/80, breaker: ^{open: 5s}"), "this breaker can never open" },
		{ SERVICE("match: tcp/80, breaker: ^{slow: 1s}"),
		  "slow and slow-ratio go together" },
		{ SERVICE("match: tcp/80, breaker: ^{slow-ratio: 5%}"), "go together" },
		{ SERVICE("match: tcp/80, breaker: ^true"), "a breaker" },
		{ BREAKER("^error-rate: 50%"), "did you mean error-ratio?" },
		{ BREAKER("error-ratio: ^0.5"), "write one like 50%" },
		{ BREAKER("error-ratio: ^0%"), "above 0 and up to 100" },
		{ BREAKER("error-ratio: ^100.1%"), "above 0 and up to 100" },
		{ BREAKER("error-count: ^0"), "a whole number from 1" },
		{ BREAKER("error-count: 1, probes: ^10001"), "from 1 to 10000" },
		{ BREAKER("error-count: 1, window: ^99ms"), "from 100ms to 1d" },
		{ BREAKER("error-count: 1, max-open: ^5s"), "max-open is shorter than open" },
		{ BREAKER("error-count: 1, per: ^source"), "destination" },
		{ SERVICE("match: icmp, breaker: ^{error-count: 1}"),
		  "only TCP and UDP have calls" },
		{ SERVICE("match: icmp, observe: ^true"), "only TCP and UDP have calls" },
		{ SERVICE("match: tcp, priority: ^urgent"), "low, normal, high" },
		{ SERVICE("match: tcp, direction: out, priority: ^low"), "only inbound services" },
		{ SERVICE("match: tcp") "system: ^{dry-run: true}", "has no threshold" },
		{ SERVICE("match: tcp, direction: out") "system: ^{cpu: 5%}", "only the inbound" },
		{ SYSTEM("cpu: ^80"), "write one like 50%" },
		{ SYSTEM("load: ^80%"), "expected a load average" },
		{ SYSTEM("load: ^[1]"), "expected a load average" },
		{ SYSTEM("load: ^0"), "would always shed" },
		{ SYSTEM("concurrent: ^0"), "would always shed" },
		{ SYSTEM("rate: ^5 pps"), "this rate counts connections" },
		{ SYSTEM("latency: ^200"), "200" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}
