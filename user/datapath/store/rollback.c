#include "datapath/store/rollback.h"

#include "base/clock.h"
#include "datapath/maps/switches.h"
#include "datapath/store/kept_lists.h"

#define TRIAL_PIN "trial"

static const struct list_pins rollback_list_pins = { "former_file_entries", "former_list_files" };

bool rollback_is_kept(const struct store *store)
{
	return store_is_up(store) && pin_exists(store->current, ROLLBACK_PIN);
}

void rollback_document(const struct rollback *rollback, struct rules *rules)
{
	rules->document = document_unpack(&rules->arena, "the running rules", rollback->document);
}

// A file's entries go back only if the change that is undone was what changed them.
static void keep_refreshed(const struct rules *running, struct rules *rules)
{
	vector_for_each(file, &rules->list_files) {
		const struct list_file *now =
			list_files_find(&running->list_files, file->listing, file->path);

		if (now && now->content.origin == file->content.origin)
			file->content = list_content_borrow(&now->content);
	}
	rules_join_lists(rules);
}

int rollback_rules(const struct store *store, const struct rollback *rollback,
		   const struct manifest *undone, struct rules *rules, struct error *error)
{
	CLEANUP(rules_free) struct rules running = { 0 };
	struct error ignored;

	rollback_document(rollback, rules);
	if (rules_read(rules, error) || kept_entries_at(store, &rollback_list_pins, rules, error))
		return -1;
	if (!running_rules(undone, &running, &ignored) &&
	    !kept_file_entries(store, &running, &ignored))
		keep_refreshed(&running, rules);
	return 0;
}

static int list_bans(const struct store *store, const struct manifest *manifest,
		     struct automatic_bans *bans, struct error *error)
{
	return automatic_bans_list((struct state){ .dir = store->current }, manifest->identities,
				   monotonic_ns(), bans, error);
}

static void list_switches(const struct store *store, const struct manifest *manifest,
			  struct ops *ops)
{
	struct switch_bytes bytes;

	switches_read((struct state){ .dir = store->current }, manifest, &bytes,
		      &(struct error){ 0 });
	vector_for_each(service, &manifest->identities->services)
		if (bytes.of[service->id])
			ops_add(ops,
				&(struct op){ OP_SWITCH,
					      .position = switch_position_of(bytes.of[service->id]),
					      .text = service->name });
}

int rollback_keep_current(const struct store *store, const struct manifest *manifest,
			  struct error *error)
{
	CLEANUP(rollback_free) struct rollback rollback = { 0 };

	if (manifest) {
		rollback.document = shared_hold(manifest->document);
		rollback.interfaces = manifest->interfaces;
		rollback.revision = manifest->overrides.revision;
		list_switches(store, manifest, &rollback.switches);
		if (list_bans(store, manifest, &rollback.bans, error) ||
		    kept_lists_carry(store, &running_list_pins, &rollback_list_pins, error))
			return -1;
	}
	return rollback_write(store, &rollback, error);
}

int rollback_carry(const struct store *store, const struct rollback *amended, struct error *error)
{
	if (amended ? rollback_write(store, amended, error)
		    : store_carry_pin(store, ROLLBACK_DOCUMENT_PIN, ROLLBACK_DOCUMENT_PIN, error) ||
			      store_carry_pin(store, ROLLBACK_PIN, ROLLBACK_PIN, error))
		return -1;
	return kept_lists_carry(store, &rollback_list_pins, &rollback_list_pins, error);
}

int rollback_discard(const struct store *store, struct error *error)
{
	const char *pins[] = { ROLLBACK_DOCUMENT_PIN, ROLLBACK_PIN, rollback_list_pins.index,
			       rollback_list_pins.entries };

	for (size_t i = 0; i < ARRAY_LENGTH(pins); i++)
		if (pin_remove(store->next, pins[i], error))
			return -1;
	return 0;
}

static bool limit_kept_its_bans(const char *path, const struct manifest *undone,
				const struct manifest *restored)
{
	const struct ban_identity *before = identity_of_ban(undone->identities, path);
	const struct ban_identity *after = identity_of_ban(restored->identities, path);

	return before && after && before->salt == after->salt;
}

static uint64_t key_of(const struct automatic_ban *ban)
{
	char address[PREFIX_TEXT_BYTES];
	uint64_t key = hash_bytes(0, &ban->ends_ns, sizeof(ban->ends_ns));

	return hash_text(hash_text(key, ban->limit_path), prefix_format(&ban->prefix, address));
}

int rollback_restore_bans(const struct store *store, const struct rollback *rollback,
			  const struct manifest *undone, const struct manifest *restored,
			  struct error *error)
{
	AUTO_FREE struct automatic_bans in_force = { 0 };
	CLEANUP(ban_table_close) struct ban_table table = { 0 };
	CLEANUP(hash_index_free) struct hash_index older = { 0 };

	if (list_bans(store, restored, &in_force, error) ||
	    ban_table_follow(&table, (struct state){ .dir = store->current }, restored->identities,
			     error) < 0)
		return -1;
	vector_for_each(ban, &rollback->bans) {
		hash_index_set(&older, key_of(ban), 0);
		if (!limit_kept_its_bans(ban->limit_path, undone, restored))
			ban_table_write(&table, ban);
	}
	vector_for_each(ban, &in_force) {
		if (hash_index_get(&older, key_of(ban), &(uint32_t){ 0 }))
			continue;
		ban->ends_ns = 0;
		ban_table_write(&table, ban);
	}
	return 0;
}

bool trial_is_under_way(const struct store *store)
{
	return store_is_up(store) && pin_exists(store->current, TRIAL_PIN);
}

uint64_t trial_ends_ns(void)
{
	AUTO_FREE char *dir = store_current_dir();
	struct error ignored;
	CLEANUP(blob_close) struct blob ends_ns = { 0 };

	return pin_open_blob(dir, TRIAL_PIN, &ends_ns, &ignored) ? 0
								 : *(const uint64_t *)ends_ns.data;
}

int64_t trial_seconds_left(const struct store *store)
{
	if (!trial_is_under_way(store))
		return -1;
	return (int64_t)whole_seconds_until(trial_ends_ns(), monotonic_ns());
}

int trial_begin(const struct store *store, uint64_t ends_ns, struct error *error)
{
	return pin_create_blob(store->next, TRIAL_PIN, &ends_ns, sizeof(ends_ns), error);
}

int trial_carry(const struct store *store, struct error *error)
{
	return store_carry_pin(store, TRIAL_PIN, TRIAL_PIN, error);
}

int trial_confirm(const struct store *store, struct error *error)
{
	return pin_remove(store->current, TRIAL_PIN, error);
}
