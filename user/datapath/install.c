#include "datapath/install.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "datapath/attach/attach_points.h"
#include "datapath/attach/recover.h"
#include "datapath/carry_bans.h"
#include "datapath/cgroups.h"
#include "datapath/interface_numbers.h"
#include "datapath/load/kernel.h"
#include "datapath/load/loader.h"
#include "datapath/load/retune.h"
#include "datapath/load/upgrade.h"
#include "datapath/maps/carry.h"
#include "datapath/maps/connections.h"
#include "datapath/maps/hot_keys.h"
#include "datapath/store/kept_lists.h"
#include "datapath/store/rollback.h"
#include "datapath/store/running.h"
#include "datapath/store/tc_interfaces.h"
#include "plan/compile.h"

struct installation {
	const struct store *store;
	const struct rules *rules;
	const struct install_options *options;
	struct manifest *previous; // or null
	struct manifest *next;
	struct error veto; // the guard's, if it was overruled
	struct error lost_state;
	struct attach_points points;
	struct kept_lists lists;
	struct plan plan;
	struct program program;
	struct error *error;
};

static int read_previous(struct installation *job)
{
	if (!store_is_up(job->store))
		return 0;
	job->previous = job->options->running ? shared_hold(job->options->running)
					      : manifest_read(job->store, job->error);
	if (!job->previous || running_check_namespace(job->store, job->previous, job->error))
		return -1;
	return program_check_pins(job->store->current, job->previous->layout, job->error);
}

static int compile(struct installation *job)
{
	const struct overrides *overrides =
		job->options->overrides ? job->options->overrides : overrides_of(job->previous);
	struct manifest *next = job->next;
	struct plan_inputs inputs = { .overrides = &next->overrides, .lists = &job->lists.tables };

	next->overrides = overrides_carry(overrides, job->rules, &next->arena);
	if (job->previous) {
		inputs.identities = job->previous->identities;
		inputs.diversions =
			state_find_diversions((struct state){ .dir = job->store->current });
	}
	if (kernel_plan_inputs(&inputs, job->error) ||
	    (job->previous && kept_lists_open(&job->lists, job->store, job->error)) ||
	    plan_outline(job->rules, &inputs, &job->plan, job->error))
		return -1;
	job->next->shape = program_shape(&job->plan);
	job->next->document = document_pack(job->rules->document);
	return 0;
}

static int consult_guard(struct installation *job)
{
	const struct install_options *options = job->options;
	const char *overruled = job->previous && (options->is_edit || options->rollback)
					? job->previous->overruled
					: NULL;
	bool guards_loopback = false;

	vector_for_each(point, &job->points)
		guards_loopback |= point->interface.is_loopback;

	if (!options->guard ||
	    !options->guard(job->store, &job->plan, guards_loopback, &job->veto) ||
	    options->force || (overruled && veto_is_within(job->veto.text, overruled)))
		return 0;
	*job->error = job->veto;
	return -1;
}

static bool keeps_document(const struct installation *job)
{
	return job->previous && packed_equal(job->previous->document, job->next->document);
}

static bool keeps_rules(const struct installation *job)
{
	return keeps_document(job) && kept_lists_have_files_of(&job->lists, &job->plan);
}

static bool is_edit_in_place(const struct installation *job)
{
	return job->options->is_edit &&
	       attach_points_are_as_before(&job->points, job->store, &job->plan, job->previous);
}

static int load(struct installation *job)
{
	struct program_options options = { .previous_dir =
						   job->previous ? job->store->current : NULL };

	// The same rules in the same place bring no connection under a count.
	options.adopts = !is_edit_in_place(job) || !keeps_rules(job);
	attach_points_want(&job->points, &job->plan, &options);
	interface_numbers_want(&job->points, job->rules, &options);

	int result = program_load(&job->program, &job->plan, &options, job->error);

	free(options.interface_numbers.items);
	if (result ||
	    cgroups_enter(program_map(&job->program, MAP_CGROUPS), job->rules, job->error) ||
	    carry_start_loaded(&job->program, &job->plan, job->error) ||
	    store_begin(job->store, job->error))
		return -1;
	if (program_pin(&job->program, job->store->next, job->error))
		return -1;
	return manual_carry(job->store, &job->program, &job->plan, job->previous,
			    job->options->rollback, &job->lost_state, job->error);
}

