#include "cli/reload.h"

#include <errno.h>
#include <string.h>

#include "base/json_struct.h"
#include "base/spawn.h"
#include "cli/list_copies.h"
#include "cli/lockout.h"
#include "datapath/attach/recover.h"
#include "datapath/load/kernel.h"
#include "datapath/load/upgrade.h"
#include "datapath/store/kept_lists.h"
#include "datapath/store/rollback.h"
#include "datapath/store/running.h"
#include "fleet/adopt.h"
#include "fleet/revision_cache.h"
#include "report/bans.h"
#include "report/cgroup_follower.h"
#include "report/events/journal.h"
#include "report/live.h"
#include "report/notices.h"
#include "rules/differences.h"

int running_edit_open(struct running_edit *edit, struct error *error)
{
	if (kernel_check_privileges(error) || store_open(&edit->store, STORE_WRITE, error))
		return -1;
	edit->manifest = manifest_read(&edit->store, error);
	if (!edit->manifest)
		return -1;
	running_document(edit->manifest, &edit->rules);
	return 0;
}

int running_edit_read(struct running_edit *edit, struct rules *read_ahead, struct error *error)
{
	if (rules_read(&edit->rules, error))
		return -1;
	edit->overrides =
		overrides_carry(overrides_of(edit->manifest), &edit->rules, &edit->rules.arena);
	edit->rules.lent_lists = read_ahead ? &read_ahead->list_files : NULL;
	if (kept_file_entries(&edit->store, &edit->rules, error))
		return -1;
	if (!read_ahead)
		return 0;
	return revision_spare_allowed(&edit->rules, &edit->overrides, error);
}

int running_edit_apply(struct running_edit *edit, bool force, struct error *error)
{
	struct install_options options = { .guard = edit->is_scheduled ? check_lockout_of_anyone
								       : check_lockout,
					   .force = force,
					   .overrides = &edit->overrides,
					   .running = edit->manifest,
					   .is_edit = true,
					   .is_scheduled = edit->is_scheduled,
					   .amended_rollback = edit->amended_rollback,
					   .is_undoable = edit->cause && !edit->is_scheduled };
	AUTO_DROP struct manifest *manifest =
		reload_install(&edit->store, &edit->rules, &options, edit->cause, error);

	if (!manifest)
		return -1;

	CLEANUP(arena_free) struct arena arena = { 0 };
	struct interface_statuses interfaces = running_interfaces(&edit->store, manifest, &arena);

	shared_drop(edit->manifest);
	edit->manifest = shared_hold(manifest);
	reload_hand_over(&edit->store, manifest);
	unprotected_print(&interfaces, stderr);
	return 0;
}

void running_edit_close(struct running_edit *edit)
{
	shared_drop(edit->manifest);
	rules_free(&edit->rules);
	store_close(&edit->store);
}

json_t *reload_attach_waiting(struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };

	if (running_edit_open(&edit, error))
		return NULL;

	CLEANUP(arena_free) struct arena arena = { 0 };
	struct interface_statuses interfaces =
		running_interfaces(&edit.store, edit.manifest, &arena);
	struct texts names = { 0 };
	int result = 0;

	vector_for_each(interface, &interfaces)
		if (interface->is_waiting)
			texts_add(&arena, &names, interface->listed.name);
	if (!names.count)
		unprotected_print(&interfaces, stderr);
	// The rules were judged when they were loaded.
	else if (running_edit_read(&edit, NULL, error) || running_edit_apply(&edit, true, error))
		return NULL;
	vector_for_each(name, &names) {
		const struct listed_interface *listed =
			listed_interface_named(&edit.manifest->interfaces, *name);

		if (listed && listed->refusal)
			result = fail(error, "%s", listed->refusal);
		else
			journal_add(event_of(
				EVENT_TYPE_INTERFACE,
				json_pack("{ss ss}", "interface", *name, "state", "attached"),
				"%s has appeared, changed or lost a hook, and is protected",
				*name));
	}
	return result ? NULL : json_from_texts(&names);
}

static int start_rollback_timer(struct error *error)
{
	static const char *const words[] = { "rollback", "--when-due", NULL };

	if (spawn_weir(words, -1, -1) >= 0)
		return 0;
	return fail(error, "cannot start the process that would roll back: %s", strerror(errno));
}

// Returns the new manifest, or null on failure.
static struct manifest *load_committed_rules(const struct store *store, struct manifest *manifest,
					     struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	// The rules were judged when they were committed.
	struct install_options options = {
		.guard = check_lockout, .force = true, .is_edit = true, .running = manifest
	};

	if (running_rules(manifest, &rules, error) || kept_file_entries(store, &rules, error))
		return NULL;

	struct manifest *loaded = install(store, &rules, &options, error);

	// Only afterwards: a timer comes here too, and would start another at each failure.
	if (loaded && trial_is_under_way(store))
		start_rollback_timer(&(struct error){ 0 });
	return loaded;
}

