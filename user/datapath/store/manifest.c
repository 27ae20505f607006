// Later releases must go on reading what this writes. A packed table's place in the JSON has
// `true`.
#include "datapath/store/manifest.h"

#include <inttypes.h>
#include <string.h>

#include "base/json_struct.h"
#include "datapath/load/upgrade.h"

#define MANIFEST_PIN "manifest"
#define DOCUMENT_PIN MANIFEST_PIN "_document"
#define COUNTERS_PIN MANIFEST_PIN "_counters"
#define REGISTRY_PIN MANIFEST_PIN "_registry"

static const struct json_member manifest_members[] = {
	JSON_MEMBER(struct manifest, layout, "layout"),
	JSON_OPTIONAL(struct manifest, counting_since_ns, "counting_since_ns"),
	JSON_MEMBER(struct manifest, memory_bytes, "memory_bytes"),
	JSON_OPTIONAL(struct manifest, lost_state, "lost_state"),
	JSON_MEMBER(struct manifest, namespace_cookie, "namespace"),
	JSON_OPTIONAL(struct manifest, unscheduled_digest, "unscheduled_digest"),
	JSON_MEMBER(struct manifest, shape, "shape"),
	JSON_MEMBER(struct manifest, list_entries, "list_entries"),
	JSON_MEMBER(struct manifest, contest_paths, "contests"),
	JSON_MEMBER(struct manifest, flow_salt, "flow_salt"),
	JSON_MEMBER(struct manifest, counts_connections, "counts_connections"),
	JSON_OPTIONAL(struct manifest, overruled, "overruled"),
	{ 0 },
};

static const struct json_member interface_members[] = {
	JSON_MEMBER(struct listed_interface, name, "name"),
	JSON_MEMBER(struct listed_interface, index, "index"),
	JSON_OPTIONAL(struct listed_interface, mode, "mode"),
	JSON_OPTIONAL(struct listed_interface, why, "why"),
	JSON_OPTIONAL(struct listed_interface, refusal, "refusal"),
	JSON_OPTIONAL(struct listed_interface, cannot_divert, "cannot_divert"),
	JSON_OPTIONAL(struct listed_interface, is_displaced, "displaced"),
	{ 0 },
};

static const struct json_member ban_members[] = {
	JSON_MEMBER(struct ban_identity, id, "id"),
	JSON_MEMBER(struct ban_identity, salt, "salt"),
	JSON_OPTIONAL(struct ban_identity, everywhere_salt, "everywhere_salt"),
	JSON_MEMBER(struct ban_identity, limit_path, "limit"),
	JSON_MEMBER(struct ban_identity, duration_ns, "duration_ns"),
	JSON_MEMBER(struct ban_identity, dry_run, "dry_run"),
	JSON_MEMBER(struct ban_identity, prefix_length[FAMILY_V4], "v4"),
	JSON_MEMBER(struct ban_identity, prefix_length[FAMILY_V6], "v6"),
	{ 0 },
};

static const struct json_member breaker_members[] = {
	JSON_MEMBER(struct named_identity, id, "id"),
	JSON_MEMBER(struct named_identity, salt, "salt"),
	{ 0 },
};

static const struct json_member lease_members[] = {
	JSON_MEMBER(struct lease_terms, id, "id"),
	JSON_MEMBER(struct lease_terms, per_second, "per_second"),
	JSON_MEMBER(struct lease_terms, unit, "unit"),
	JSON_MEMBER(struct lease_terms, units_per_ns, "units_per_ns"),
	JSON_MEMBER(struct lease_terms, depth, "depth"),
	JSON_MEMBER(struct lease_terms, queues, "queues"),
	JSON_MEMBER(struct lease_terms, warm_up_period, "warm_up_period"),
	JSON_MEMBER(struct lease_terms, warm_up_step, "warm_up_step"),
	{ 0 },
};

static const struct json_member fleet_members[] = {
	JSON_MEMBER(struct overrides, fleet_name, "name"),
	JSON_MEMBER(struct overrides, fleet_identity, "identity"),
	JSON_OPTIONAL(struct overrides, redis_addresses, "redis_addresses"),
	{ 0 },
};

static const struct json_member revision_members[] = {
	JSON_MEMBER(struct revision_note, number, "number"),
	JSON_MEMBER(struct revision_note, stamp_ms, "stamp_ms"),
	JSON_MEMBER(struct revision_note, local_part, "local"),
	JSON_OPTIONAL(struct revision_note, digest, "digest"),
	{ 0 },
};

