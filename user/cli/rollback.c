#include <stdio.h>
#include <unistd.h>

#include "cli/lockout.h"
#include "cli/reload.h"
#include "datapath/load/kernel.h"
#include "datapath/store/rollback.h"
#include "fleet/adopt.h"
#include "report/events/journal.h"
#include "report/notices.h"

enum { WAIT_STEP_US = 100000 };

static const struct option_spec rollback_options[] = {
	{ "when-due", 0, NULL, "wait, and roll back only if a trial's time runs out", false },
	{ 0 },
};

// An `up` that was killed may have left its rules in force without their trial.
static int open_recovered(struct store *store, struct error *error)
{
	if (store_open(store, STORE_WRITE, error))
		return -1;
	return reload_recover(store, error) < 0 && !rollback_is_kept(store) ? -1 : 0;
}

// `report` gains the "changes", unless it is null or weir goes down.
static int roll_back(struct store *store, const char *cause, bool force, json_t *report,
		     struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_DROP struct manifest *undone = manifest_read(store, error);
	CLEANUP(rollback_free) struct rollback rollback = { 0 };

	if (!undone || rollback_read(store, &rollback, error))
		return -1;
	if (!rollback.document)
		return uninstall(store, (struct uninstall_options){ .keeps_bans = true }, error);
	if (rollback_rules(store, &rollback, undone, &rules, error))
		return -1;
	json_object_set_new(report, "changes", reload_changes_from(store, undone, &rules));

	struct overrides overrides = overrides_carry(&undone->overrides, &rules, &rules.arena);
	struct install_options options = { .guard = check_lockout,
					   .force = force,
					   .allows_missing = true,
					   .rollback = &rollback,
					   .running = undone,
					   .overrides = &overrides };

	overrides.revision = rollback.revision;

	AUTO_DROP struct manifest *restored = reload_install(store, &rules, &options, cause, error);

	if (!restored || rollback_restore_bans(store, &rollback, undone, restored, error))
		return -1;
	reload_hand_over(store, restored);
	// The kernel keeps XDP from an interface until the one above it has lost its program. This
	// also warns of any that stays unprotected.
	json_decref(reload_attach_waiting(&(struct error){ 0 }));
	return 0;
}

// Returns 1 while there is more to wait for.
static int roll_back_if_due(struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (open_recovered(&store, error))
		return -1;
	if (!trial_is_under_way(&store))
		return 0;

	uint64_t ends_ns = trial_ends_ns();

	if (!ends_ns)
		return fail(error, "cannot read when the trial ends");
	if (ends_ns > monotonic_ns())
		return 1;
	return roll_back(&store, "by a rollback, as they were not confirmed in time", true, NULL,
			 error);
}

// Nobody may be there to try again after a failure, so it does, for as long as the trial lasts.
static void roll_back_when_due(struct error *error)
{
	bool has_complained = false;

	for (int result; (result = roll_back_if_due(error));) {
		if (result < 0 && !trial_ends_ns() && has_complained)
			return;
		if (result < 0 && !has_complained)
			journal_add(event_of(EVENT_TYPE_RELOAD, NULL, "cannot roll back: %s",
					     error->text));
		has_complained |= result < 0;
		if (result < 0)
			sleep(1);
		while (trial_ends_ns() > monotonic_ns())
			usleep(WAIT_STEP_US);
	}
}

static const char *advice_without_rollback(const struct store *store)
{
	struct error ignored;
	AUTO_DROP struct manifest *manifest = manifest_read(store, &ignored);

	if (revision_noted(overrides_of(manifest)).number)
		return "`weir fleet restore` brings back an earlier revision";
	return store_is_up(store) ? "`weir down` removes the rules" : "weir is not running";
}

static int run_rollback(const struct arguments *arguments, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (kernel_check_privileges(error))
		return -1;
	if (option_value(arguments, "when-due")) {
		roll_back_when_due(error);
		return 0;
	}
	if (open_recovered(&store, error))
		return -1;
	if (!rollback_is_kept(&store))
		return fail(error, "there is no `up` or `set` to undo; %s",
			    advice_without_rollback(&store));

	json_auto_t *report = json_pack("{sb}", "rolled_back", true);

	if (roll_back(&store, "by `weir rollback`", option_value(arguments, "force"), report,
		      error))
		return -1;
	json_object_set_new(report, "up", json_boolean(store_generation()));
	if (print_if_json(arguments, report))
		return 0;
	puts(json_flag_at(report, "up")
		     ? "The former rules are back. The rules file is as you left it, and the next "
		       "`weir up` or boot loads it."
		     : "weir is down, as it was before.");
	differences_print(json_object_get(report, "changes"), stdout);
	return 0;
}

COMMAND(rollback_command) = {
	.name = "rollback",
	.topic = TOPIC_CHANGING,
	.operands = "",
	.summary = "undo the last up or set",
	.examples = "  weir set web.each-client rate '2 connections/s'\n"
		    "  weir rollback\n",
	.options = { rollback_options, lockout_options },
	.run = run_rollback,
};
