// What a plan tells the commands.
#include "../support/compile.h"
#include "../support/expect.h"
#include "datapath/store/manifest.h"
#include "packets.h"
#include "plan/decision.h"

Test(plan, watches_what_leaves_only_when_a_rule_needs_it)
{
	static const struct {
		const char *yaml;
		bool needs_egress;
		unsigned reply_transports;
	} cases[] = {
		{ "deny: 198.18.0.0/15", false, 0 },
		{ "services: {s: {match: [udp/53, tcp/0-65535]}}", false, 0 },
		{ "services: {s: {match: [udp/53, icmp]}}", true, 1 << TRANSPORT_ICMP },
		{ "services: {s: {match: any, direction: out}}", true, 0 },
		{ "services: {s: {match: udp}}", true, 1 << TRANSPORT_UDP },
		{ "services: {s: {match: any}}", true, ALL_TRANSPORTS },
		{ "limits: {l: {rate: 1 pps}}", true, ALL_TRANSPORTS },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);

		expect_number(plan.needs_egress, given->needs_egress, "%s", given->yaml);
		expect_number(plan.settings.reply_transports, given->reply_transports, "%s",
			      given->yaml);
	}
}

#define SSH_LIMIT(keys) "services: {s: {match: tcp/22, limits: {l: {" keys "}}}}\n"
#define SHUT_SSH(keys) SSH_LIMIT("rate: 0 cps, " keys)

Test(plan, knows_whom_it_shuts_out)
{
	static const struct {
		const char *yaml;
		bool shuts_out;
	} cases[] = {
		{ "deny: 198.18.0.0/15", true },
		{ "deny: 198.19.0.0/16", false },
		{ "deny: 198.18.0.0/15\nallow: 198.18.1.1", false },
		{ "deny: 198.18.0.0/15\ndry-run: true", false },
		{ "limits: {l: {rate: 0 pps}}", true },
		{ "limits: {l: {rate: 1 packet/h}}", false },
		{ SHUT_SSH(""), true },
		{ SHUT_SSH("dry-run: true"), false },
		{ SHUT_SSH("") "proxies: 198.18.1.1", true },
		{ SHUT_SSH("per: source, except: {198.18.1.1: 1 cps}"), false },
		{ "limits: {l: {per: source, rate: 9 pps, except: {198.18.1.0/24: 0 pps}}}", true },
		{ "limits: {l: {concurrent: 0}}", true },
		{ SHUT_SSH("per: source") "proxies: 198.18.1.1", false },
		// The check has none of the tables that these keep their state in.
		{ "limits: {l: {per: source, rate: 1 B/s}}", false },
		{ "limits: {l: {concurrent: 1}}", false },
		{ SSH_LIMIT("rate: 1 cps, algorithm: fixed-window"), false },
		{ SSH_LIMIT("rate: 1 cps, algorithm: sliding-window"), false },
		{ SSH_LIMIT("rate: 1 cps, warm-up: 1m"), false },
		{ SSH_LIMIT("rate: 1 cps, per: source, warm-up: 1m"), false },
		{ SSH_LIMIT("rate: 1 cps, queue: 1s"), false },
		{ SSH_LIMIT("rate: 1 cps, per: source, ban: {after: 1, for: 1h, everywhere: true}"),
		  false },
		{ SHUT_SSH("refuse: reject"), true },
		{ SSH_LIMIT("rate: 1 cps, queue: 1s") "limits: {l: {rate: 0 pps}}", true },
	};
	struct packet syn = packet_of(&(struct probe){ .flow = flow_to(client(FAMILY_V4, 1, 1), 22),
						       .transport = TRANSPORT_TCP });

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);

		expect_number(plan_shuts_out(&plan, &syn, DIRECTION_IN, (struct by_hand){ 0 }),
			      given->shuts_out, "%s", given->yaml);
	}
}

#define WEB(keys) "services: {s: {match: tcp/80, limits: {l: {per: source, " keys "}}}}"
#define UNCHALLENGED(keys) "challenge: false\n" WEB(keys)

Test(plan, watches_what_leaves_where_a_rule_asks_about_connections)
{
	static const struct {
		const char *yaml;
		bool watches;
		bool only_watches;
	} cases[] = {
		{ WEB("rate: 1 pps"), true, true },
		{ WEB("concurrent: 1"), true, false },
		{ UNCHALLENGED("rate: 1 cps"), false, false },
		{ UNCHALLENGED("rate: 1 cps, refuse: {divert: 8080}"), true, true },
		{ "services: {s: {match: udp/53, limits: {l: {rate: 1 pps}}}}", false, false },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);

		expect_number(plan.watches_egress, given->watches, "%s", given->yaml);
		expect_number(plan.settings.only_watches_egress, given->only_watches, "%s",
			      given->yaml);
	}
}

