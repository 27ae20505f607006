#include "compile.h"

#include "expect.h"
#include "plan/compile.h"
#include "random.h"

#define RULES_PATH "rules.yaml"

int try_rules(const char *yaml, struct rules *rules, struct error *error)
{
	rules->document =
		document_parse(&rules->arena, RULES_PATH, true, yaml, strlen(yaml), error);
	if (!rules->document || rules_read(rules, error))
		return -1;
	return rules_read_files(rules, RULES_PATH, error);
}

int try_plan(const struct rules *rules, const struct plan *previous, struct plan *plan,
	     struct error *error)
{
	struct plan_inputs inputs = {
		.tick_ns = COARSE_TICK_NS,
		.seed = random_next(),
		.cookie_key = { random_next(), random_next() },
		.identities = previous ? previous->identities : NULL,
	};

	return plan_compile(rules, &inputs, plan, error);
}

int try_check(const char *yaml, struct error *error)
{
	AUTO_RULES rules = { 0 };
	AUTO_PLAN plan = { 0 };

	return try_rules(yaml, &rules, error) ? -1 : try_plan(&rules, NULL, &plan, error);
}

struct rules rules_of(const char *yaml)
{
	struct rules rules = { 0 };
	struct error error;

	assert_succeeds(try_rules(yaml, &rules, &error), error);
	return rules;
}

struct plan plan_overridden(const struct rules *rules, const struct overrides *overrides)
{
	struct plan_inputs inputs = { .tick_ns = COARSE_TICK_NS, .overrides = overrides };
	struct plan plan;
	struct error error;

	assert_succeeds(plan_compile(rules, &inputs, &plan, &error), error);
	return plan;
}

struct plan plan_of(const struct rules *rules, const struct plan *previous)
{
	struct plan plan;
	struct error error;

	assert_succeeds(try_plan(rules, previous, &plan, &error), error);
	return plan;
}
