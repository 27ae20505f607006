#include <inttypes.h>
#include <string.h>

#include "cli/list_refresh.h"
#include "cli/lockout.h"
#include "cli/reload.h"
#include "cli/rule_source.h"
#include "datapath/load/kernel.h"
#include "datapath/store/rollback.h"
#include "datapath/store/running.h"
#include "fleet/adopt.h"
#include "fleet/revision_cache.h"
#include "report/events/journal.h"
#include "report/lists.h"
#include "report/notices.h"
#include "report/warnings.h"

static const struct option_spec up_options[] = {
	{ "mode", 0, "MODE", "native or generic XDP, or tc (by default the best there is)", false },
	{ "confirm-within", 0, "DURATION", "roll back unless `weir confirm` follows in time",
	  false },
	{ "allow-missing", 0, NULL, "leave absent interfaces and blocked tc hooks to the agent",
	  false },
	{ "unattended", 0, NULL, "for systemd and cron: guard all logins, and keep good lists",
	  false },
	{ 0 },
};

// With `refresh`, the list files are read into that instead.
static int read_rules(const struct arguments *arguments, struct rules *rules,
		      struct list_refresh *refresh, struct error *error)
{
	struct node *interfaces = node_new(&rules->arena, NODE_LIST, "the command line");
	const char *path = NULL;

	vector_for_each(name, &arguments->operands) {
		if (strstr(*name, ".yaml") || strstr(*name, ".yml"))
			return fail_invalid(error,
					    "'%s' is not an interface; name a rules file with -c: "
					    "weir up -c %s",
					    *name, *name);
		if (strchr(*name, '/'))
			return fail_invalid(error,
					    "'%s' is not an interface; name a rules file with -c, "
					    "and quote a rate",
					    *name);
		node_append(&rules->arena, interfaces,
			    node_new_scalar(&rules->arena, *name, interfaces->place.source));
	}
	if (rule_source_parse(arguments, &path, rules, error))
		return -1;
	if (interfaces->count && rules->document->kind == NODE_MAP)
		node_set(&rules->arena, rules->document, "interfaces", interfaces);
	if (refresh ? rules_read(rules, error) || rules_name_files(rules, path, error)
		    : rule_source_read(path, rules, error))
		return -1;
	if (refresh)
		list_refresh_read(refresh, rules);
	if (!rules->interfaces.count)
		return fail_invalid(error, "no interface is named; write `weir up eth0 ...`, or "
					   "'interfaces: [eth0]' in the rules");
	return 0;
}

static int read_options(const struct arguments *arguments, struct install_options *options,
			struct error *error)
{
	const char *patience = option_value(arguments, "confirm-within");
	bool is_unattended = option_value(arguments, "unattended");

	*options = (struct install_options){
		.guard = is_unattended ? check_lockout_of_anyone : check_lockout,
		.keeps_trial = is_unattended,
		.is_undoable = true,
		.force = option_value(arguments, "force"),
		.allows_missing = option_value(arguments, "allow-missing")
	};
	if (patience && duration_parse(patience, &options->trial_ns, error))
		return fail_invalid(error, "--confirm-within: %s", error->text);
	return attach_mode_parse(option_value(arguments, "mode"), &options->mode, error);
}

static char *cause_of(const json_t *changes, bool is_trial)
{
	const char *first = json_string_value(json_array_get(changes, 0));
	AUTO_FREE char *more = json_array_size(changes) > 1
				       ? format_text(", and %zu more", json_array_size(changes) - 1)
				       : NULL;

	return format_text("by `weir up`%s%s%s%s", is_trial ? ", until they are confirmed" : "",
			   first ? ": " : "", first ? first : "", more ? more : "");
}

static void print_membership(const json_t *report, const struct rules *rules)
{
	const json_t *ignored_keys = json_object_get(report, "ignored_keys"), *key;
	size_t i;

	if (json_object_get(report, "left_fleet"))
		printf("It has left fleet %s. The bans and switches that it had there remain.\n",
		       json_text_at(report, "left_fleet"));
	if (json_count_at(report, "revision"))
		printf("It runs revision %" PRIu64
		       " of fleet %s, which `weir fleet push` replaces.\n",
		       json_count_at(report, "revision"), rules->fleet.name);
	else if (json_object_get(report, "revision"))
		puts("It runs its last revision from another Redis, which this one gets only if it "
		     "has none.");
	else if (rules->fleet.node)
		printf("It runs this file's own rules (services: %zu) until fleet %s gives it a "
		       "revision.\n",
		       rules->services.count, rules->fleet.name);
	json_array_foreach(ignored_keys, i, key)
		printf("%s%s%s",
		       i ? ", " : "Under a revision, these keys of the file are ignored: ",
		       json_string_value(key), i + 1 < json_array_size(ignored_keys) ? "" : ".\n");
}

