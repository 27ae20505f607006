#include "datapath/kept_lists.h"

#include "datapath/state.h"

#define SUMMARY_PIN "list_summary"

static int read_summary(const struct store *store, struct list_summary *summary,
			struct error *error)
{
	CLEANUP(blob_close) struct blob blob = { 0 };

	if (pin_open_blob(store->current, SUMMARY_PIN, &blob, error))
		return -1;
	if (blob.bytes != sizeof(*summary))
		return fail(error, DAMAGED_STATE);
	*summary = *(const struct list_summary *)blob.data;
	return 0;
}

int kept_lists_open(struct kept_lists *kept, const struct store *store, struct error *error)
{
	struct state state = { .folder = store->current };

	if (read_summary(store, &kept->tables.summary, error))
		return -1;
	if (!kept->tables.summary.digest)
		return 0;
	if (state_map(state, "tree_nodes", false, &kept->nodes, error) ||
	    state_map(state, "tree_slots", false, &kept->slots, error))
		return -1;
	if (kept->nodes.bytes < kept->tables.summary.node_count * sizeof(*kept->tables.nodes) ||
	    kept->slots.bytes < kept->tables.summary.slot_count * sizeof(*kept->tables.slots))
		return fail(error, DAMAGED_STATE);
	kept->tables.nodes = kept->nodes.data;
	kept->tables.slots = kept->slots.data;
	return 0;
}

void kept_lists_close(struct kept_lists *kept)
{
	mapping_close(&kept->nodes);
	mapping_close(&kept->slots);
}

bool kept_lists_have_files_of(const struct kept_lists *kept, const struct plan *plan)
{
	return kept->tables.summary.files_digest == plan->lists.files_digest;
}

int kept_lists_write(const struct kept_lists *kept, const struct store *store,
		     const struct plan *plan, struct error *error)
{
	const struct list_entries *entries = &plan->rules->file_entries;

	if (pin_create_blob(store->next, SUMMARY_PIN, &plan->lists, sizeof(plan->lists), error))
		return -1;
	if (kept_lists_have_files_of(kept, plan))
		return store_carry_pin(store, FILE_ENTRIES_PIN, FILE_ENTRIES_PIN, error);
	return pin_create_blob(store->next, FILE_ENTRIES_PIN, entries->items,
			       entries->count * sizeof(*entries->items), error);
}

int kept_entries_at(const struct store *store, const char *pin, struct rules *rules,
		    struct error *error)
{
	struct blob blob = { 0 };
	int result = pin_open_blob(store->current, pin, &blob, error);

	arena_adopt_mapping(&rules->arena, blob.mapping);
	rules->file_entries =
		(struct list_entries){ .items = (struct list_entry *)blob.data,
				       .count = blob.bytes / sizeof(struct list_entry) };
	return result;
}

int kept_file_entries(const struct store *store, struct rules *rules, struct error *error)
{
	struct list_summary summary = { 0 };

	if (read_summary(store, &summary, error))
		return -1;
	rules->file_entries_digest = summary.files_digest;
	return kept_entries_at(store, FILE_ENTRIES_PIN, rules, error);
}
