// Tells apart the plans that differ in more than the numbers of their services' limits.
#include "plan/stages.h"
#include "weir/state.h"

// Exceptions and the budgets for answers are found by their index, and not through a service.
static uint64_t add_ungrouped_limits(uint64_t hash, const struct plan *plan)
{
	const struct limit_plan *limits = plan->limits.items;
	size_t next = 0;

	vector_for_each(service, &plan->services) {
		hash = hash_bytes(hash, limits + next,
				  (service->enforced.first - next) * sizeof(*limits));
		next = service->dry.first + service->dry.count;
	}
	return hash_bytes(hash, limits + next, (plan->limits.count - next) * sizeof(*limits));
}

// The lists' digest stands for their trees.
static uint64_t add_forest(uint64_t hash, const struct plan *plan)
{
	const struct forest *forest = &plan->forest;
	size_t list_nodes = plan->lists.node_count - forest->inherited.nodes.count;
	size_t list_slots = plan->lists.slot_count - forest->inherited.slots.count;

	hash = hash_bytes(hash, &plan->lists, sizeof(plan->lists));
	if (forest->nodes.count == list_nodes)
		return hash;
	hash = hash_bytes(hash, forest->nodes.items + list_nodes,
			  (forest->nodes.count - list_nodes) * sizeof(*forest->nodes.items));
	return hash_bytes(hash, forest->slots.items + list_slots,
			  (forest->slots.count - list_slots) * sizeof(*forest->slots.items));
}

uint64_t plan_shape(const struct plan *plan)
{
	const size_t sizes[] = { plan->limit_by_id.count, plan->bucket_sets };
	uint64_t hash = hash_bytes(0, &plan->settings, sizeof(plan->settings));

	hash = HASH_ITEMS(hash, plan->unfinished_labels.rows);
	hash = HASH_ITEMS(hash, plan->unfinished_labels.texts);
	hash = hash_bytes(hash, sizes, sizeof(sizes));
	hash = hash_bytes(hash, plan->ports, DIRECTION_COUNT * sizeof(*plan->ports));
	hash = add_forest(hash, plan);
	hash = HASH_ITEMS(hash, plan->services);
	vector_for_each(limit, &plan->limits) {
		hash = hash_bytes(hash, &limit->ban.salt, sizeof(limit->ban.salt));
		hash = hash_bytes(hash, &limit->contest, sizeof(limit->contest));
	}
	vector_for_each(refusal, &plan->refusals) {
		struct refusal untimed = *refusal;

		untimed.retry_after_s = 0;
		hash = hash_bytes(hash, &untimed, sizeof(untimed));
	}
	return add_ungrouped_limits(hash, plan);
}
