#include "datapath/maps/budgets.h"

#include <string.h>

#include "datapath/maps/map_io.h"
#include "datapath/store/store.h"

#define LAYOUT_3_PIN "contests"

struct layout_3_budget {
	uint64_t contested_until;
	uint64_t flooded_until;
	uint64_t known_seen_until;
	uint64_t swamped_until;
	uint64_t reserving_from;
	uint64_t calm_from;
	uint64_t contested_until_ns;
	uint64_t flooded_until_ns;
	uint64_t pattern_count;
	struct pattern patterns[4];
	uint64_t name_hash;
	uint64_t unused[14];
};

static struct budget budget_of_layout_3(const struct layout_3_budget *old)
{
	struct budget budget = {
		.contest = { .contested_until = old->contested_until,
			     .flooded_until = old->flooded_until,
			     .calm_from = old->calm_from,
			     .reserving_from = old->reserving_from },
		.known_seen_until = old->known_seen_until,
		.contested_until_ns = old->contested_until_ns,
		.flooded_until_ns = old->flooded_until_ns,
		.name_hash = old->name_hash,
		.pattern_count = old->pattern_count,
	};

	memcpy(budget.patterns, old->patterns, sizeof(old->patterns));
	return budget;
}

bool budgets_are_current(struct state state)
{
	return !state.dir || !pin_exists(state.dir, LAYOUT_3_PIN);
}

int budgets_read(struct state state, struct budget_rows *budgets, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	bool is_current = budgets_are_current(state);
	size_t row_bytes = is_current ? sizeof(struct budget) : sizeof(struct layout_3_budget);
	AUTO_CLOSE int map = is_current ? state_open(state, MAP_BUDGETS, error)
					: pin_open(state.dir, LAYOUT_3_PIN, error);

	if (map < 0)
		return -1;
	if (map_form(map).value_bytes % row_bytes)
		return fail(error, DAMAGED_STATE);
	if (mapping_open(&mapping, map, false, error))
		return -1;
	for (size_t i = 0; i < mapping.bytes / row_bytes; i++)
		*vector_append(budgets) =
			is_current ? ((const struct budget *)mapping.data)[i]
				   : budget_of_layout_3(
					     (const struct layout_3_budget *)mapping.data + i);
	return 0;
}

static uint64_t hash_of_name(const char *name)
{
	uint64_t hash = 1;

	while (*name)
		hash = hash_mix(hash ^ (uint8_t)*name++);
	return hash;
}

// Sets `ends_dry_run` if a budget that was in a dry run is now enforced.
static int carry_budgets(int map, const struct plan *plan, const char *previous_dir,
			 bool *ends_dry_run, struct error *error)
{
	const struct texts *paths = &plan->contest_paths;
	CLEANUP(mapping_close) struct mapping current = { 0 };
	AUTO_FREE struct budget_rows previous = { 0 };

	if (!paths->count)
		return 0;
	if (mapping_open(&current, map, true, error) ||
	    (previous_dir && budgets_read((struct state){ .dir = previous_dir }, &previous, error)))
		return -1;

	CLEANUP(hash_index_free) struct hash_index places = { 0 };

	vector_for_each(budget, &previous)
		hash_index_set(&places, budget->name_hash, (uint32_t)(budget - previous.items));
	for (size_t i = 0; i < paths->count; i++) {
		struct budget *budget = (struct budget *)current.data + i;
		uint32_t place = 0;

		budget->name_hash = hash_of_name(paths->items[i]);
		if (previous.items && hash_index_get(&places, budget->name_hash, &place))
			*budget = previous.items[place];
		// It may be far off at a rate that has now changed.
		budget->contest.unranked_from = 0;
		*ends_dry_run |= budget->is_dry_run && !plan->contest_is_dry_run.items[i];
		budget->is_dry_run = plan->contest_is_dry_run.items[i];
	}
	return 0;
}

// Known sources rank by the second of their last admission, and all others rank 0.
static uint32_t worth_of(uint64_t slot)
{
	return slot & TRUST_KNOWN ? (uint32_t)slot : 0;
}

// It takes its source's own slot, or else the one of least worth.
static void offer_slot(struct trust_set *set, uint64_t offered)
{
	__u64 *place = set->slot;

	for (__u64 *slot = set->slot; slot < set->slot + TRUST_SET_SLOTS; slot++)
		if (*place >> 32 != offered >> 32 &&
		    (*slot >> 32 == offered >> 32 || worth_of(*slot) < worth_of(*place)))
			place = slot;
	if (worth_of(offered) > worth_of(*place))
		__atomic_store_n(place, offered, __ATOMIC_RELAXED);
}

// Adds the known sources of the table `source`, as pinned in `dir`, to `map`. Does nothing if there
// is no such table, or it is of another size.
static int trust_merge(const char *dir, enum weir_map source, int map, struct error *error)
{
	const char *name = map_pin_name(source);

	if (!pin_exists(dir, name))
		return 0;

	AUTO_CLOSE int pinned = pin_open(dir, name, error);
	CLEANUP(mapping_close) struct mapping from = { 0 };
	CLEANUP(mapping_close) struct mapping to = { 0 };

	if (pinned < 0)
		return -1;
	if (map_entries(pinned) != map_entries(map))
		return 0;
	if (mapping_open(&from, pinned, false, error) || mapping_open(&to, map, true, error))
		return -1;
	for (size_t i = 0; i < from.bytes / sizeof(uint64_t); i++)
		offer_slot((struct trust_set *)to.data + i / TRUST_SET_SLOTS,
			   ((const uint64_t *)from.data)[i]);
	return 0;
}

// A dry run starts with the sources that are known already. When it ends, often in mid-flood, its
// own must be known before its budget refuses anything, so this does not wait for the commit.
int budgets_start(const struct program *program, const struct plan *plan, const char *previous_dir,
		  struct error *error)
{
	bool ends_dry_run = false;

	if (carry_budgets(program_map(program, MAP_BUDGETS), plan, previous_dir, &ends_dry_run,
			  error))
		return -1;
	if (ends_dry_run &&
	    trust_merge(previous_dir, MAP_DRY_TRUST, program_map(program, MAP_TRUST), error))
		return -1;
	if (!previous_dir || !plan->settings.has_dry_trust)
		return 0;
	return trust_merge(previous_dir, MAP_TRUST, program_map(program, MAP_DRY_TRUST), error);
}