Test(plan, asks_for_tc_and_the_agent_only_when_a_rule_needs_them)
{
	static const struct {
		const char *yaml;
		bool needs_ingress;
		bool needs_egress;
		const char *agent_for;
	} cases[] = {
		{ WEB("rate: 1 cps"), true, true, "[]" },
		{ WEB("rate: 1 pps"), false, false, "[]" },
		{ UNCHALLENGED("rate: 1 cps, algorithm: sliding-window, refuse: reject"), false,
		  false, "[]" },
		{ UNCHALLENGED("rate: 1 cps, warm-up: 1s, except: {198.18.1.1: 2 cps}"), false,
		  false, "[]" },
		{ UNCHALLENGED("rate: 1 cps, ban: {after: 1, for: 1s, unproven: true}"), false,
		  false, "[]" },
		{ UNCHALLENGED("rate: 1 cps, ban: {after: 1, for: 1s}"), true, true, "[]" },
		{ WEB("concurrent: 1"), true, true, "[]" },
		{ UNCHALLENGED("rate: 1 cps, refuse: {divert: 8080}"), true, false, "[]" },
		{ UNCHALLENGED("rate: 1 cps, queue: 1s"), true, false, "[\"queue\"]" },
		{ UNCHALLENGED("rate: 1 cps, refuse: busy"), true, false, "[\"busy\"]" },
		{ WEB("rate: 1 cps, refuse: busy, dry-run: true"), false, false, "[]" },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);
		json_auto_t *features = agent_needs_describe(plan_needs_agent_for(&plan));
		AUTO_FREE char *agent_for = json_dumps(features, JSON_COMPACT);

		expect_number(plan.needs_ingress, given->needs_ingress, "%s", given->yaml);
		expect_number(plan.needs_egress, given->needs_egress, "%s", given->yaml);
		expect_text(agent_for, given->agent_for, "%s", given->yaml);
	}
}

#define REFUSING(service_keys, limit_keys) \
	"services: {s: {match: tcp/80, " service_keys " limits: {l: {" limit_keys "}}}}"

Test(plan, gives_each_refusal_its_action_and_its_time_to_retry)
{
	static const struct {
		const char *yaml;
		enum refusal_kind action;
		bool is_rate;
		unsigned retry_after_s;
	} cases[] = {
		{ REFUSING("", "rate: 10 cps"), REFUSE_DROP, true, 1 },
		{ REFUSING("direction: out,", "rate: 5 connections/min"), REFUSE_REJECT, true, 12 },
		{ REFUSING("direction: out, refuse: drop,", "rate: 7 connections/min"), REFUSE_DROP,
		  true, 9 },
		{ REFUSING("refuse: busy,", "rate: 5 connections/min, algorithm: fixed-window"),
		  REFUSE_BUSY, true, 60 },
		{ REFUSING("refuse: busy,", "concurrent: 5, refuse: {divert: 81}"), REFUSE_DIVERT,
		  false, 1 },
		{ REFUSING("refuse: reject,", "rate: 1 cps, dry-run: true"), REFUSE_NONE, true, 1 },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);
		uint32_t limit = plan.services.items[BUILTIN_SERVICE_COUNT].enforced.first;
		const struct refusal *refusal =
			&plan.refusals.items[plan.limits.items[limit].refused_counter];

		expect_number(refusal->kind, given->action, "%s", given->yaml);
		expect_number(refusal->is_rate, given->is_rate, "%s", given->yaml);
		expect_number(refusal->retry_after_s, given->retry_after_s, "%s", given->yaml);
	}
}

Test(plan, is_refused_if_the_programs_could_not_reach_all_of_a_table)
{
	struct plan plan = { .forest.slots.count = MAX_PLAN_TABLE_BYTES / sizeof(uint32_t) - 2 };
	struct error error;

	assert_succeeds(plan_check_sizes(&plan, &error), error);
	plan.forest.inherited.slots.count = 1;
	cr_assert(plan_check_sizes(&plan, &error));
	expect_text_has(error.text, "the addresses in these rules need a table of over 512 MiB");
}
