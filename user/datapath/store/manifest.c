#include "datapath/store/manifest.h"

#include <string.h>

#include "base/packed.h"

static const struct table {
	const char *section; // null at the top level
	const char *key;
} tables[] = {
	{ NULL, "document" },
	{ NULL, "counters" },
	{ "identities", "registry" },
	{ 0 },
};

static char *pin_of(const char *manifest_pin, const struct table *table)
{
	return format_text("%s_%s", manifest_pin, table->key);
}

static json_t *holder_of(json_t *manifest, const struct table *table)
{
	return table->section ? json_object_get(manifest, table->section) : manifest;
}

json_t *manifest_read(const char *dir, const char *pin, struct error *error)
{
	CLEANUP(blob_close) struct blob text = { 0 };

	if (pin_open_blob(dir, pin, &text, error))
		return NULL;

	json_auto_t *manifest = json_loadb(text.data, text.bytes, 0, NULL);

	for (const struct table *table = tables; table->key; table++) {
		CLEANUP(blob_close) struct blob blob = { 0 };
		AUTO_FREE char *name = pin_of(pin, table);
		json_t *holder = holder_of(manifest, table);

		if (json_object_get(holder, table->key) != MANIFEST_PINNED_TABLE)
			continue;
		if (pin_open_blob(dir, name, &blob, error))
			return NULL;
		if (!packed_is_whole(blob.data, blob.bytes)) {
			fail(error, DAMAGED_STATE);
			return NULL;
		}
		json_object_set_new(holder, table->key,
				    must_exist(json_stringn_nocheck(blob.data, blob.bytes)));
	}
	// What is not JSON is of no layout that this weir knows.
	return manifest ? json_incref(manifest) : json_object();
}

int manifest_write(const char *dir, const char *pin, const json_t *manifest, struct error *error)
{
	json_auto_t *rest = must_exist(json_copy((json_t *)manifest));

	for (const struct table *table = tables; table->key; table++) {
		const json_t *packed = json_object_get(holder_of(rest, table), table->key);
		AUTO_FREE char *name = pin_of(pin, table);

		if (!json_is_string(packed))
			continue;
		if (pin_create_blob(dir, name, json_string_value(packed),
				    json_string_length(packed), error))
			return -1;
		if (table->section)
			json_object_set_new(rest, table->section,
					    must_exist(json_copy(holder_of(rest, table))));
		json_object_set_new(holder_of(rest, table), table->key, MANIFEST_PINNED_TABLE);
	}

	AUTO_FREE char *text = must_exist(json_dumps(rest, JSON_COMPACT));

	return pin_create_blob(dir, pin, text, strlen(text), error);
}

int manifest_carry(const struct store *store, const char *pin, struct error *error)
{
	for (const struct table *table = tables; table->key; table++) {
		AUTO_FREE char *name = pin_of(pin, table);

		if (store_carry_pin(store, name, name, error))
			return -1;
	}
	return store_carry_pin(store, pin, pin, error);
}

int manifest_remove(const char *dir, const char *pin, struct error *error)
{
	for (const struct table *table = tables; table->key; table++) {
		AUTO_FREE char *name = pin_of(pin, table);

		if (pin_remove(dir, name, error))
			return -1;
	}
	return pin_remove(dir, pin, error);
}
