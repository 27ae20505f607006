#include "datapath/store/kept_lists.h"

#include "base/json_struct.h"
#include "datapath/maps/state.h"

#define SUMMARY_PIN "list_summary"

const struct list_pins running_list_pins = { "file_entries", "list_files" };

// A row of the index also has "first", the place of the file's entries among those of all.
static const struct json_member file_members[] = {
	JSON_MEMBER(struct list_file, path, "path"),
	JSON_MEMBER(struct list_file, listing, "listing"),
	JSON_OPTIONAL(struct list_file, content.problem, "problem"),
	JSON_MEMBER(struct list_file, content.is_incomplete, "incomplete"),
	JSON_MEMBER(struct list_file, content.entries.count, "count"),
	JSON_MEMBER(struct list_file, content.digest, "digest"),
	JSON_MEMBER(struct list_file, content.origin, "origin"),
	JSON_MEMBER(struct list_file, content.modified_s, "modified_s"),
	{ 0 },
};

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
	struct state state = { .dir = store->current };

	if (read_summary(store, &kept->tables.summary, error))
		return -1;
	if (!kept->tables.summary.digest)
		return 0;
	if (state_map(state, MAP_TREE_NODES, false, &kept->nodes, error) ||
	    state_map(state, MAP_TREE_SLOTS, false, &kept->slots, error))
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

static int read_index(const struct store *store, const char *pin, const struct list_entries *all,
		      struct arena *arena, struct list_files *files, struct error *error)
{
	json_auto_t *index = NULL;
	const json_t *row;
	size_t i;

	if (pin_read_json(store->current, pin, &index, error))
		return -1;
	json_array_foreach(index, i, row) {
		size_t first = json_count_at(row, "first");
		struct list_file file = { 0 };

		if (!json_to_struct(file_members, row, &file, arena) ||
		    file.listing > LISTING_ALLOW || first > all->count ||
		    file.content.entries.count > all->count - first)
			return fail(error, DAMAGED_STATE);
		file.content.entries.items = all->items + first;
		*list_files_add(files, file.listing, file.path) = file;
	}
	return index ? 0 : fail(error, DAMAGED_STATE);
}

// Layouts 3 and 4 did not say which file an entry is from, so each has all those of its listing.
static void guess_index(const struct list_files *named, const struct list_entries *all,
			struct list_files *files)
{
	struct list_content runs[LISTING_ALLOW + 1] = { 0 };

	vector_for_each(entry, all) {
		struct list_entries *run = &runs[entry->listing % ARRAY_LENGTH(runs)].entries;

		run->items = run->items ? run->items : entry;
		run->count++;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(runs); i++)
		runs[i].origin = runs[i].digest = HASH_ITEMS(0, runs[i].entries);
	vector_for_each(file, named)
		list_files_add(files, file->listing, file->path)->content = runs[file->listing];
}

static int write_index(const struct store *store, const struct rules *rules,
		       const struct list_files *running, struct error *error)
{
	json_auto_t *index = json_array();

	vector_for_each(file, &rules->list_files) {
		const struct list_content *content = &file->content;
		const struct list_file *before =
			list_files_find(running, file->listing, file->path);
		struct list_file pinned = *file;

		if (!content->origin)
			pinned.content.origin = before && before->content.digest == content->digest
							? before->content.origin
							: content->digest;

		json_t *row = json_from_struct(file_members, &pinned);

		json_add_count(row, "first",
			       content->entries.count ? (size_t)(content->entries.items -
								 rules->file_entries.items)
						      : 0);
		json_array_append_new(index, row);
	}
	return pin_write_json(store->next, running_list_pins.index, index, error);
}

// Gives rules that have named their lists the pinned entries, and `files` each file's part of them.
static int open_pins(const struct store *store, const struct list_pins *pins, struct rules *rules,
		     struct list_files *files, struct error *error)
{
	struct blob blob = { 0 };
	int result = pin_open_blob(store->current, pins->entries, &blob, error);

	arena_adopt_mapping(&rules->arena, blob.mapping);
	if (rules->file_entries.capacity)
		free(rules->file_entries.items);
	rules->file_entries =
		(struct list_entries){ .items = (struct list_entry *)blob.data,
				       .count = blob.bytes / sizeof(struct list_entry) };
	if (result)
		return -1;
	if (pin_exists(store->current, pins->index))
		return read_index(store, pins->index, &rules->file_entries, &rules->arena, files,
				  error);
	guess_index(&rules->list_files, &rules->file_entries, files);
	return 0;
}

int kept_lists_write(const struct kept_lists *kept, const struct store *store,
		     const struct plan *plan, struct error *error)
{
	const struct list_entries *entries = &plan->rules->file_entries;
	const char *pin = running_list_pins.entries;
	CLEANUP(rules_free) struct rules running = { 0 };

	// Only files that were just read need to know what they follow.
	if (plan->rules->list_files.count && !plan->rules->file_entries_digest)
		open_pins(store, &running_list_pins, &running, &running.list_files,
			  &(struct error){ 0 });
	if (pin_create_blob(store->next, SUMMARY_PIN, &plan->lists, sizeof(plan->lists), error) ||
	    write_index(store, plan->rules, &running.list_files, error))
		return -1;
	if (kept_lists_have_files_of(kept, plan))
		return store_carry_pin(store, pin, pin, error);
	return pin_create_blob(store->next, pin, entries->items,
			       entries->count * sizeof(*entries->items), error);
}

int kept_lists_carry(const struct store *store, const struct list_pins *from,
		     const struct list_pins *to, struct error *error)
{
	if (store_carry_pin(store, from->entries, to->entries, error))
		return -1;
	return store_carry_pin(store, from->index, to->index, error);
}

int kept_entries_at(const struct store *store, const struct list_pins *pins, struct rules *rules,
		    struct error *error)
{
	CLEANUP(list_files_free) struct list_files kept = { 0 };
	const struct list_files *lent = rules->lent_lists;

	if (rules_name_lists(rules, ".", error) || open_pins(store, pins, rules, &kept, error))
		return -1;
	vector_for_each(file, &rules->list_files) {
		const struct list_file *source =
			lent ? list_files_find(lent, file->listing, file->path) : NULL;

		source = source ? source : list_files_find(&kept, file->listing, file->path);
		if (!source)
			return fail(error, "the entries of %s are lost; run `weir up`", file->path);
		file->content = list_content_borrow(&source->content);
	}
	if (lent)
		rules_join_lists(rules);
	else
		rules_lift_shut_outs(rules);
	return 0;
}

int kept_file_entries(const struct store *store, struct rules *rules, struct error *error)
{
	struct list_summary summary = { 0 };

	if (read_summary(store, &summary, error))
		return -1;
	rules->file_entries_digest = summary.files_digest;
	return kept_entries_at(store, &running_list_pins, rules, error);
}
