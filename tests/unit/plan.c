// What a plan tells the commands.
#include "../support/compile.h"
#include "../support/expect.h"
#include "packets.h"

Test(plan, watches_what_leaves_only_when_a_rule_needs_it)
{
	static const struct {
		const char *yaml;
		bool needs_egress;
		bool tracks_replies;
	} cases[] = {
		{ "deny: 198.18.0.0/15", false, false },
		{ "services: {s: {match: [udp/53, tcp/1-65535, icmp]}}", false, false },
		{ "services: {s: {match: any, direction: out}}", true, false },
		{ "services: {s: {match: udp}}", true, true },
		{ "services: {s: {match: any}}", true, true },
		{ "limits: {l: {rate: 1 pps}}", true, true },
	};

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);

		expect_number(plan.needs_egress, given->needs_egress, "%s", given->yaml);
		expect_number(plan.settings.tracks_replies, given->tracks_replies, "%s",
			      given->yaml);
	}
}

#define SHUT_SSH(keys) "services: {s: {match: tcp/22, limits: {l: {rate: 0 cps, " keys "}}}}\n"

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
		{ SHUT_SSH("per: source") "proxies: 198.18.1.1", false },
	};
	struct packet syn = packet_of(&(struct probe){ .flow = flow_to(client(FAMILY_V4, 1, 1), 22),
						       .transport = TRANSPORT_TCP });

	for_each_case(given, cases) {
		AUTO_RULES rules = rules_of(given->yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);

		expect_number(plan_shuts_out(&plan, &syn), given->shuts_out, "%s", given->yaml);
	}
}