// In the order of the bits of enum agent_need.
const char *const agent_need_names[] = { "queue", "busy", "breaker", "system", "observe", "fleet" };

static int read_table(const struct store *store, const char *pin, struct packed **table,
		      struct error *error)
{
	CLEANUP(blob_close) struct blob blob = { 0 };

	if (pin_open_blob(store->current, pin, &blob, error))
		return -1;
	*table = packed_from_bytes(blob.data, blob.bytes);
	return *table ? 0 : fail(error, DAMAGED_STATE);
}

static int write_table(const struct store *store, const char *pin, const struct packed *table,
		       struct error *error)
{
	return pin_create_blob(store->next, pin, table->data, table->bytes, error);
}

const struct listed_interface *listed_interface_named(const struct listed_interfaces *interfaces,
						      const char *name)
{
	vector_for_each(interface, interfaces)
		if (strcmp(interface->name, name) == 0)
			return interface;
	return NULL;
}

bool listed_interface_is_in_tc_mode(const struct listed_interface *interface)
{
	return interface->mode && strcmp(interface->mode, TC_MODE_NAME) == 0;
}

json_t *listed_interface_describe(const struct listed_interface *interface)
{
	json_t *object = json_from_struct(interface_members, interface);

	if (interface->index)
		json_object_set_new(object, "cannot_divert",
				    json_boolean(interface->cannot_divert));
	return object;
}

static json_t *listed_interfaces_to_json(const struct listed_interfaces *interfaces)
{
	json_t *array = json_array();

	vector_for_each(interface, interfaces) {
		json_t *object = listed_interface_describe(interface);

		if (interface->skips_ingress)
			json_object_set_new(object, "skips_ingress", json_true());
		if (interface->skips_egress)
			json_object_set_new(object, "skips_egress", json_true());
		if (interface->has_bridge_facts)
			json_add_count(object, "bridge_facts", interface->bridge_facts);
		json_array_append_new(array, object);
	}
	return array;
}

static bool interfaces_from_json(const json_t *array, struct listed_interfaces *interfaces,
				 struct arena *arena)
{
	const json_t *object;
	size_t i;

	json_array_foreach(array, i, object) {
		struct listed_interface *interface = arena_append(arena, interfaces);

		interface->skips_ingress = json_is_true(json_object_get(object, "skips_ingress"));
		interface->skips_egress = json_is_true(json_object_get(object, "skips_egress"));
		interface->has_bridge_facts = json_object_get(object, "bridge_facts");
		interface->bridge_facts = json_count_at(object, "bridge_facts");
		if (!json_to_struct(interface_members, object, interface, arena))
			return false;
	}
	return true;
}

// The registry has the breakers too, so only earlier releases read "gates".
static json_t *identities_to_json(const struct identities *identities)
{
	json_t *object = json_pack("{s{} s{} sb}", "bans", "gates", "registry", true);

	vector_for_each(ban, &identities->bans) {
		AUTO_FREE char *name = format_text("bans/%s", ban->limit_path);

		json_object_set_new(json_object_at(object, "bans"), name,
				    json_from_struct(ban_members, ban));
	}
	vector_for_each(breaker, &identities->breakers)
		json_object_set_new(json_object_at(object, "gates"), breaker->name,
				    json_from_struct(breaker_members, breaker));
	vector_for_each(lease, &identities->leases)
		json_object_set_new(json_object_at(object, "leases"), lease->path,
				    json_from_struct(lease_members, lease));
	return object;
}

static bool identities_from_json(const json_t *object, struct identities *identities)
{
	struct arena *arena = &identities->arena;
	const char *name;
	json_t *value;

	json_object_foreach(json_object_get(object, "bans"), name, value) {
		struct ban_identity *ban = arena_append(arena, &identities->bans);

		if (!json_to_struct(ban_members, value, ban, arena))
			return false;
	}
	json_object_foreach(json_object_get(object, "leases"), name, value) {
		struct lease_terms *lease = arena_append(arena, &identities->leases);

		lease->path = arena_copy_text(arena, name);
		if (!json_to_struct(lease_members, value, lease, arena))
			return false;
	}
	return json_is_object(object);
}

static void add_revision(json_t *parent, const struct revision_note *note)
{
	if (note->local_part)
		json_object_set_new(parent, "revision", json_from_struct(revision_members, note));
}

static bool revision_from_json(const json_t *parent, struct revision_note *note,
			       struct arena *arena)
{
	const json_t *object = json_object_get(parent, "revision");

	return !object || json_to_struct(revision_members, object, note, arena);
}

