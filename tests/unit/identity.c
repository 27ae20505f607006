// Which limits keep their buckets across a reload.
#include "../support/compile.h"
#include "../support/expect.h"
#include "packets.h"
#include "plan/compile.h"

#define DNS(limits) "services:\n  dns: {match: udp/53, limits: {" limits "}}\n"
#define EACH "each: {per: source, rate: 10 pps}"

static const struct limit_plan *limit_at(const struct plan *plan, const char *path)
{
	vector_for_each(limit, &plan->limits) {
		const char *named =
			counter_label_at(plan->counter_labels, limit->refused_counter).limit;

		if (named && strcmp(named, path) == 0)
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

Test(identity, a_limit_keeps_its_id_unless_its_rate_burst_or_key_changes)
{
	static const struct {
		const char *yaml;
		bool keeps;
		bool carries;
	} cases[] = {
		{ DNS(EACH), true, false },
		{ DNS("first: {rate: 1 pps}, " EACH), true, false },
		{ DNS("each: {per: source, rate: 600 packets/min, burst: 10}"), true, false },
		{ DNS("each: {per: source, rate: 10 pps, dry-run: true}"), true, false },
		{ DNS(EACH) "deny: 198.18.0.1\nlimits: {each: {rate: 1 pps}}", true, false },
		{ "services: {web: {match: tcp}, dns: {match: udp, limits: {" EACH "}}}", true,
		  false },
		{ DNS("each: {per: source, rate: 11 pps, burst: 10}"), false, true },
		{ DNS("each: {per: source, rate: 10 pps, burst: 11}"), false, true },
		{ DNS("each: {per: network, rate: 10 pps}"), false, false },
		{ DNS("each: {per: [source, port], rate: 10 pps}"), false, false },
		{ DNS("each: {per: source, rate: 10 pps, prefix: {v6: 56}}"), false, false },
		{ "services: {dns: {match: tcp/53, limits: {each: {per: source, rate: 10 cps}}}}",
		  false, false },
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
			expect_number(limit->salt[family] == old->salt[family],
				      reload->keeps || reload->carries, "%s", reload->yaml);
		expect_number(plan.carries.count, reload->carries, "%s", reload->yaml);
		expect_number(starts_full(&plan, limit), !reload->keeps, "%s", reload->yaml);
		expect_number(plan.settings.flow_salt, old_plan.settings.flow_salt);
		// Both generations run for a moment, on the same buckets.
		vector_for_each(id, &plan.fresh_ids)
			cr_expect(*id && !has_id(&old_plan, *id), "%s", reload->yaml);
	}
}

#define WEB(keys) "services:\n  web: {match: tcp/80, limits: {l: {per: source, " keys "}}}\n"
#define RATE "rate: 10 cps"
#define OTHERS "limits: {other: {rate: 1 pps, warm-up: 1s}}\n"
#define BAN ", ban: {after: 5, for: 1m}"

struct reload {
	const char *before;
	const char *after;
	bool keeps;
};

// Names what a reload can keep or lose, by a number that is secret or unique to it.
typedef uint64_t identity_reader(const struct plan *plan);

static void expect_reloads(const struct reload *cases, size_t count, identity_reader *identity_in)
{
	for (const struct reload *reload = cases; reload < cases + count; reload++) {
		AUTO_RULES old_rules = rules_of(reload->before);
		AUTO_RULES rules = rules_of(reload->after);
		AUTO_PLAN old_plan = plan_of(&old_rules, NULL);
		AUTO_PLAN plan = plan_of(&rules, &old_plan);

		expect_number(identity_in(&plan) == identity_in(&old_plan), reload->keeps,
			      "From %s to %s", reload->before, reload->after);
	}
}

static uint64_t limit_identity(const struct plan *plan)
{
	const struct limit_plan *limit = limit_at(plan, "web.l");

	return limit->id ^ limit->salt[FAMILY_V4];
}

Test(identity, a_limit_gets_another_id_only_when_its_arithmetic_changes)
{
	static const struct reload cases[] = {
		{ WEB(RATE), WEB(RATE ", algorithm: token-bucket"), true },
		{ WEB(RATE), WEB(RATE ", refuse: reject" BAN), true },
		{ WEB(RATE), WEB(RATE ", except: {198.18.1.1: 99 cps}"), true },
		{ WEB(RATE ", warm-up: 10s"), WEB(RATE ", warm-up: 10s") OTHERS, true },
		{ WEB(RATE ", queue: 1s"), WEB(RATE ", queue: 1000ms") OTHERS, true },
		{ WEB(RATE ", algorithm: sliding-window"),
		  WEB(RATE ", algorithm: sliding-window") OTHERS, true },
		{ WEB("concurrent: 10"), WEB("concurrent: 20"), true },
		{ WEB("concurrent: 10"), WEB("concurrent: 0"), true },
		{ WEB(RATE), WEB(RATE ", algorithm: fixed-window"), false },
		{ WEB(RATE ", algorithm: fixed-window"), WEB(RATE ", algorithm: sliding-window"),
		  false },
		{ WEB(RATE ", algorithm: sliding-window"),
		  WEB("rate: 10 connections/2s, algorithm: sliding-window"), false },
		{ WEB(RATE), WEB(RATE ", warm-up: 10s"), false },
		{ WEB(RATE ", warm-up: 10s"), WEB(RATE ", warm-up: 20s"), false },
		{ WEB(RATE), WEB(RATE ", queue: 1s"), false },
		{ WEB(RATE ", queue: 1s"), WEB(RATE ", queue: 2s"), false },
		{ WEB(RATE), WEB("concurrent: 10"), false },
		{ WEB("concurrent: 10"), WEB("concurrent: 10, prefix: {v4: 24}"), false },
	};

	expect_reloads(cases, ARRAY_LENGTH(cases), limit_identity);
}

Test(identity, a_signature_recalls_the_arithmetic_of_previous_numbers)
{
	static const char *const limits[][2] = {
		{ WEB("rate: 7919 pps"), WEB("rate: 3 packets/h, burst: 1") },
		{ WEB("rate: 1M pps, burst: 2"), WEB("rate: 10 pps") },
		{ WEB("rate: 10 Gbit/s"), WEB("rate: 7 kB/min") },
		{ WEB("rate: 90 cps, warm-up: 1m"), WEB("rate: 700 cps, warm-up: 3s") },
		{ WEB(RATE ", queue: 1s"), WEB(RATE) },
		{ WEB("rate: 9 packets/d, algorithm: fixed-window"),
		  WEB("rate: 5M pps, algorithm: fixed-window") },
		{ WEB("rate: 9 packets/d, algorithm: sliding-window"),
		  WEB("rate: 5M pps, algorithm: sliding-window") },
	};

	for (size_t i = 0; i < 2 * ARRAY_LENGTH(limits); i++) {
		const char *before = limits[i / 2][i % 2];
		AUTO_RULES old_rules = rules_of(before);
		AUTO_RULES rules = rules_of(limits[i / 2][!(i % 2)]);
		AUTO_PLAN old_plan = plan_of(&old_rules, NULL);
		AUTO_PLAN plan = plan_of(&rules, &old_plan);

		cr_assert(plan.carries.count == 1, "%s", before);

		const struct limit_plan *old = limit_at(&old_plan, "web.l");
		const struct limit_plan *previous = &plan.carries.items->previous;

		expect_number(previous->id, old->id, "%s", before);
		expect_number(previous->units_per_ns, old->units_per_ns, "%s", before);
		expect_number(previous->first_set, old->first_set, "%s", before);
		expect_number(previous->set_count, old->set_count, "%s", before);
		expect_between(previous->max_debt, old->max_debt,
			       old->max_debt + old->max_debt / 1000, "%s", before);
		cr_expect(!memcmp(&previous->warm_up, &old->warm_up, sizeof(old->warm_up)), "%s",
			  before);
	}
}

static uint64_t ban_identity(const struct plan *plan)
{
	const struct limit_plan *limit = limit_at(plan, "web.l");

	return limit->ban.id ^ limit->ban.salt;
}

Test(identity, bans_outlive_every_change_but_one_of_prefix_or_reach)
{
	static const struct reload cases[] = {
		{ WEB(RATE BAN), WEB(RATE BAN) OTHERS, true },
		{ WEB(RATE BAN), WEB("rate: 99 pps, algorithm: fixed-window" BAN), true },
		{ WEB(RATE BAN), WEB(RATE ", ban: {after: 9, for: 1h, unproven: true}"), true },
		{ WEB(RATE BAN), WEB(RATE ", prefix: {v6: 56}" BAN), false },
		{ WEB(RATE BAN), WEB(RATE ", ban: {after: 9, for: 1h, everywhere: true}"), false },
		{ WEB(RATE BAN), WEB(RATE), false },
	};

	expect_reloads(cases, ARRAY_LENGTH(cases), ban_identity);
}

static uint64_t exception_identity(const struct plan *plan)
{
	struct packet packet =
		packet_of(&(struct probe){ .flow = flow_to(client(FAMILY_V4, 1, 1), 80) });
	uint32_t found = look_up_within(plan, limit_at(plan, "web.l")->exceptions[FAMILY_V4],
					plan->settings.tree_depth, &packet);

	cr_assert(found, "the client has no exception");
	return plan->limits.items[found - 1].id ^ plan->limits.items[found - 1].salt[FAMILY_V4];
}

#define EXCEPTED(value) ", except: {198.18.1.1: " value "}"

Test(identity, an_exception_keeps_its_id_unless_its_own_rate_changes)
{
	static const struct reload cases[] = {
		{ WEB(RATE EXCEPTED("50 cps")), WEB("rate: 20 cps" EXCEPTED("50 cps")), true },
		{ WEB(RATE EXCEPTED("50 cps")), WEB(RATE EXCEPTED("50 cps, 198.18.0.1: 7 cps")),
		  true },
		{ WEB("concurrent: 1" EXCEPTED("5")), WEB("concurrent: 1" EXCEPTED("9")), true },
		{ WEB(RATE EXCEPTED("50 cps")), WEB(RATE EXCEPTED("51 cps")), false },
	};

	expect_reloads(cases, ARRAY_LENGTH(cases), exception_identity);
}

static uint64_t connlimit_identity(const struct plan *plan)
{
	const struct service_plan *last = &plan->services.items[plan->services.count - 1];

	return (uint64_t)last->id << 32 | last->connlimit_hash;
}

Test(identity, connections_stay_counted_unless_the_bulkheads_change)
{
	static const struct reload cases[] = {
		{ WEB("concurrent: 10"), WEB("concurrent: 20") OTHERS, true },
		{ WEB("concurrent: 10"),
		  "services: {first: {match: udp/1}, "
		  "web: {match: tcp/80, limits: {l: {per: source, concurrent: 10}}}}",
		  true },
		{ WEB("concurrent: 10"), WEB("concurrent: 10") "limits: {all: {concurrent: 9}}",
		  false },
		{ WEB("concurrent: 10"), WEB("concurrent: 10, prefix: {v4: 24}"), false },
		{ WEB("concurrent: 10"), WEB(RATE), false },
	};

	expect_reloads(cases, ARRAY_LENGTH(cases), connlimit_identity);
}

Test(identity, new_limits_get_parts_of_the_table_that_do_not_overlap)
{
	for (int load = 0; load < 20; load++) {
		AUTO_RULES rules = rules_of(DNS("each: {per: source, rate: 100 pps}, "
						"nets: {per: network, rate: 900 pps}"));
		AUTO_PLAN plan = plan_of(&rules, NULL);
		const struct limit_plan *each = limit_at(&plan, "dns.each");
		const struct limit_plan *nets = limit_at(&plan, "dns.nets");

		cr_assert(each->set_count + nets->set_count <= plan.bucket_sets);
		cr_assert(each->first_set + each->set_count <= nets->first_set ||
			  nets->first_set + nets->set_count <= each->first_set);
	}
}

Test(identity, the_key_of_challenges_owes_nothing_to_the_seed_and_outlasts_a_reload)
{
	AUTO_RULES rules = rules_of(DNS(EACH));
	AUTO_PLAN first = { 0 };
	AUTO_PLAN second = { 0 };
	struct plan_inputs inputs = { .tick_ns = COARSE_TICK_NS, .cookie_key = { 0xa1, 0xb2 } };
	struct error error;

	assert_succeeds(plan_compile(&rules, &inputs, &first, &error), error);
	assert_succeeds(try_plan(&rules, &first, &second, &error), error);
	for (size_t i = 0; i < ARRAY_LENGTH(inputs.cookie_key); i++) {
		expect_number(first.settings.cookie_key[i], inputs.cookie_key[i]);
		expect_number(second.settings.cookie_key[i], inputs.cookie_key[i]);
	}
}
