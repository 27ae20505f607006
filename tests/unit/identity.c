// Which limits keep their buckets across a reload.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/hosts.h"

#define DNS(limits) "services:\n  dns: {match: udp/53, limits: {" limits "}}\n"
#define EACH "each: {per: source, rate: 10 pps}"

static const struct limit_plan *limit_at(const struct plan *plan, const char *path)
{
	vector_for_each(limit, &plan->limits) {
		const json_t *label = json_array_get(plan->counter_labels, limit->refused_counter);

		if (strcmp(json_text_at(label, "limit"), path) == 0)
			return limit;
	}
	cr_assert_fail("there is no limit %s", path);
	abort();
}

static bool starts_full(const struct plan *plan, const struct limit_plan *limit)
{
	vector_for_each(id, &plan->fresh_ids)
		if (*id == limit->id)
			return true;
	return false;
}

static bool has_id(const struct plan *plan, uint16_t id)
{
	vector_for_each(limit, &plan->limits)
		if (limit->id == id)
			return true;
	return false;
}

Test(identity, a_limit_keeps_its_debts_unless_its_rate_burst_or_key_changes)
{
	static const struct {
		const char *yaml;
		bool keeps;
	} cases[] = {
		{ DNS(EACH), true },
		{ DNS("first: {rate: 1 pps}, " EACH), true },
		{ DNS("each: {per: source, rate: 600 packets/min, burst: 10}"), true },
		{ DNS("each: {per: source, rate: 10 pps, dry-run: true}"), true },
		{ DNS(EACH) "deny: 198.18.0.1\nlimits: {each: {rate: 1 pps}}", true },
		{ "services: {web: {match: tcp}, dns: {match: udp, limits: {" EACH "}}}", true },
		{ DNS("each: {per: source, rate: 11 pps, burst: 10}"), false },
		{ DNS("each: {per: source, rate: 10 pps, burst: 11}"), false },
		{ DNS("each: {per: network, rate: 10 pps}"), false },
		{ DNS("each: {per: [source, port], rate: 10 pps}"), false },
		{ DNS("each: {per: source, rate: 10 pps, prefix: {v6: 56}}"), false },
		{ "services: {dns: {match: tcp/53, limits: {each: {per: source, rate: 10 cps}}}}",
		  false },
	};
	AUTO_RULES old_rules = rules_of(DNS(EACH));
	AUTO_PLAN old_plan = plan_of(&old_rules, NULL);
	const struct limit_plan *old = limit_at(&old_plan, "dns.each");

	for_each_case(reload, cases) {
		AUTO_RULES rules = rules_of(reload->yaml);
		AUTO_PLAN plan = plan_of(&rules, &old_plan);
		const struct limit_plan *limit = limit_at(&plan, "dns.each");

		expect_number(limit->id == old->id, reload->keeps, "%s", reload->yaml);
		for_each_family(family)
			expect_number(limit->salt[family] == old->salt[family], reload->keeps, "%s",
				      reload->yaml);
		expect_number(starts_full(&plan, limit), !reload->keeps, "%s", reload->yaml);
		expect_number(plan.settings.flow_salt, old_plan.settings.flow_salt);
		// Both generations run for a moment, on the same buckets.
		vector_for_each(id, &plan.fresh_ids)
			cr_expect(*id && !has_id(&old_plan, *id), "%s", reload->yaml);
	}
}

Test(identity, a_rate_that_is_changed_back_does_not_meet_its_old_debts)
{
	AUTO_RULES slow = rules_of(DNS("each: {per: source, rate: 1 packet/h}"));
	AUTO_RULES fast = rules_of(DNS("each: {per: source, rate: 1000 pps}"));
	AUTO_PLAN first = plan_of(&slow, NULL);
	AUTO_PLAN second = plan_of(&fast, &first);
	AUTO_PLAN third = plan_of(&slow, &second);
	const struct limit_plan *again = limit_at(&third, "dns.each");

	cr_expect(starts_full(&third, again));
	cr_expect(again->salt[FAMILY_V4] != limit_at(&first, "dns.each")->salt[FAMILY_V4]);
}