static json_t *overrides_to_json(const struct overrides *overrides)
{
	if (!overrides->fleet_name)
		return json_object();

	json_t *fleet = json_from_struct(fleet_members, overrides);

	add_revision(fleet, &overrides->revision);
	return json_pack("{so}", "fleet", fleet);
}

static bool overrides_from_json(const json_t *object, struct overrides *overrides,
				struct arena *arena)
{
	const json_t *fleet = json_object_get(object, "fleet");

	return !fleet || (json_to_struct(fleet_members, fleet, overrides, arena) &&
			  revision_from_json(fleet, &overrides->revision, arena));
}

json_t *agent_needs_describe(unsigned needs)
{
	json_t *names = json_array();

	for (size_t i = 0; i < ARRAY_LENGTH(agent_need_names); i++)
		if (needs & 1U << i)
			json_array_append_new(names, json_string(agent_need_names[i]));
	return names;
}

static bool manifest_from_json(const json_t *object, struct manifest *manifest)
{
	const json_t *overrides = json_object_get(object, "overrides");
	struct arena *arena = &manifest->arena;
	struct texts needs = { 0 };
	const char *path;
	json_t *number;

	if (!json_to_struct(manifest_members, object, manifest, arena) ||
	    !json_to_texts(json_object_get(object, "needs_agent"), &needs, arena))
		return false;
	vector_for_each(need, &needs)
		for (size_t i = 0; i < ARRAY_LENGTH(agent_need_names); i++)
			manifest->needs_agent |=
				strcmp(*need, agent_need_names[i]) == 0 ? 1U << i : 0;
	json_object_foreach(json_object_get(object, "busy_bodies"), path, number)
		texts_add(arena, &manifest->busy_bodies, path);
	if (manifest_has_compiled_bans(manifest))
		upgrade_list_ops(overrides, &manifest->compiled_ops);
	return interfaces_from_json(json_object_get(object, "interfaces"), &manifest->interfaces,
				    arena) &&
	       identities_from_json(json_object_get(object, "identities"), manifest->identities) &&
	       overrides_from_json(overrides, &manifest->overrides, arena);
}

static void manifest_destroy(void *object)
{
	struct manifest *manifest = object;

	shared_drop(manifest->counters);
	shared_drop(manifest->document);
	shared_drop(manifest->identities);
	shared_drop(manifest->lender);
	ops_free(&manifest->compiled_ops);
	arena_free(&manifest->arena);
}

struct manifest *manifest_new(void)
{
	return shared_new(sizeof(struct manifest), manifest_destroy);
}

void manifest_keep_programs(struct manifest *manifest, const struct manifest *previous)
{
	manifest->lender = shared_hold(previous);
	manifest->layout = previous->layout;
	manifest->counters = shared_hold(previous->counters);
	manifest->counting_since_ns = previous->counting_since_ns;
	manifest->interfaces = previous->interfaces;
	manifest->memory_bytes = previous->memory_bytes;
	manifest->lost_state = previous->lost_state;
}

static int read_pins(const struct store *store, struct manifest *manifest, struct error *error)
{
	json_auto_t *object = NULL;
	struct packed *registry = NULL;

	if (!store_is_up(store) && store_was_interrupted(store))
		return fail(error, "not running, but a command was interrupted and may have left "
				   "rules in force; run `weir up` or `weir down`");
	if (!store_is_up(store))
		return fail(error, "not running (nothing is pinned in %s); start it with `weir up`",
			    store->root);
	if (pin_read_json(store->current, MANIFEST_PIN, &object, error))
		return -1;

	// What is not JSON is of no layout that this weir knows.
	uint64_t layout = json_count_at(object, "layout");

	if (layout < OLDEST_LAYOUT || layout > LAYOUT_VERSION)
		return fail(error,
			    "the state in %s has layout %" PRIu64 " and this weir reads %d to %d; "
			    "use the weir that made it, or run `weir down` first",
			    store->root, layout, OLDEST_LAYOUT, LAYOUT_VERSION);
	manifest->identities = identities_new();
	if (!manifest_from_json(object, manifest))
		return fail(error, DAMAGED_STATE);
	if (read_table(store, DOCUMENT_PIN, &manifest->document, error) ||
	    read_table(store, COUNTERS_PIN, &manifest->counters, error) ||
	    read_table(store, REGISTRY_PIN, &registry, error))
		return -1;
	identities_complete(manifest->identities, registry);
	return 0;
}

struct manifest *manifest_read(const struct store *store, struct error *error)
{
	AUTO_DROP struct manifest *manifest = manifest_new();

	return read_pins(store, manifest, error) ? NULL : shared_hold(manifest);
}