static void print_report(const json_t *report, const struct rules *rules,
			 const struct interface_statuses *interfaces, bool was_on_trial,
			 int64_t confirm_within_s)
{
	printf("weir %s%s.\n", json_flag_at(report, "reloaded") ? "replaced its rules" : "is up",
	       rules->dry_run ? ", as a dry run that refuses nothing" : "");
	interfaces_print(interfaces, stdout);
	if (rules->list_files.count)
		printf("Entries read from list files: %zu.\n", rules->file_entries.count);
	print_membership(report, rules);
	if (json_array_size(json_object_get(report, "changes"))) {
		puts("Changes, which `weir rollback` undoes:");
		differences_print(json_object_get(report, "changes"), stdout);
	}
	trial_print(confirm_within_s, stdout);
	if (was_on_trial && confirm_within_s < 0)
		puts("That ends the wait for `weir confirm`: these rules stay.");
}

static json_t *keys_not_local(const struct node *document)
{
	json_t *keys = json_array();

	for (size_t i = 0; i < document->count; i += 2)
		if (!key_is_local(document->children[i]->text))
			json_array_append_new(keys, json_string(document->children[i]->text));
	return keys;
}

struct start {
	const struct arguments *arguments;
	struct store store;
	struct rules own;	      // the file's
	struct list_refresh *refresh; // null unless it is unattended
};

// `rules` are the file's own or a revision's.
static int bring_up(struct start *start, const struct rules *rules,
		    const struct install_options *options, struct error *error)
{
	const struct arguments *arguments = start->arguments;
	struct store *store = &start->store;
	struct revision_id revision =
		options->overrides ? revision_noted(options->overrides) : (struct revision_id){ 0 };
	const struct overrides *previous = overrides_of(options->running);
	bool reloaded = store_is_up(store);
	bool was_on_trial = trial_is_under_way(store);
	json_auto_t *changes = reload_changes_from(store, options->running, rules);
	AUTO_FREE char *cause = cause_of(changes, options->trial_ns);
	AUTO_DROP struct manifest *manifest = reload_install(store, rules, options, cause, error);

	if (!manifest)
		return -1;

	CLEANUP(arena_free) struct arena arena = { 0 };
	struct interface_statuses interfaces = running_interfaces(store, manifest, &arena);
	int64_t confirm_within_s = trial_seconds_left(store);
	json_auto_t *report =
		json_pack("{sb sb sI so so*}", "reloaded", reloaded, "dry_run", rules->dry_run,
			  "list_entries", (json_int_t)manifest->list_entries, "interfaces",
			  interfaces_to_json(&interfaces), "confirm_within_s",
			  json_if_known(confirm_within_s));

	json_object_set(report, "changes", changes);
	json_object_set_new(report, "lists", lists_to_json(&rules->list_files));
	lists_print_problems(&rules->list_files, stderr);
	warnings_report(rules, report);
	if (start->refresh)
		list_refresh_announce(start->refresh, rules);
	if (revision.stamp_ms) {
		json_add_count(report, "revision", revision.number);
		json_object_set_new(report, "ignored_keys", keys_not_local(start->own.document));
	}
	if (!rules->fleet.node || !overrides_are_of_fleet(previous, &rules->fleet))
		json_object_set_new(report, "left_fleet", json_string(previous->fleet_identity));

	struct agent_presence agent = reload_hand_over_quietly(store, manifest);

	json_object_set_new(report, "agent", agent_to_json(agent));
	// At boot, systemd starts the agent next.
	if (reloaded || !option_value(arguments, "unattended"))
		agent_print(agent, stderr);
	if (!print_if_json(arguments, report))
		print_report(report, rules, &interfaces, was_on_trial, confirm_within_s);
	return 0;
}

