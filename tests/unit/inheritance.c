// A plan takes over the trees of lists that have not changed.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/forest.h"
#include "../support/hosts.h"
#include "plan/compile.h"

#define LISTS "deny: [100.64.0.0/16, 100.65.0.1, 2001:db8::/48]\nallow: [100.64.1.0/24]\n"
#define SERVICE "services: {a: {match: udp/1, from: [100.66.0.0/16, 100.68.0.0/16]}}\n"

static struct plan plan_after(const struct rules *rules, const struct plan *previous)
{
	struct list_tables lists = { previous->lists, previous->forest.nodes.items,
				     previous->forest.slots.items };
	struct plan_inputs inputs = { COARSE_TICK_NS, .lists = &lists };
	struct plan plan;
	struct error error;

	assert_succeeds(plan_compile(rules, &inputs, &plan, &error), error);
	return plan;
}

static void expect_same_forest(const struct forest *actual, const struct forest *made)
{
	cr_assert(actual->inherited.nodes.count + actual->nodes.count == made->nodes.count);
	for (uint32_t i = 0; i < made->nodes.count; i++) {
		const struct tree_node *node = forest_node(actual, TREE_NODE | i);

		cr_assert(memcmp(node, &made->nodes.items[i], sizeof(*node)) == 0);
		for (uint64_t step = 0; step <= node->last_step + 1U; step++) {
			uint64_t value = node->base + (step << node->shift) - 1;

			expect_number(forest_child(actual, node, value),
				      forest_child(made, node, value));
		}
	}
}

Test(inheritance, only_unchanged_lists_are_inherited_and_the_plan_is_the_same)
{
	static const struct {
		const char *yaml;
		bool inherits;
	} cases[] = {
		{ LISTS, true },
		{ LISTS SERVICE, true },
		{ LISTS "proxies: 100.71.0.1", false },
		{ "allow: [100.64.0.0/16, 100.65.0.1, 2001:db8::/48]\ndeny: [100.64.1.0/24]",
		  false },
		{ SERVICE, false },
	};
	AUTO_RULES old_rules = rules_of(LISTS);
	AUTO_PLAN old_plan = plan_of(&old_rules, NULL);

	for_each_case(edit, cases) {
		AUTO_RULES rules = rules_of(edit->yaml);
		AUTO_PLAN plan = plan_after(&rules, &old_plan);
		AUTO_PLAN made = plan_overridden(&rules, NULL);

		expect_number(plan.forest.inherited.nodes.count > 0, edit->inherits, "%s",
			      edit->yaml);
		expect_same_forest(&plan.forest, &made.forest);
		expect_number(plan_shape(&plan), plan_shape(&made), "%s", edit->yaml);
		expect_number(plan.host_filter.count, made.host_filter.count, "%s", edit->yaml);
		for (size_t i = 0; i < plan.host_filter.count; i++)
			cr_assert(plan.host_filter.items[i] == made.host_filter.items[i]);
	}
}