int reload_recover(const struct store *store, struct error *error)
{
	bool was_interrupted = store_was_interrupted(store);
	AUTO_DROP struct manifest *manifest =
		was_interrupted ? manifest_read(store, &(struct error){ 0 }) : NULL;

	if (manifest && upgrade_is_half_retuned(store, manifest->layout)) {
		AUTO_DROP struct manifest *loaded = load_committed_rules(store, manifest, error);

		if (!loaded)
			return -1;
	}
	if (recover(store, error))
		return -1;
	if (was_interrupted)
		journal_add(event_of(EVENT_TYPE_RELOAD, NULL,
				     "a command was interrupted, and what it left is cleared up"));
	return was_interrupted;
}

static bool keeps_file_entries(const struct rules *running, const struct rules *rules)
{
	const struct list_entries *old = &running->file_entries, *new = &rules->file_entries;

	// Only the running ones come with a digest.
	return rules->file_entries_digest ||
	       (old->count == new->count &&
		(!old->count ||
		 memcmp(old->items, new->items, old->count * sizeof(*old->items)) == 0));
}

json_t *reload_changes(const struct store *store, const struct node *before,
		       const struct rules *rules)
{
	CLEANUP(rules_free) struct rules running = { 0 };
	json_t *changes = document_differences(before, rules->document);

	if (!kept_file_entries(store, &running, &(struct error){ 0 }) &&
	    !keeps_file_entries(&running, rules))
		json_array_append_new(changes,
				      json_sprintf("list files: entries changed, %zu -> %zu",
						   running.file_entries.count,
						   rules->file_entries.count));
	return changes;
}

json_t *reload_changes_from(const struct store *store, const struct manifest *manifest,
			    const struct rules *rules)
{
	CLEANUP(rules_free) struct rules running = { 0 };

	if (!manifest)
		return NULL;
	running_document(manifest, &running);
	return reload_changes(store, running.document, rules);
}

// The timer of an earlier weir cannot read the generation that its trial is carried on to.
static bool needs_rollback_timer(const struct store *store, const struct install_options *options)
{
	return options->trial_ns ||
	       ((options->is_edit || options->keeps_trial) && trial_is_under_way(store) &&
		!manifest_is_of_this_layout(options->running));
}

void stored_problem_print(const char *problem)
{
	if (problem[0])
		fprintf(stderr, "Of the stored bans and switches: %s.\n", problem);
}

static void tell_of_restored_bans(const struct store *store, const struct manifest *manifest)
{
	size_t count = 0;

	bans_count((struct state){ .dir = store->current }, manifest, monotonic_ns(), &count,
		   &(struct error){ 0 });
	if (count)
		fprintf(stderr, "Stored bans restored: %zu.\n", count);
}

struct manifest *reload_install(const struct store *store, const struct rules *rules,
				const struct install_options *options, const char *cause,
				struct error *error)
{
	struct install_options settled = *options;
	AUTO_DROP struct manifest *reloaded = NULL;

	// First, since the rows that are left have ids that new rules would take for fresh. Those
	// rules may yet be the cure for a failure.
	if (options->running && upgrade_is_half_retuned(store, options->running->layout))
		reloaded = load_committed_rules(store, options->running, &(struct error){ 0 });
	if (reloaded)
		settled.running = reloaded;
	// It starts before the rules do and waits for the lock, so at no moment are they on trial
	// without it.
	if (needs_rollback_timer(store, &settled) && start_rollback_timer(error)) {
		recover(store, &(struct error){ 0 });
		return NULL;
	}

	struct manifest *after = install(store, rules, &settled, error);
	const char *lost_state = after ? after->lost_state : NULL;

	if (after && cause)
		journal_add(event_of(EVENT_TYPE_RELOAD, NULL, "the rules were %s %s",
				     options->running ? "replaced" : "loaded", cause));
	if (lost_state && !(options->running && options->running->lost_state)) {
		stored_problem_print(lost_state);
		journal_add(event_of(EVENT_TYPE_RELOAD, event_state("damaged"), "%s", lost_state));
	}
	if (after && !options->running)
		tell_of_restored_bans(store, after);
	if (after)
		list_copies_keep(rules);

	struct error unfollowed;

	if (after && cgroup_follower_start(store, &unfollowed))
		fprintf(stderr, "A unit that restarts will escape its service: %s.\n",
			unfollowed.text);
	return after;
}

struct agent_presence reload_hand_over_quietly(struct store *store, const struct manifest *manifest)
{
	struct agent_presence agent = { 0 };

	close_pointed_to(&store->lock);
	if (manifest->needs_agent)
		agent_await();
	live_agent(store, manifest, &agent, &(struct error){ 0 });
	return agent;
}

void reload_hand_over(struct store *store, const struct manifest *manifest)
{
	agent_print(reload_hand_over_quietly(store, manifest), stderr);
}

int adoption_prepare(struct adoption *adoption, const struct bundle *bundle, const char *local_part,
		     const struct overrides *overrides, struct error *error)
{
	if (revision_adopt(bundle, local_part, revision_cache_put_file, &adoption->rules, error))
		return -1;
	adoption->overrides = overrides_carry(overrides, &adoption->rules, &adoption->rules.arena);
	adoption->overrides.revision = revision_note(bundle->id, local_part, &adoption->rules);
	adoption->options.overrides = &adoption->overrides;
	adoption->options.force |= bundle->is_forced;
	return 0;
}

void adoption_free(struct adoption *adoption)
{
	rules_free(&adoption->rules);
}