int manifest_write(const struct store *store, const struct manifest *manifest, struct error *error)
{
	json_auto_t *object = json_from_struct(manifest_members, manifest);
	json_t *bodies = json_object_at(object, "busy_bodies");

	vector_for_each(path, &manifest->busy_bodies)
		json_add_count(bodies, *path, json_object_size(bodies) + 1);
	json_object_set_new(object, "document", json_true());
	json_object_set_new(object, "counters", json_true());
	json_object_set_new(object, "identities", identities_to_json(manifest->identities));
	json_object_set_new(object, "interfaces", listed_interfaces_to_json(&manifest->interfaces));
	json_object_set_new(object, "overrides", overrides_to_json(&manifest->overrides));
	json_object_set_new(object, "needs_agent", agent_needs_describe(manifest->needs_agent));
	if (write_table(store, DOCUMENT_PIN, manifest->document, error) ||
	    (!manifest->lender && write_table(store, COUNTERS_PIN, manifest->counters, error)) ||
	    write_table(store, REGISTRY_PIN, manifest->identities->registry, error))
		return -1;
	return pin_write_json(store->next, MANIFEST_PIN, object, error);
}

const struct overrides *overrides_of(const struct manifest *manifest)
{
	static const struct overrides none;

	return manifest ? &manifest->overrides : &none;
}

static bool rollback_from_json(const json_t *object, struct rollback *rollback)
{
	// They have the form that they had among the overrides of layout 4.
	json_auto_t *switches = json_pack("{sO*}", "switches", json_object_get(object, "switches"));
	json_t *row;
	size_t i;

	upgrade_list_ops(switches, &rollback->switches);
	json_array_foreach(json_object_get(object, "bans"), i, row) {
		struct automatic_ban ban = { 0 };
		const char *address, *limit_path;
		json_int_t ends_ns;

		// Restoring the rules matters more than any one ban.
		if (json_unpack(row, "[ssI]", &address, &limit_path, &ends_ns) ||
		    prefix_parse(address, &ban.prefix, &(struct error){ 0 }))
			continue;
		ban.limit_path = arena_copy_text(&rollback->arena, limit_path);
		ban.ends_ns = (uint64_t)ends_ns;
		*vector_append(&rollback->bans) = ban;
	}
	return json_is_object(object) &&
	       interfaces_from_json(json_object_get(object, "interfaces"), &rollback->interfaces,
				    &rollback->arena) &&
	       revision_from_json(object, &rollback->revision, &rollback->arena);
}

int rollback_read(const struct store *store, struct rollback *rollback, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	json_auto_t *object = NULL;

	if (pin_read_json(store->current, ROLLBACK_PIN, &object, error))
		return -1;
	if (!rollback_from_json(object, rollback))
		return fail(error, DAMAGED_STATE);
	if (json_flag_at(object, "document"))
		return read_table(store, ROLLBACK_DOCUMENT_PIN, &rollback->document, error);

	// A generation of layout 3 may have been handed a record whose rules are YAML, and hands it
	// on as it is.
	const char *yaml = json_text_at(object, "rules");

	if (yaml && rules_parse_text(&rules, "the former rules", yaml, error))
		return -1;
	rollback->document = yaml ? document_pack(rules.document) : NULL;
	return 0;
}

int rollback_write(const struct store *store, const struct rollback *rollback, struct error *error)
{
	json_auto_t *object = must_exist(json_pack("{s{} s[]}", "switches", "bans"));
	char address[PREFIX_TEXT_BYTES];

	vector_for_each(op, &rollback->switches)
		json_object_set_new(json_object_get(object, "switches"), op->text,
				    json_string(switch_position_names[op->position]));
	vector_for_each(ban, &rollback->bans)
		json_array_append_new(json_object_get(object, "bans"),
				      json_pack("[ssI]", prefix_format(&ban->prefix, address),
						ban->limit_path, (json_int_t)ban->ends_ns));
	add_revision(object, &rollback->revision);
	if (rollback->document) {
		json_object_set_new(object, "document", json_true());
		json_object_set_new(object, "interfaces",
				    listed_interfaces_to_json(&rollback->interfaces));
		if (write_table(store, ROLLBACK_DOCUMENT_PIN, rollback->document, error))
			return -1;
	}
	return pin_write_json(store->next, ROLLBACK_PIN, object, error);
}

void rollback_free(struct rollback *rollback)
{
	shared_drop(rollback->document);
	ops_free(&rollback->switches);
	free(rollback->bans.items);
	arena_free(&rollback->arena);
}
