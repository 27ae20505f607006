#include "datapath/kept_lists.h"

#include "datapath/running.h"
#include "datapath/state.h"

#define SUMMARY_PIN "list_summary"

int kept_lists_open(struct kept_lists *kept, const struct store *store, struct error *error)
{
	CLEANUP(blob_close) struct blob summary = { 0 };
	struct state state = { .folder = store->current };

	// Earlier layouts kept no trees.
	if (!pin_exists(store->current, SUMMARY_PIN))
		return 0;
	if (pin_open_blob(store->current, SUMMARY_PIN, &summary, error) ||
	    state_map(state, "tree_nodes", false, &kept->nodes, error) ||
	    state_map(state, "tree_slots", false, &kept->slots, error))
		return -1;
	kept->tables = (struct list_tables){ *(const struct list_summary *)summary.data,
					     kept->nodes.data, kept->slots.data };
	return 0;
}

void kept_lists_close(struct kept_lists *kept)
{
	mapping_close(&kept->nodes);
	mapping_close(&kept->slots);
}

int kept_lists_write(const struct kept_lists *kept, const struct store *store,
		     const struct plan *plan, struct error *error)
{
	const struct list_entries *entries = &plan->rules->file_entries;

	if (pin_create_blob(store->next, SUMMARY_PIN, &plan->lists, sizeof(plan->lists), error))
		return -1;
	if (kept->tables.nodes && kept->tables.summary.files_digest == plan->lists.files_digest)
		return store_carry_pin(store, FILE_ENTRIES_PIN, FILE_ENTRIES_PIN, error);
	return pin_create_blob(store->next, FILE_ENTRIES_PIN, entries->items,
			       entries->count * sizeof(*entries->items), error);
}
