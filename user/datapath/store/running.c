#include "datapath/store/running.h"

#include <inttypes.h>
#include <string.h>

#include "base/printable.h"
#include "datapath/attach/devices.h"
#include "datapath/attach/hooks.h"
#include "datapath/load/kernel.h"
#include "datapath/maps/agent_link.h"
#include "datapath/maps/connections.h"
#include "datapath/store/manifest.h"

#define MANIFEST_PIN "manifest"

json_t *running_manifest(const struct store *store, struct error *error)
{
	if (!store_is_up(store) && store_was_interrupted(store)) {
		fail(error, "not running, but a command was interrupted and may have left rules in "
			    "force; run `weir up` or `weir down`");
		return NULL;
	}
	if (!store_is_up(store)) {
		fail(error, "not running (nothing is pinned in %s); start it with `weir up`",
		     store->root);
		return NULL;
	}

	json_auto_t *manifest = manifest_read(store->current, MANIFEST_PIN, error);

	if (!manifest)
		return NULL;

	uint64_t layout = json_count_at(manifest, "layout");

	if (layout >= OLDEST_LAYOUT && layout <= LAYOUT_VERSION)
		return json_incref(manifest);
	fail(error,
	     "the state in %s has layout %" PRIu64 " and this weir reads %d to %d; use the weir "
	     "that made it, or run `weir down` first",
	     store->root, layout, OLDEST_LAYOUT, LAYOUT_VERSION);
	return NULL;
}

bool running_is_of_this_layout(const json_t *manifest)
{
	return json_count_at(manifest, "layout") == LAYOUT_VERSION;
}

bool running_has_compiled_bans(const json_t *manifest)
{
	return json_object_get(manifest, "layout") && json_count_at(manifest, "layout") < 5;
}

int running_check_namespace(const struct store *store, const json_t *manifest, struct error *error)
{
	if (json_count_at(manifest, "namespace") == kernel_namespace_cookie())
		return 0;
	return fail(error,
		    "%s belongs to a weir in another network namespace; set WEIR_PIN_DIR to "
		    "a folder for this one",
		    store->root);
}

bool running_needs_agent_for(const json_t *manifest, const char *feature)
{
	const json_t *name;
	size_t i;

	json_array_foreach(json_object_get(manifest, "needs_agent"), i, name)
		if (strcmp(json_string_value(name), feature) == 0)
			return true;
	return false;
}

bool running_needs_hook(const struct store *store, enum hook_kind kind)
{
	return kind == HOOK_KIND_XDP ||
	       pin_exists(store->current, program_name(kind, LINK_KIND_ETHERNET)) ||
	       pin_exists(store->current, program_name(kind, LINK_KIND_RAW_IP));
}

// Calls are observed for the sake of a breaker or of shedding too, which then stand for it.
static json_t *features_as_written(const json_t *manifest)
{
	bool implies_observing = running_needs_agent_for(manifest, "breaker") ||
				 running_needs_agent_for(manifest, "system");
	json_t *features = json_array(), *name;
	size_t i;

	json_array_foreach(json_object_get(manifest, "needs_agent"), i, name)
		if (!implies_observing || strcmp(json_string_value(name), "observe") != 0)
			json_array_append(features, name);
	return features;
}

json_t *running_agent(const struct store *store, const json_t *manifest, struct error *error)
{
	json_auto_t *features = features_as_written(manifest);
	int running = agent_is_running((struct state){ .dir = store->current },
				       json_count_at(manifest, "layout"), error);

	if (running < 0)
		return NULL;
	return json_pack("{sb sO so}", "running", running, "needed_for", features, "inactive",
			 running ? json_array() : json_copy(features));
}

void running_sweep(const struct store *store, const json_t *manifest)
{
	struct error ignored;

	if (!json_flag_at(manifest, "counts_connections") ||
	    running_check_namespace(store, manifest, &ignored))
		return;

	AUTO_CLOSE int program = pin_open(store->current, SWEEP_PROGRAM, &ignored);

	conn_gc_sweep(program);
}

void running_document(const json_t *manifest, struct rules *rules)
{
	rules->document = document_unpack(&rules->arena, "the running rules",
					  json_object_get(manifest, "document"));
}

int running_rules(const json_t *manifest, struct rules *rules, struct error *error)
{
	running_document(manifest, rules);
	return rules_read(rules, error);
}

char *running_rules_text(const json_t *manifest)
{
	CLEANUP(rules_free) struct rules rules = { 0 };

	running_document(manifest, &rules);
	return document_format(rules.document);
}

json_t *running_counters(const struct store *store, const json_t *manifest, struct error *error)
{
	AUTO_CLOSE int map = pin_open(store->current, map_pin_name(MAP_COUNTERS), error);
	json_auto_t *counters = must_exist(json_copy(json_object_get(manifest, "counters")));

	return map < 0 || counters_add_to(map, counters, error) ? NULL : json_incref(counters);
}

