#include "datapath/install.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "datapath/attach/attach_points.h"
#include "datapath/attach/recover.h"
#include "datapath/load/kept_lists.h"
#include "datapath/load/kernel.h"
#include "datapath/load/retune.h"
#include "datapath/manual_reload.h"
#include "datapath/maps/carry.h"
#include "datapath/maps/connections.h"
#include "datapath/maps/sources.h"
#include "datapath/store/manifest.h"
#include "datapath/store/rollback.h"
#include "datapath/store/running.h"
#include "datapath/store/trial.h"
#include "datapath/store/veto.h"

struct installation {
	const struct store *store;
	const struct rules *rules;
	const struct install_options *options;
	json_t *previous; // manifest, or null
	json_t *document; // packed
	json_t *overrides;
	struct error veto; // the guard's, if it was overruled
	struct error lost_state;
	struct attach_points points;
	struct kept_lists lists;
	struct plan plan;
	uint64_t shape;
	struct program program;
	struct error *error;
};

static int read_previous(struct installation *job)
{
	if (!store_is_up(job->store))
		return 0;
	job->previous = job->options->running ? json_incref(job->options->running)
					      : running_manifest(job->store, job->error);
	if (!job->previous || running_check_namespace(job->store, job->previous, job->error))
		return -1;
	return program_check_pins(job->store->current, json_count_at(job->previous, "layout"),
				  job->error);
}

static int compile(struct installation *job)
{
	const json_t *overrides = job->options->overrides
					  ? job->options->overrides
					  : json_object_get(job->previous, "overrides");
	struct plan_inputs inputs = { .identities = json_object_get(job->previous, "identities"),
				      .lists = &job->lists.tables };

	inputs.overrides = job->overrides = overrides_carry(overrides, job->rules);
	if (job->previous)
		inputs.diversions =
			state_find_diversions((struct state){ .dir = job->store->current });
	if (kernel_plan_inputs(&inputs, job->error) ||
	    (job->previous && kept_lists_open(&job->lists, job->store, job->error)) ||
	    plan_outline(job->rules, &inputs, &job->plan, job->error))
		return -1;
	job->shape = program_shape(&job->plan);
	job->document = document_pack(job->rules->document);
	return 0;
}

