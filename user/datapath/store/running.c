#include "datapath/store/running.h"

#include <string.h>

#include "base/printable.h"
#include "datapath/attach/devices.h"
#include "datapath/attach/hooks.h"
#include "datapath/load/kernel.h"
#include "datapath/maps/agent_link.h"
#include "datapath/maps/connections.h"
#include "plan/compile.h"

int running_check_namespace(const struct store *store, const struct manifest *manifest,
			    struct error *error)
{
	if (manifest->namespace_cookie == kernel_namespace_cookie())
		return 0;
	return fail(error,
		    "%s belongs to a weir in another network namespace; set WEIR_PIN_DIR to "
		    "a folder for this one",
		    store->root);
}

bool running_needs_hook(const struct store *store, enum hook_kind kind)
{
	return kind == HOOK_KIND_XDP ||
	       pin_exists(store->current, program_name(kind, LINK_KIND_ETHERNET)) ||
	       pin_exists(store->current, program_name(kind, LINK_KIND_RAW_IP));
}

json_t *running_agent(const struct store *store, const struct manifest *manifest,
		      struct error *error)
{
	// Calls are observed for the sake of a breaker or of shedding too, which then stand for it.
	unsigned implied =
		manifest->needs_agent & (NEEDS_BREAKER | NEEDS_SYSTEM) ? NEEDS_OBSERVE : 0;
	json_auto_t *features = agent_needs_describe(manifest->needs_agent & ~implied);
	int running =
		agent_is_running((struct state){ .dir = store->current }, manifest->layout, error);

	if (running < 0)
		return NULL;
	return json_pack("{sb sO so}", "running", running, "needed_for", features, "inactive",
			 running ? json_array() : json_copy(features));
}

void running_sweep(const struct store *store, const struct manifest *manifest)
{
	struct error ignored;

	if (!manifest->counts_connections || running_check_namespace(store, manifest, &ignored))
		return;

	AUTO_CLOSE int program = pin_open(store->current, SWEEP_PROGRAM, &ignored);

	conn_gc_sweep(program);
}

void running_document(const struct manifest *manifest, struct rules *rules)
{
	rules->document = document_unpack(&rules->arena, "the running rules", manifest->document);
}

int running_rules(const struct manifest *manifest, struct rules *rules, struct error *error)
{
	running_document(manifest, rules);
	return rules_read(rules, error);
}

char *running_rules_text(const struct manifest *manifest)
{
	CLEANUP(rules_free) struct rules rules = { 0 };

	running_document(manifest, &rules);
	return document_format(rules.document);
}

struct packed *running_counters(const struct store *store, const struct manifest *manifest,
				struct error *error)
{
	AUTO_CLOSE int map = pin_open(store->current, map_pin_name(MAP_COUNTERS), error);
	AUTO_DROP struct packed *counters = packed_copy(manifest->counters);

	return map < 0 || counters_add_to(map, counters, error) ? NULL : shared_hold(counters);
}

// From another namespace, only the link can be asked.
static bool is_held(const struct store *store, const struct manifest *manifest, unsigned index)
{
	return running_check_namespace(store, manifest, &(struct error){ 0 })
		       ? hook_is_live(store, (struct hook){ HOOK_KIND_XDP, index })
		       : hooks_hold(store, index);
}

static bool is_attached(const struct store *store, const struct manifest *manifest, unsigned index)
{
	for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
		if (running_needs_hook(store, kind) &&
		    !hook_is_sound(store, (struct hook){ kind, index }))
			return false;
	return is_held(store, manifest, index);
}

bool running_bridge_has_changed(const struct listed_interface *interface)
{
	struct interface now;

	return interface->has_bridge_facts &&
	       !interface_at(interface->index, &now, &(struct error){ 0 }) &&
	       interface_bridge_facts(&now) != interface->bridge_facts;
}

// Nothing waits for the return of one that the rules do not name.
static bool is_expected(const struct store *store, const struct manifest *manifest,
			const struct listed_interface *interface)
{
	return !interface->is_displaced || is_held(store, manifest, interface->index);
}

// Returns null unless it has been renamed.
static const char *new_name_of(const struct store *store, const struct listed_interface *interface,
			       char name[IF_NAMESIZE])
{
	bool is_renamed = if_indextoname(interface->index, name) &&
			  strcmp(name, interface->name) != 0 && hooks_hold(store, interface->index);

	return is_renamed ? text_make_printable(name) : NULL;
}

// Returns the name of another of the manifest's that it is stacked on, or null.
static const char *stacked_on(const struct store *store, const struct manifest *manifest,
			      unsigned index)
{
	CLEANUP(free_pointed_to) struct ifindexes below = { 0 };
	const char *name = NULL;

	device_list_below(index, &below);
	vector_for_each(lower_index, &below)
		vector_for_each(lower, &manifest->interfaces)
			if (*lower_index && lower->index == *lower_index &&
			    is_expected(store, manifest, lower))
				name = lower->name;
	return name;
}

static json_t *describe(const struct store *store, const struct manifest *manifest,
			const struct listed_interface *interface)
{
	struct hook egress = { HOOK_KIND_EGRESS, interface->index };
	struct hook ingress = { HOOK_KIND_INGRESS, interface->index };
	json_t *described = listed_interface_describe(interface);
	char name[IF_NAMESIZE];

	json_object_update_new(
		described,
		json_pack("{sb sb sb sb sb ss* ss*}", "attached",
			  is_attached(store, manifest, interface->index), "outranked",
			  hook_is_outranked(store, egress) || hook_is_outranked(store, ingress),
			  "egress", hook_is_live(store, egress), "ingress",
			  hook_is_live(store, ingress), "bridge_changed",
			  running_bridge_has_changed(interface), "renamed_to",
			  new_name_of(store, interface, name), "stacked_on",
			  stacked_on(store, manifest, interface->index)));
	return described;
}

json_t *running_interfaces(const struct store *store, const struct manifest *manifest)
{
	json_t *interfaces = json_array();

	vector_for_each(interface, &manifest->interfaces)
		if (is_expected(store, manifest, interface))
			json_array_append_new(interfaces, describe(store, manifest, interface));
	return interfaces;
}

json_t *running_unattached(const struct store *store, const struct manifest *manifest)
{
	json_t *names = json_array();

	vector_for_each(interface, &manifest->interfaces) {
		if (!is_expected(store, manifest, interface))
			continue;

		// The name of a displaced one is not the rules', so it is no claim on another.
		unsigned index = interface->is_displaced ? 0 : if_nametoindex(interface->name);

		if (!index && is_held(store, manifest, interface->index))
			index = interface->index;
		if (index && (index != interface->index || !is_attached(store, manifest, index) ||
			      running_bridge_has_changed(interface)))
			json_array_append_new(names, json_string(interface->name));
	}
	return names;
}

int running_plan_open(struct running_plan *running, const struct store *store,
		      const struct manifest *manifest, struct rules *rules, struct error *error)
{
	struct plan_inputs inputs = { .identities = manifest->identities,
				      .overrides = overrides_of(manifest),
				      .lists = &running->lists.tables };

	if (kept_file_entries(store, rules, error) ||
	    kept_lists_open(&running->lists, store, error) || kernel_plan_inputs(&inputs, error))
		return -1;
	return plan_outline(rules, &inputs, &running->plan, error);
}

void running_plan_close(struct running_plan *running)
{
	plan_free(&running->plan);
	kept_lists_close(&running->lists);
}