// Counts follow their labels from one generation to the next.
static int carry_counters(struct installation *job)
{
	if (!job->previous) {
		job->next->counters = shared_hold(job->plan.counter_labels);
		return 0;
	}
	if (await_packets_in_flight(job->error))
		return -1;

	AUTO_DROP struct packed *old = running_counters(job->store, job->previous, job->error);

	if (!old)
		return -1;
	job->next->counters = counter_labels_carry(old, job->plan.counter_labels);
	sources_carry((struct state){ .dir = job->store->current }, old,
		      (struct state){ .program = &job->program }, job->next->counters);
	hot_keys_carry((struct state){ .dir = job->store->current }, old,
		       (struct state){ .program = &job->program }, job->next->counters);
	return 0;
}

static uint64_t digest_document(const struct packed *packed)
{
	return hash_bytes(0, packed->data, packed->bytes);
}

// Of the running document, as it was before any scheduled edits.
static uint64_t unscheduled_digest(const struct manifest *manifest)
{
	return manifest->unscheduled_digest ? manifest->unscheduled_digest
					    : digest_document(manifest->document);
}

// As the unit's reload of an unchanged file does. The schedule then makes its edits again.
static bool only_drops_scheduled_edits(const struct installation *job)
{
	return job->options->keeps_trial && kept_lists_have_files_of(&job->lists, &job->plan) &&
	       unscheduled_digest(job->previous) == digest_document(job->next->document);
}

// A trial goes back to the last rules that were not on trial, whatever has been tried since.
static int keep_rollback(const struct installation *job)
{
	const struct install_options *options = job->options;
	bool changes_rules = job->previous && !keeps_rules(job) && !only_drops_scheduled_edits(job);

	if (options->trial_ns
		    ? trial_begin(job->store, monotonic_ns() + options->trial_ns, job->error)
		    : (options->is_edit || options->keeps_trial) &&
			      trial_carry(job->store, job->error))
		return -1;
	if (!trial_is_under_way(job->store) &&
	    (options->trial_ns || (options->is_undoable && changes_rules)))
		return rollback_keep_current(job->store, job->previous, job->error);
	return options->is_undoable || options->is_edit
		       ? rollback_carry(job->store, options->amended_rollback, job->error)
		       : 0;
}

// Adds what the manifest says of the rules to what it says of the programs.
static int write_manifest(struct installation *job)
{
	const struct plan *plan = &job->plan;
	struct manifest *next = job->next;

	next->namespace_cookie = kernel_namespace_cookie();
	next->identities = shared_hold(plan->identities);
	next->list_entries = job->rules->inline_entries.count + job->rules->file_entries.count;
	next->needs_agent = plan_needs_agent_for(plan);
	next->busy_bodies = texts_copy(&next->arena, &plan->busy_bodies);
	next->contest_paths = texts_copy(&next->arena, &plan->contest_paths);
	next->flow_salt = plan->settings.flow_salt;
	next->counts_connections = plan->settings.connection_sets > 0;
	next->overruled = arena_copy_text(&next->arena, job->veto.text);
	if (job->previous &&
	    (job->options->is_scheduled || (job->options->is_edit && keeps_document(job))))
		next->unscheduled_digest = unscheduled_digest(job->previous);
	if (keep_rollback(job) || kept_lists_write(&job->lists, job->store, plan, job->error))
		return -1;
	return manifest_write(job->store, next, job->error);
}

// This and keep_programs() fill next/.
static int replace_programs(struct installation *job)
{
	struct manifest *next = job->next;

	plan_complete(&job->plan);
	if (load(job))
		return -1;
	if (job->previous &&
	    !attach_points_are_as_before(&job->points, job->store, &job->plan, job->previous))
		callers_invalidate((struct state){ .program = &job->program });
	if (attach_points_attach(&job->points, job->store, &job->plan, &job->program, job->error) ||
	    carry_counters(job))
		return -1;
	if (job->previous && job->previous->layout < map_specs[MAP_SET_SUMMARIES].layout &&
	    upgrade_forget_summaries(&job->program, job->error))
		return -1;
	next->layout = LAYOUT_VERSION;
	next->counting_since_ns = job->previous ? job->previous->counting_since_ns : monotonic_ns();
	next->interfaces = attach_points_list(&job->points, &job->plan, &next->arena);
	next->memory_bytes = program_memory_bytes(&job->program);
	if (job->lost_state.text[0])
		next->lost_state = arena_copy_text(&next->arena, job->lost_state.text);
	return write_manifest(job);
}

static int keep_programs(struct installation *job)
{
	manifest_keep_programs(job->next, job->previous);
	// The wait empties the spare rows of the last retuning's packets.
	if (await_packets_in_flight(job->error) || store_begin(job->store, job->error) ||
	    write_manifest(job) || retune_prepare(job->store, &job->plan, job->error))
		return -1;
	return store_link_rest(job->store, job->error);
}