static int consult_guard(struct installation *job)
{
	const struct install_options *options = job->options;
	const char *overruled = options->is_edit || options->rollback
					? json_text_at(job->previous, "overruled")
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

static bool keeps_rules(const struct installation *job)
{
	return json_equal(json_object_get(job->previous, "document"), job->document) &&
	       kept_lists_have_files_of(&job->lists, &job->plan);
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
	if (program_load(&job->program, &job->plan, &options, job->error) ||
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
	if (!job->previous)
		return 0;
	if (await_packets_in_flight(job->error))
		return -1;

	json_auto_t *old = running_counters(job->store, job->previous, job->error);

	if (!old)
		return -1;

	json_auto_t *uncounted = job->plan.counter_labels;

	job->plan.counter_labels = counter_labels_carry(old, uncounted);
	sources_carry((struct state){ .dir = job->store->current }, old,
		      (struct state){ .program = &job->program }, job->plan.counter_labels);
	return 0;
}

static uint64_t digest_document(const json_t *packed)
{
	return hash_bytes(0, json_string_value(packed), json_string_length(packed));
}

// Of the running document, as it was before any scheduled edits.
static uint64_t unscheduled_digest(const json_t *manifest)
{
	uint64_t noted = json_count_at(manifest, "unscheduled_digest");

	return noted ? noted : digest_document(json_object_get(manifest, "document"));
}

static void note_unscheduled_digest(const struct installation *job, json_t *manifest)
{
	bool keeps_document = json_equal(json_object_get(job->previous, "document"), job->document);

	json_add_count(manifest, "unscheduled_digest",
		       job->options->is_scheduled || (job->options->is_edit && keeps_document)
			       ? unscheduled_digest(job->previous)
			       : 0);
}

// As the unit's reload of an unchanged file does. The schedule then makes its edits again.
static bool only_drops_scheduled_edits(const struct installation *job)
{
	return job->options->keeps_trial && kept_lists_have_files_of(&job->lists, &job->plan) &&
	       unscheduled_digest(job->previous) == digest_document(job->document);
}

// A trial goes back to the last rules that were not on trial, whatever has been tried since.
static int keep_way_back(const struct installation *job)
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
		       ? rollback_carry(job->store, options->way_back, job->error)
		       : 0;
}

// `manifest` comes with what it says of the programs, and gains what it says of the rules.
static int write_manifest(struct installation *job, json_t *manifest)
{
	const struct plan *plan = &job->plan;
	size_t entries = job->rules->inline_entries.count + job->rules->file_entries.count;

	json_object_update_new(
		manifest,
		must_exist(json_pack("{sI sO sO sI sI}", "namespace",
				     (json_int_t)kernel_namespace_cookie(), "document",
				     job->document, "identities", plan->identities, "shape",
				     (json_int_t)job->shape, "list_entries", (json_int_t)entries)));
	json_object_update_new(
		manifest,
		must_exist(json_pack("{sO so sO sI sb sO ss}", "overrides", job->overrides,
				     "needs_agent", plan_needs_agent_for(plan), "busy_bodies",
				     plan->busy_bodies, "flow_salt",
				     (json_int_t)plan->settings.flow_salt, "counts_connections",
				     plan->settings.connection_sets > 0, "contests",
				     plan->contest_paths, "overruled", job->veto.text)));
	note_unscheduled_digest(job, manifest);
	if (keep_way_back(job) || kept_lists_write(&job->lists, job->store, plan, job->error))
		return -1;
	return running_write(job->store, manifest, job->error);
}

// Null where layout 3 was handed counts without the time at which they began.
static json_t *counting_since_ns(const struct installation *job)
{
	return job->previous ? json_incref(json_object_get(job->previous, "counting_since_ns"))
			     : json_integer((json_int_t)monotonic_ns());
}

// This and keep_programs() fill next/, and return its manifest.
static json_t *replace_programs(struct installation *job)
{
	plan_complete(&job->plan);
	if (load(job))
		return NULL;
	if (job->previous &&
	    !attach_points_are_as_before(&job->points, job->store, &job->plan, job->previous))
		callers_invalidate((struct state){ .program = &job->program });
	if (attach_points_attach(&job->points, job->store, &job->plan, &job->program, job->error) ||
	    carry_counters(job))
		return NULL;

	json_auto_t *manifest = must_exist(json_pack(
		"{si sO so sI}", "layout", LAYOUT_VERSION, "counters", job->plan.counter_labels,
		"interfaces", attach_points_describe(&job->points, &job->plan), "memory_bytes",
		(json_int_t)program_memory_bytes(&job->program)));

	json_object_set_new(manifest, "counting_since_ns", counting_since_ns(job));
	if (job->lost_state.text[0])
		json_object_set_new(manifest, "lost_state", json_string(job->lost_state.text));
	return write_manifest(job, manifest) ? NULL : json_incref(manifest);
}

static json_t *keep_programs(struct installation *job)
{
	json_auto_t *manifest = must_exist(json_copy(job->previous));

	// The labels are the same, so their pin is linked with the rest.
	json_object_set_new(manifest, "counters", MANIFEST_PINNED_TABLE);
	// The wait empties the spare rows of the last retuning's packets.
	if (await_packets_in_flight(job->error) || store_begin(job->store, job->error) ||
	    write_manifest(job, manifest) || retune_prepare(job->store, &job->plan, job->error) ||
	    store_link_rest(job->store, job->error))
		return NULL;
	json_object_set(manifest, "counters", json_object_get(job->previous, "counters"));
	return json_incref(manifest);
}

static bool can_keep_programs(const struct installation *job)
{
	return running_is_of_this_layout(job->previous) &&
	       json_count_at(job->previous, "shape") == job->shape && is_edit_in_place(job);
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

static int finish(const struct installation *job, const json_t *manifest)
{
	struct error *error = job->error;
	int result = retune_apply(job->store, error) ||
		     remove_spare_hooks(job->store, manifest, error) ||
		     store_tidy(job->store, error);

	manual_finish(job->store, manifest, job->previous);
	adopt_connections(job);
	callers_refill((struct state){ .dir = job->store->current });
	return result ? fail(error, "the new rules run, but %s; run `weir reattach`", error->text)
		      : 0;
}

static json_t *fill_next(struct installation *job)
{
	json_auto_t *manifest = can_keep_programs(job) ? keep_programs(job) : replace_programs(job);

	if (manifest && job->options->ends_way_back && rollback_discard(job->store, job->error))
		return NULL;
	return json_incref(manifest);
}

// Signals wait, so that Ctrl-C or a lost terminal cannot stop it half way.
static json_t *switch_over(struct installation *job)
{
	sigset_t all, previous;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &previous);

	json_auto_t *manifest = fill_next(job);
	bool is_committed = manifest && store_commit(job->store, job->error) == 0;
	struct error ignored;
	int result = is_committed ? finish(job, manifest) : -1;

	if (!is_committed)
		recover(job->store, &ignored);
	sigprocmask(SIG_SETMASK, &previous, NULL);
	return result ? NULL : json_incref(manifest);
}

json_t *install(const struct store *store, const struct rules *rules,
		const struct install_options *options, struct error *error)
{
	struct installation job = {
		.store = store, .rules = rules, .options = options, .error = error
	};
	json_t *manifest = NULL;
	struct error ignored;

	// The programs of a generation that was never committed use ids that this one will take for
	// fresh. Hooks that cannot be put back may be what the new rules are to cure.
	recover_hooks(store, &ignored);
	if (read_previous(&job) || compile(&job) ||
	    attach_points_find(&job.points, store, rules, job.previous, options, error) ||
	    consult_guard(&job))
		recover(store, &ignored);
	else
		manifest = switch_over(&job);
	json_decref(job.previous);
	program_free(&job.program);
	plan_free(&job.plan);
	kept_lists_close(&job.lists);
	attach_points_free(&job.points);
	json_decref(job.overrides);
	json_decref(job.document);

	return manifest;
}

// A namespace that has gone takes its interfaces, and so weir's hooks, with it.
static bool protects_another_namespace(const struct store *store)
{
	AUTO_FREE struct hooks hooks = { 0 };
	struct error ignored;
	json_auto_t *manifest = running_manifest(store, &ignored);

	if (!manifest || !running_check_namespace(store, manifest, &ignored))
		return false;
	if (hooks_list(store, &hooks, &ignored))
		return true;
	vector_for_each(hook, &hooks)
		if (hook->kind == HOOK_KIND_XDP && hook_is_live(store, *hook))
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
	json_auto_t *manifest = running_manifest(store, &(struct error){ 0 });

	// No fault of the disk keeps weir from being taken down.
	if (options.keeps_bans && manifest)
		manual_keep(store, manifest, &of_files);
	if (take_down(store, error))
		return -1;
	if (!options.keeps_bans)
		manual_forget(&of_files);
	if (!of_files.text[0])
		return 0;
	return fail(error, "it is down, but its bans and switches may %s: %s",
		    options.keeps_bans ? "be lost" : "come back", of_files.text);
}