// From another namespace, only the link can be asked.
static bool is_held(const struct store *store, const json_t *manifest, unsigned index)
{
	return running_check_namespace(store, manifest, &(struct error){ 0 })
		       ? hook_is_live(store, (struct hook){ HOOK_KIND_XDP, index })
		       : hooks_hold(store, index);
}

static bool is_attached(const struct store *store, const json_t *manifest, unsigned index)
{
	for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
		if (running_needs_hook(store, kind) &&
		    !hook_is_sound(store, (struct hook){ kind, index }))
			return false;
	return is_held(store, manifest, index);
}

const json_t *running_interface_named(const json_t *manifest, const char *name)
{
	const json_t *interface;
	size_t i;

	json_array_foreach(json_object_get(manifest, "interfaces"), i, interface)
		if (strcmp(json_text_at(interface, "name"), name) == 0)
			return interface;
	return NULL;
}

bool running_bridge_has_changed(const json_t *interface)
{
	struct interface now;
	struct error ignored;

	return json_object_get(interface, "bridge_facts") &&
	       !interface_at((unsigned)json_count_at(interface, "index"), &now, &ignored) &&
	       interface_bridge_facts(&now) != json_count_at(interface, "bridge_facts");
}

static void note_new_name(json_t *interface, unsigned index, const struct store *store)
{
	char name[IF_NAMESIZE];

	if (if_indextoname(index, name) && strcmp(name, json_text_at(interface, "name")) != 0 &&
	    hooks_hold(store, index))
		json_object_set_new(interface, "renamed_to",
				    json_string(text_make_printable(name)));
}

static void note_stack(json_t *interface, unsigned index, const json_t *interfaces)
{
	CLEANUP(free_pointed_to) struct ifindexes below = { 0 };
	const json_t *lower;
	size_t i;

	device_list_below(index, &below);
	vector_for_each(lower_index, &below)
		json_array_foreach(interfaces, i, lower)
			if (*lower_index && json_count_at(lower, "index") == *lower_index)
				json_object_set(interface, "stacked_on",
						json_object_get(lower, "name"));
}

// Nothing waits for the return of one that the rules do not name.
static bool is_expected(const struct store *store, const json_t *manifest, const json_t *interface)
{
	return !json_flag_at(interface, "displaced") ||
	       is_held(store, manifest, (unsigned)json_count_at(interface, "index"));
}

json_t *running_interfaces(const struct store *store, const json_t *manifest)
{
	json_t *interfaces = json_array(), *interface;
	size_t i;

	json_array_foreach(json_object_get(manifest, "interfaces"), i, interface)
		if (is_expected(store, manifest, interface))
			json_array_append_new(interfaces, json_deep_copy(interface));
	json_array_foreach(interfaces, i, interface) {
		unsigned index = (unsigned)json_count_at(interface, "index");
		struct hook egress = { HOOK_KIND_EGRESS, index };
		struct hook ingress = { HOOK_KIND_INGRESS, index };

		json_object_set_new(interface, "attached",
				    json_boolean(is_attached(store, manifest, index)));
		json_object_set_new(interface, "outranked",
				    json_boolean(hook_is_outranked(store, egress) ||
						 hook_is_outranked(store, ingress)));
		json_object_set_new(interface, "egress", json_boolean(hook_is_live(store, egress)));
		json_object_set_new(interface, "ingress",
				    json_boolean(hook_is_live(store, ingress)));
		json_object_set_new(interface, "bridge_changed",
				    json_boolean(running_bridge_has_changed(interface)));
		json_object_del(interface, "bridge_facts");
		note_new_name(interface, index, store);
		note_stack(interface, index, interfaces);
	}
	return interfaces;
}

json_t *running_unattached(const struct store *store, const json_t *manifest)
{
	json_t *names = json_array();
	const json_t *interface;
	size_t i;

	json_array_foreach(json_object_get(manifest, "interfaces"), i, interface) {
		if (!is_expected(store, manifest, interface))
			continue;

		// The name of a displaced one is not the rules', so it is no claim on another.
		unsigned index = json_flag_at(interface, "displaced")
					 ? 0
					 : if_nametoindex(json_text_at(interface, "name"));
		unsigned previous_index = (unsigned)json_count_at(interface, "index");

		if (!index && is_held(store, manifest, previous_index))
			index = previous_index;
		if (index && (index != previous_index || !is_attached(store, manifest, index) ||
			      running_bridge_has_changed(interface)))
			json_array_append(names, json_object_get(interface, "name"));
	}
	return names;
}

int running_write(const struct store *store, const json_t *manifest, struct error *error)
{
	return manifest_write(store->next, MANIFEST_PIN, manifest, error);
}