// A failure that leaves weir down takes the empty pin directory away, and its lock with it.
static int lock_again(struct store *store, struct error *error)
{
	if (store_is_up(store))
		return 0;
	store_close(store);
	return store_open(store, STORE_CREATE, error);
}

// Unattended, it goes on without the lists that got the rules refused.
static int bring_own_up(struct start *start, const struct install_options *options,
			struct error *error)
{
	if (!bring_up(start, &start->own, options, error))
		return 0;
	if (!start->refresh || !error->invalid_input ||
	    !list_refresh_decline_culprits(start->refresh, &start->own,
					   options->force ? NULL : options->guard) ||
	    lock_again(&start->store, error))
		return -1;
	return bring_up(start, &start->own, options, error);
}

// Returns 1 if the host has one, 0 if not, or -1 if it is spoilt.
static int get_last_revision(const struct fleet_rule *fleet, struct bundle *bundle,
			     struct error *error)
{
	if (revision_cache_has(REVISION_CACHE_APPLIED, fleet))
		return revision_cache_get(REVISION_CACHE_APPLIED, fleet, bundle, error) ? -1 : 1;
	if (!revision_cache_get_carried(fleet, bundle))
		return 0;
	bundle->id = (struct revision_id){ .stamp_ms = STAMP_CARRIED };
	return 1;
}

// A fleet's member runs its last revision, if it has one. Its own file protects it better than
// nothing does, so that runs if the revision is spoilt, or if it fails and leaves the host down.
static int bring_member_up(struct start *start, struct install_options options, struct error *error)
{
	const struct rules *own = &start->own;
	CLEANUP(bundle_free) struct bundle bundle = { 0 };
	CLEANUP(adoption_free)
	struct adoption adoption = { .rules.lent_lists = &own->list_files, .options = options };
	AUTO_FREE char *local_part = local_part_of(own->document, NULL);
	const struct overrides *running = overrides_of(options.running);
	int found = get_last_revision(&own->fleet, &bundle, error);

	if (found > 0 && !adoption_prepare(&adoption, &bundle, local_part, running, error)) {
		if (!bring_up(start, &adoption.rules, &adoption.options, error))
			return 0;
		if (store_is_up(&start->store) || lock_again(&start->store, error))
			return -1;
	}

	AUTO_FREE char *warning =
		format_text("last revision cannot be used, so this file's rules run: %s",
			    found ? error->text : "");
	struct overrides overrides = overrides_carry(running, own, &start->own.arena);

	overrides.revision = (struct revision_note){ 0 };
	options.overrides = &overrides;
	if (bring_own_up(start, &options, error))
		return -1;
	if (found) {
		fprintf(stderr, "The fleet's %s\n", warning);
		journal_add(event_of(EVENT_TYPE_FLEET, event_state("refused"), "the fleet's %s",
				     warning));
	}
	return 0;
}

static void start_free(struct start *start)
{
	store_close(&start->store);
	rules_free(&start->own);
}

static int run_up(const struct arguments *arguments, struct error *error)
{
	CLEANUP(list_refresh_free) struct list_refresh refresh = { 0 };
	CLEANUP(start_free)
	struct start start = { .arguments = arguments,
			       .refresh = option_value(arguments, "unattended") ? &refresh : NULL };
	struct install_options options;

	if (read_options(arguments, &options, error) ||
	    read_rules(arguments, &start.own, start.refresh, error) ||
	    kernel_check_privileges(error) || store_open(&start.store, STORE_CREATE, error))
		return -1;
	// If it cannot be read, the installation says why.
	AUTO_DROP struct manifest *running = manifest_read(&start.store, &(struct error){ 0 });

	if (start.refresh &&
	    list_refresh_choose(&refresh, &start.own, &start.store, running, error))
		return -1;
	options.running = running;
	return start.own.fleet.node ? bring_member_up(&start, options, error)
				    : bring_own_up(&start, &options, error);
}

COMMAND(up_command) = {
	.name = "up",
	.topic = TOPIC_CHANGING,
	.leads_topic = true,
	.operands = "[INTERFACE...]",
	.max_operands = ANY_NUMBER,
	.summary = "attach, or replace the running rules in one step",
	.examples = "  weir up\n"
		    "  weir up -c new-rules.yaml --confirm-within 60s\n"
		    "  weir up eth0 --match udp/53 --per-source '100 packets/s'\n",
	.options = { rule_options, up_options, lockout_options },
	.run = run_up,
};
