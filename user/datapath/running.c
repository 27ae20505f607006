#include "datapath/running.h"

#include <inttypes.h>
#include <string.h>

#include "datapath/hooks.h"

#define MANIFEST_PIN "manifest"
#define FILE_ENTRIES_PIN "file_entries"

static void *read_pinned_blob(const struct store *store, const char *name, size_t *bytes,
			      struct error *error)
{
	AUTO_CLOSE int map = pin_open(store->current, name, error);

	return map < 0 ? NULL : blob_read(map, bytes, error);
}

static int write_pinned_blob(const struct store *store, const char *name, const void *data,
			     size_t bytes, struct error *error)
{
	AUTO_CLOSE int map = blob_create(name, data, bytes, error);

	return map < 0 ? -1 : pin_create(store->next, name, map, error);
}

json_t *running_manifest(const struct store *store, struct error *error)
{
	size_t bytes;

	if (!store_is_up(store)) {
		fail(error, "not running (nothing is pinned in %s); start it with `weir up`",
		     store->root);
		return NULL;
	}

	AUTO_FREE char *text = read_pinned_blob(store, MANIFEST_PIN, &bytes, error);

	if (!text)
		return NULL;

	json_auto_t *manifest = json_loadb(text, bytes, 0, NULL);

	if (json_count_at(manifest, "layout") == LAYOUT_VERSION)
		return json_incref(manifest);
	fail(error,
	     "the state in %s has layout %" PRIu64
	     " and this weir reads %d; use the weir that made "
	     "it, or run `weir down` first",
	     store->root, json_count_at(manifest, "layout"), LAYOUT_VERSION);
	return NULL;
}

int running_parse_rules(const json_t *manifest, struct rules *rules, struct error *error)
{
	return rules_parse_text(rules, "the running rules", json_text_at(manifest, "rules"), error);
}

int running_file_entries(const struct store *store, struct rules *rules, struct error *error)
{
	size_t bytes = 0;
	struct list_entry *entries = read_pinned_blob(store, FILE_ENTRIES_PIN, &bytes, error);
	size_t count = bytes / sizeof(*entries);

	rules->file_entries = (struct list_entries){ entries, count, count };
	return entries ? 0 : -1;
}

json_t *running_counters(const struct store *store, const json_t *manifest, struct error *error)
{
	AUTO_CLOSE int map = pin_open(store->current, "counters", error);
	json_auto_t *counters = json_deep_copy(json_object_get(manifest, "counters"));

	return map < 0 || counters_add_to(map, counters, error) ? NULL : json_incref(counters);
}

json_t *running_interfaces(const struct store *store, const json_t *manifest)
{
	json_t *interfaces = json_deep_copy(json_object_get(manifest, "interfaces")), *interface;
	size_t i;

	json_array_foreach(interfaces, i, interface) {
		struct hook xdp = { HOOK_KIND_XDP, (unsigned)json_count_at(interface, "index") };
		struct hook egress = { HOOK_KIND_EGRESS, xdp.interface_index };

		json_object_set_new(interface, "attached", json_boolean(hook_is_live(store, xdp)));
		json_object_set_new(interface, "egress", json_boolean(hook_is_live(store, egress)));
	}
	return interfaces;
}

int running_write(const struct store *store, const json_t *manifest, const struct rules *rules,
		  struct error *error)
{
	AUTO_FREE char *text = must_exist(json_dumps(manifest, JSON_COMPACT));

	if (write_pinned_blob(store, MANIFEST_PIN, text, strlen(text), error))
		return -1;
	return write_pinned_blob(store, FILE_ENTRIES_PIN, rules->file_entries.items,
				 rules->file_entries.count * sizeof(struct list_entry), error);
}
