// A country's trees take longer to make than all the rest of an edit, so they are inherited. The
// port tables that lead to them are kept in the last of the lists' slots: a length and a value for
// each run of equal rows, then the trees' depth, and then the number of runs.
#include "plan/stages.h"

enum { ROW_COUNT = DIRECTION_COUNT * TARGET_COUNT, SLOTS_PER_RUN = 2, CLOSING_SLOTS = 2 };

// They come last.
static bool has_service_files(const struct rules *rules)
{
	return rules->list_files.count &&
	       rules->list_files.items[rules->list_files.count - 1].listing == LISTING_NONE;
}

static uint64_t add_addresses(uint64_t hash, const struct rules *rules,
			      const struct prefixes *prefixes, struct node *files)
{
	const struct list_file *file;

	for (size_t i = 0; (file = rules_service_list(rules, files, i)); i++)
		hash = hash_bytes(hash, &file->content.digest, sizeof(file->content.digest));
	return HASH_ITEMS(hash, *prefixes);
}

uint64_t plan_port_tables_digest(const struct rules *rules)
{
	uint64_t hash = 0;

	if (!has_service_files(rules))
		return 0;
	vector_for_each(service, &rules->services) {
		vector_for_each(match, &service->matches) {
			const uint32_t words[] = { match->first_target, match->last_target,
						   match->broad, service->direction };

			hash = hash_bytes(hash, words, sizeof(words));
		}
		hash = add_addresses(hash, rules, &service->from, service->from_files);
		hash = add_addresses(hash, rules, &service->to, service->to_files);
		hash = HASH_ITEMS(hash, service->from_ports);
		// The proxies themselves are in the lists' digest.
		hash += service_shuts_out_listed(service);
	}
	return hash;
}

static uint32_t *row_at(const struct plan *plan, size_t row)
{
	return &plan->ports[row / TARGET_COUNT][row % TARGET_COUNT];
}

// If the services are wrong it keeps no runs, and leaves it to plan_classifier() to say why.
void plan_keep_port_tables(struct plan *plan)
{
	if (!has_service_files(plan->rules))
		return;

	bool is_valid = !plan_port_tables(plan, &(struct error){ 0 });
	uint32_t run_count = 0;

	for (uint32_t first = 0, end = 0; is_valid && first < ROW_COUNT; first = end, run_count++) {
		while (end < ROW_COUNT && *row_at(plan, end) == *row_at(plan, first))
			end++;
		*vector_append(&plan->forest.slots) = end - first;
		*vector_append(&plan->forest.slots) = *row_at(plan, first);
	}
	*vector_append(&plan->forest.slots) = plan->settings.tree_depth;
	*vector_append(&plan->forest.slots) = run_count;
}

bool plan_recall_port_tables(struct plan *plan)
{
	if (!has_service_files(plan->rules))
		return false;

	const struct forest *forest = &plan->forest;
	size_t end = plan->lists.slot_count - CLOSING_SLOTS, row = 0;
	size_t run_count = forest_slot(forest, end + 1);

	plan_note_depth(plan, forest_slot(forest, end));
	for (size_t slot = end - run_count * SLOTS_PER_RUN; slot < end; slot += SLOTS_PER_RUN) {
		uint32_t reference = forest_slot(forest, slot + 1);

		for (uint32_t left = forest_slot(forest, slot); left; left--)
			*row_at(plan, row++) = reference;
		plan->settings.shares_ports |= (reference & TREE_NODE) != 0;
	}
	return run_count > 0;
}
