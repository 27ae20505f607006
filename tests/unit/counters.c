// A reload finds each counter again by its label.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/hosts.h"

#define BANNING "per: source, rate: 10 cps, ban: {after: 5, for: 1m}"
#define EVERY_REASON \
	"system: {latency: 1s}\n" \
	"limits: {each: {" BANNING "}, all: {rate: 99 pps}}\n" \
	"services:\n" \
	"  web:\n" \
	"    match: tcp/80\n" \
	"    breaker: {error-count: 1}\n" \
	"    limits:\n" \
	"      each: {" BANNING ", except: {198.18.1.1: 99 cps}}\n" \
	"      more: {" BANNING "}\n" \
	"      tried: {" BANNING ", dry-run: true}\n" \
	"      all: {rate: 99 cps}\n" \
	"  closed: {match: tcp/81}\n"

Test(counters, no_two_share_a_label)
{
	static const char *const cases[] = { EVERY_REASON, "dry-run: true\n" EVERY_REASON };

	for_each_case(yaml, cases) {
		AUTO_RULES rules = rules_of(*yaml);
		AUTO_PLAN plan = plan_of(&rules, NULL);
		CLEANUP(hash_index_free)
		struct hash_index index = counter_labels_index(plan.counter_labels);

		expect_number(index.count, counter_labels_count(plan.counter_labels), "%s", *yaml);
	}
}

Test(counters, the_counts_of_bans_by_hand_stay_apart_from_those_of_limits)
{
	AUTO_RULES rules = rules_of(EVERY_REASON);
	AUTO_PLAN plan = plan_of(&rules, NULL);
	const struct service_plan *web = &plan.services.items[BUILTIN_SERVICE_COUNT];
	AUTO_DROP struct packed *counted = packed_copy(plan.counter_labels);

	counter_labels_add(counted, web->manual_ban_counter, 3, 0);
	counter_labels_add(counted, web->enforced.ban_counter, 40, 0);

	AUTO_DROP struct packed *again = counter_labels_carry(counted, plan.counter_labels);

	expect_number(counter_label_at(again, web->manual_ban_counter).packets, 3);
	expect_number(counter_label_at(again, web->enforced.ban_counter).packets, 40);
}