static bool can_keep_programs(const struct installation *job)
{
	return manifest_is_of_this_layout(job->previous) &&
	       job->previous->shape == job->next->shape && is_edit_in_place(job);
}

static void adopt_connections(const struct installation *job)
{
	int program = program_entry(&job->program, ADOPT_PROGRAM);
	AUTO_VECTOR(struct interface) interfaces = { 0 };

	vector_for_each(point, &job->points)
		if (attach_point_is_usable(point))
			*vector_append(&interfaces) = point->interface;
	if (program >= 0)
		connections_adopt(program, &job->plan, interfaces.items, interfaces.count);
}

static int finish(const struct installation *job)
{
	struct error *error = job->error;
	int result = retune_apply(job->store, error) ||
		     remove_spare_hooks(job->store, job->next, error) ||
		     store_tidy(job->store, error);

	manual_finish(job->store, job->next, job->previous);
	attach_points_keep_modes(&job->points);
	adopt_connections(job);
	callers_refill((struct state){ .dir = job->store->current });
	return result ? fail(error, "the new rules run, but %s; run `weir reattach`", error->text)
		      : 0;
}

static int fill_next(struct installation *job)
{
	if (can_keep_programs(job) ? keep_programs(job) : replace_programs(job))
		return -1;
	return job->options->discards_rollback ? rollback_discard(job->store, job->error) : 0;
}

// Signals wait, so that Ctrl-C or a lost terminal cannot stop it half way.
static int switch_over(struct installation *job)
{
	sigset_t all, previous;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &previous);

	bool is_committed = !fill_next(job) && !store_commit(job->store, job->error);
	struct error ignored;
	int result = is_committed ? finish(job) : -1;

	if (!is_committed)
		recover(job->store, &ignored);
	sigprocmask(SIG_SETMASK, &previous, NULL);
	return result;
}

struct manifest *install(const struct store *store, const struct rules *rules,
			 const struct install_options *options, struct error *error)
{
	struct installation job = { .store = store,
				    .rules = rules,
				    .options = options,
				    .next = manifest_new(),
				    .error = error };
	struct attach_options attaching = { options->mode, options->allows_missing,
					    options->is_edit, options->rollback };
	struct manifest *manifest = NULL;
	struct error ignored;

	// The programs of a generation that was never committed use ids that this one will take for
	// fresh. Hooks that cannot be put back may be what the new rules are to cure.
	recover_hooks(store, &ignored);
	if (read_previous(&job) || compile(&job) ||
	    attach_points_find(&job.points, store, rules, job.previous, &attaching, error) ||
	    consult_guard(&job))
		recover(store, &ignored);
	else if (!switch_over(&job))
		manifest = shared_hold(job.next);
	shared_drop(job.previous);
	shared_drop(job.next);
	program_free(&job.program);
	plan_free(&job.plan);
	kept_lists_close(&job.lists);
	attach_points_free(&job.points);
	return manifest;
}

// A namespace that has gone takes its interfaces, and so weir's hooks, with it.
static bool protects_another_namespace(const struct store *store)
{
	AUTO_FREE struct hooks hooks = { 0 };
	struct error ignored;
	AUTO_DROP struct manifest *manifest = manifest_read(store, &ignored);

	if (!manifest || !running_check_namespace(store, manifest, &ignored))
		return false;
	if (hooks_list(store, &hooks, &ignored))
		return true;
	vector_for_each(hook, &hooks)
		if (hook_is_live(store, hook_first_on(store, hook->ifindex)))
			return true;
	return false;
}

static int take_down(const struct store *store, struct error *error)
{
	if (store->lock < 0)
		return 0;
	if (store_retire(store, error) || remove_spare_hooks(store, NULL, error))
		return -1;
	return store_tidy(store, error);
}

int uninstall(const struct store *store, struct uninstall_options options, struct error *error)
{
	kernel_init();
	if (!options.force && protects_another_namespace(store))
		return fail(error,
			    "%s belongs to a weir that protects another network namespace; run "
			    "`weir down` there, or pass --force",
			    store->root);

	struct error of_files = { 0 };
	AUTO_DROP struct manifest *manifest = manifest_read(store, &(struct error){ 0 });

	// No fault of the disk keeps weir from being taken down.
	if (options.keeps_bans && manifest)
		manual_keep(store, manifest, &of_files);
	if (take_down(store, error))
		return -1;
	if (!options.keeps_bans) {
		manual_forget(&of_files);
		tc_interfaces_keep(&(struct texts){ 0 });
	}
	if (!of_files.text[0])
		return 0;
	return fail(error, "it is down, but its bans and switches may %s: %s",
		    options.keeps_bans ? "be lost" : "come back", of_files.text);
}
