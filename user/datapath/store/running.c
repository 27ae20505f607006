#include "datapath/store/running.h"

#include <string.h>

#include "base/printable.h"
#include "datapath/attach/devices.h"
#include "datapath/attach/hooks.h"
#include "datapath/load/kernel.h"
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

bool running_needs_hook(const struct store *store, const struct listed_interface *interface,
			enum hook_kind kind)
{
	if (kind == HOOK_KIND_XDP)
		return !listed_interface_is_in_tc_mode(interface);
	if (kind == HOOK_KIND_INGRESS ? interface->skips_ingress : interface->skips_egress)
		return false;
	return pin_exists(store->current, program_name(kind, LINK_KIND_ETHERNET)) ||
	       pin_exists(store->current, program_name(kind, LINK_KIND_RAW_IP));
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
		       ? hook_is_live(store, hook_first_on(store, index))
		       : hooks_hold(store, index);
}

static bool is_attached(const struct store *store, const struct manifest *manifest,
			const struct listed_interface *interface)
{
	unsigned index = interface->index;

	for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
		if (running_needs_hook(store, interface, kind) &&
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
	AUTO_FREE struct ifindexes below = { 0 };
	const char *name = NULL;

	device_list_below(index, &below);
	vector_for_each(lower_index, &below)
		vector_for_each(lower, &manifest->interfaces)
			if (*lower_index && lower->index == *lower_index &&
			    is_expected(store, manifest, lower))
				name = lower->name;
	return name;
}

static bool is_waiting(const struct store *store, const struct manifest *manifest,
		       const struct interface_status *status)
{
	const struct listed_interface *listed = &status->listed;
	// The name of a displaced one is not the rules', so it is no claim on another.
	unsigned index = listed->is_displaced ? 0 : if_nametoindex(listed->name);

	if (!index && is_held(store, manifest, listed->index))
		index = listed->index;
	return index &&
	       (index != listed->index || !status->is_attached || status->has_bridge_changed);
}

static struct interface_status status_of(const struct store *store, const struct manifest *manifest,
					 struct listed_interface listed, struct arena *arena)
{
	struct hook egress = { HOOK_KIND_EGRESS, listed.index };
	struct hook ingress = { HOOK_KIND_INGRESS, listed.index };
	char name[IF_NAMESIZE];

	listed.name = arena_copy_text(arena, listed.name);
	listed.mode = arena_copy_text(arena, listed.mode);
	listed.why = arena_copy_text(arena, listed.why);
	listed.refusal = arena_copy_text(arena, listed.refusal);

	struct interface_status status = {
		.listed = listed,
		.is_attached = is_attached(store, manifest, &listed),
		.is_outranked =
			hook_is_outranked(store, egress) || hook_is_outranked(store, ingress),
		.has_egress = hook_is_live(store, egress),
		.has_ingress = hook_is_live(store, ingress),
		.has_bridge_changed = running_bridge_has_changed(&listed),
		.renamed_to = arena_copy_text(arena, new_name_of(store, &listed, name)),
		.stacked_on = arena_copy_text(arena, stacked_on(store, manifest, listed.index)),
	};

	status.is_waiting = is_waiting(store, manifest, &status);
	return status;
}

struct interface_statuses running_interfaces(const struct store *store,
					     const struct manifest *manifest, struct arena *arena)
{
	struct interface_statuses interfaces = { 0 };

	vector_for_each(interface, &manifest->interfaces)
		if (is_expected(store, manifest, interface))
			*arena_append(arena, &interfaces) =
				status_of(store, manifest, *interface, arena);
	return interfaces;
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
