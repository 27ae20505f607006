#include "datapath/store/rollback.h"

#include <string.h>

#include "datapath/load/kept_lists.h"
#include "datapath/maps/ban_table.h"
#include "datapath/maps/switches.h"
#include "datapath/store/manifest.h"

#define ROLLBACK_PIN "former"

static const struct list_pins rollback_list_pins = { "former_file_entries", "former_list_files" };

bool rollback_is_kept(const struct store *store)
{
	return store_is_up(store) && pin_exists(store->current, ROLLBACK_PIN);
}

// A generation of layout 3 may have been handed a record whose "rules" are YAML, and hands it on as
// it is. With no document, it would be taken to say that weir was down.
static int pack_rules(json_t *rollback, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	const char *text = json_text_at(rollback, "rules");

	if (!text)
		return 0;
	if (rules_parse_text(&rules, "the former rules", text, error))
		return -1;
	json_object_set_new(rollback, "document", document_pack(rules.document));
	json_object_del(rollback, "rules");
	return 0;
}

json_t *rollback_read(const struct store *store, struct error *error)
{
	json_auto_t *rollback = manifest_read(store->current, ROLLBACK_PIN, error);

	return !rollback || pack_rules(rollback, error) ? NULL : json_incref(rollback);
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

int rollback_rules(const struct store *store, const json_t *rollback, const json_t *undone,
		   struct rules *rules, struct error *error)
{
	CLEANUP(rules_free) struct rules running = { 0 };
	struct error ignored;

	if (running_rules(rollback, rules, error) ||
	    kept_entries_at(store, &rollback_list_pins, rules, error))
		return -1;
	if (!running_rules(undone, &running, &ignored) &&
	    !kept_file_entries(store, &running, &ignored))
		keep_refreshed(&running, rules);
	return 0;
}

static int list_bans(const struct store *store, const json_t *manifest, struct automatic_bans *bans,
		     struct error *error)
{
	return automatic_bans_list((struct state){ .dir = store->current },
				   json_object_get(manifest, "identities"), monotonic_ns(), bans,
				   error);
}

static json_t *describe_ban(const struct automatic_ban *ban)
{
	char address[PREFIX_TEXT_BYTES];

	return json_pack("[ssI]", prefix_format(&ban->prefix, address), ban->limit_path,
			 (json_int_t)ban->ends_ns);
}

static json_t *describe_switches(const struct store *store, const json_t *manifest)
{
	json_auto_t *switches = manifest ? switches_read((struct state){ .dir = store->current },
							 manifest, &(struct error){ 0 })
					 : NULL;
	json_t *described = json_object(), *byte;
	const char *service;

	json_object_foreach(switches, service, byte)
		json_object_set_new(
			described, service,
			json_string(switch_position_names[switch_position_at(switches, service)]));
	return described;
}

int rollback_keep_current(const struct store *store, const json_t *manifest, struct error *error)
{
	AUTO_FREE struct automatic_bans bans = { 0 };
	const json_t *overrides = json_object_get(manifest, "overrides");
	json_auto_t *rollback =
		json_pack("{sO* sO* so sO* s[]}", "document", json_object_get(manifest, "document"),
			  "interfaces", json_object_get(manifest, "interfaces"), "switches",
			  describe_switches(store, manifest), "revision",
			  json_object_get(overrides_fleet(overrides), "revision"), "bans");

	if (manifest && (list_bans(store, manifest, &bans, error) ||
			 kept_lists_carry(store, &running_list_pins, &rollback_list_pins, error)))
		return -1;
	vector_for_each(ban, &bans)
		json_array_append_new(json_object_get(rollback, "bans"), describe_ban(ban));
	return manifest_write(store->next, ROLLBACK_PIN, rollback, error);
}

int rollback_carry(const struct store *store, const json_t *amended, struct error *error)
{
	if (amended ? manifest_write(store->next, ROLLBACK_PIN, amended, error)
		    : manifest_carry(store, ROLLBACK_PIN, error))
		return -1;
	return kept_lists_carry(store, &rollback_list_pins, &rollback_list_pins, error);
}

int rollback_discard(const struct store *store, struct error *error)
{
	if (manifest_remove(store->next, ROLLBACK_PIN, error) ||
	    pin_remove(store->next, rollback_list_pins.index, error))
		return -1;
	return pin_remove(store->next, rollback_list_pins.entries, error);
}

static bool limit_kept_its_bans(const char *path, const json_t *undone, const json_t *restored)
{
	AUTO_FREE char *name = format_text("bans/%s", path);
	const json_t *manifests[] = { undone, restored };
	uint64_t salts[ARRAY_LENGTH(manifests)];

	for (size_t i = 0; i < ARRAY_LENGTH(manifests); i++)
		salts[i] = json_count_at(
			json_object_get(json_object_get(json_object_get(manifests[i], "identities"),
							"bans"),
					name),
			"salt");
	return salts[0] == salts[1];
}

int rollback_restore_bans(const struct store *store, const json_t *rollback, const json_t *undone,
			  const json_t *restored, struct error *error)
{
	AUTO_FREE struct automatic_bans in_force = { 0 };
	CLEANUP(ban_table_close) struct ban_table table = { 0 };
	json_auto_t *older = json_object();
	json_t *described;
	size_t i;

	if (list_bans(store, restored, &in_force, error) ||
	    ban_table_follow(&table, (struct state){ .dir = store->current },
			     json_object_get(restored, "identities"), error) < 0)
		return -1;
	json_array_foreach(json_object_get(rollback, "bans"), i, described) {
		AUTO_FREE char *key = must_exist(json_dumps(described, JSON_COMPACT));
		struct automatic_ban ban = {
			.limit_path = json_string_value(json_array_get(described, 1)),
			.ends_ns = (uint64_t)json_integer_value(json_array_get(described, 2)),
		};

		json_object_set_new(older, key, json_true());
		if (!limit_kept_its_bans(ban.limit_path, undone, restored) &&
		    !prefix_parse(json_string_value(json_array_get(described, 0)), &ban.prefix,
				  error))
			ban_table_write(&table, &ban);
	}
	vector_for_each(ban, &in_force) {
		json_auto_t *present = describe_ban(ban);
		AUTO_FREE char *key = must_exist(json_dumps(present, JSON_COMPACT));

		ban->ends_ns = 0;
		if (!json_object_get(older, key))
			ban_table_write(&table, ban);
	}
	return 0;
}
