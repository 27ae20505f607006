#include "plan/plan.h"

#include <sys/param.h>

#include "weir/state.h"

uint32_t plan_add_counter(struct plan *plan, enum counter_kind kind, struct counter_label label)
{
	label.kind = kind;
	vector_append(&plan->refusals)->kind = kind == KIND_REFUSED ? REFUSE_DROP : REFUSE_NONE;
	return counter_labels_append(&plan->unfinished_labels, &label);
}

void plan_note_depth(struct plan *plan, uint32_t depth)
{
	plan->settings.tree_depth = MAX(plan->settings.tree_depth, depth);
}

void plan_free(struct plan *plan)
{
	packer_free(&plan->unfinished_labels);
	free(plan->ports);
	free(plan->host_filter.items);
	free(plan->cut_plans.items);
	forest_free(&plan->forest);
	free(plan->services.items);
	free(plan->limits.items);
	free(plan->limit_by_id.items);
	free(plan->fresh_ids.items);
	free(plan->carries.items);
	free(plan->refusals.items);
	free(plan->contest_is_dry_run.items);
	free(plan->everywhere_bans.items);
	free(plan->protocols.items);
	free(plan->words.items);
	hash_index_free(&plan->word_meanings);
	free(plan->pattern_blocks.items);
	free(plan->route_patterns.items);
	free(plan->answers.items);
	hash_index_free(&plan->answer_numbers);
	free(plan->fresh_ban_ids.items);
	free(plan->fresh_breaker_ids.items);
	free(plan->http_streams.items);
	hash_index_free(&plan->body_numbers);
	shared_drop(plan->identities);
	shared_drop(plan->counter_labels);
	arena_free(&plan->arena);
	*plan = (struct plan){ 0 };
}

unsigned plan_needs_agent_for(const struct plan *plan)
{
	bool queues = false;

	vector_for_each(service, &plan->services)
		queues |= service->queues;
	return (queues ? NEEDS_QUEUE : 0) | (plan->answers_busy ? NEEDS_BUSY : 0) |
	       (plan->has_breakers ? NEEDS_BREAKER : 0) | (plan->sheds ? NEEDS_SYSTEM : 0) |
	       (plan->settings.observes ? NEEDS_OBSERVE : 0) | (plan->fleet ? NEEDS_FLEET : 0);
}

const struct limit_plan *plan_limit_of_id(const struct plan *plan, size_t id)
{
	if (id >= plan->limit_by_id.count)
		return NULL;

	const struct limit_plan *limit = &plan->limits.items[plan->limit_by_id.items[id]];

	return limit->id == id ? limit : NULL;
}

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

// The size limits of the rules keep the other tables small. Each is loaded with a spare row.
int plan_check_sizes(const struct plan *plan, struct error *error)
{
	const struct forest *forest = &plan->forest;
	const struct {
		size_t rows, row_bytes;
		const char *contents;
	} tables[] = {
		{ forest->inherited.nodes.count + forest->nodes.count, sizeof(struct tree_node),
		  "addresses" },
		{ forest->inherited.slots.count + forest->slots.count, sizeof(uint32_t),
		  "addresses" },
		{ plan->words.count, sizeof(struct word_slot), "paths, hosts and values" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(tables); i++)
		if ((tables[i].rows + 1) * tables[i].row_bytes >= MAX_PLAN_TABLE_BYTES)
			return fail_invalid(error,
					    "the %s in these rules need a table of over %d MiB; "
					    "name fewer of them",
					    tables[i].contents, MAX_PLAN_TABLE_BYTES >> 20);
	return 0;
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
	vector_for_each(name, &plan->rules->named_interfaces)
		hash = hash_text(hash, *name);
	vector_for_each(path, &plan->rules->cgroups)
		hash = hash_text(hash, *path);
	hash = HASH_ITEMS(hash, plan->services);
	hash = HASH_ITEMS(hash, plan->protocols);
	hash = HASH_ITEMS(hash, plan->words);
	hash = HASH_ITEMS(hash, plan->pattern_blocks);
	hash = HASH_ITEMS(hash, plan->route_patterns);
	vector_for_each(answer, &plan->answers)
		hash = hash_text(hash, answer->path);
	hash = HASH_ITEMS(hash, plan->everywhere_bans);
	hash = HASH_ITEMS(hash, plan->cut_plans);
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
