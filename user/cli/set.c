#include <stdio.h>
#include <string.h>

#include "cli/lockout.h"
#include "cli/reload.h"
#include "datapath/load/kernel.h"
#include "datapath/store/rollback.h"
#include "plan/compile.h"
#include "report/notices.h"
#include "report/warnings.h"

static const struct option_spec set_options[] = {
	{ "unattended", 0, NULL, "for a timer: guard all logins, and outlast a rollback", false },
	{ 0 },
};

// Without the lock, since a list may come down a slow pipe while a trial's time runs out.
static int read_lists_ahead(struct running_edit *draft, const char *path, const char *key,
			    const char *value, struct error *error)
{
	if (running_edit_open(draft, error))
		return -1;
	store_close(&draft->store);
	if (rules_edit(&draft->rules, path, key, value, error) || rules_read(&draft->rules, error))
		return -1;
	return rules_read_edited_lists(&draft->rules, error);
}

static int edit_rules(struct running_edit *edit, const char *path, const char *key,
		      const char *value, struct rules *read_ahead, struct error *error)
{
	if (rules_edit(&edit->rules, path, key, value, error) ||
	    running_edit_read(edit, read_ahead, error) ||
	    rules_check_busy_bodies(&edit->rules, ".", error) ||
	    rules_place_fleet_files(&edit->rules, ".", error))
		return -1;
	if (!edit->rules.interfaces.count)
		return fail_invalid(error,
				    "that would leave no interface; run `weir down` instead");
	if (edit->rules.inline_entries.count + edit->rules.file_entries.count > MAX_LIST_ENTRIES)
		return fail_invalid(error,
				    "that makes more than %d entries in all lists; shorten one",
				    MAX_LIST_ENTRIES);
	return 0;
}

static bool could_roll_back_to(const struct running_edit *edit, const struct rollback *previous,
			       bool force)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	CLEANUP(plan_free) struct plan plan = { 0 };
	struct plan_inputs inputs = { .identities = edit->manifest->identities };
	struct error ignored;

	return !rollback_rules(&edit->store, previous, edit->manifest, &rules, &ignored) &&
	       !kernel_plan_inputs(&inputs, &ignored) &&
	       !plan_outline(&rules, &inputs, &plan, &ignored) &&
	       (force || !check_lockout_of_anyone(&edit->store, &plan, false, &ignored));
}

// Reads the record of what a rollback goes back to, and makes the same edit in it. Returns false if
// there is none, or if the edit does not fit those rules, since a rollback must not fail for it.
static bool amend_rollback(const struct running_edit *edit, const char *path, const char *key,
			   const char *value, bool force, struct rollback *amended_rollback)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	struct error ignored;

	if (!rollback_is_kept(&edit->store) ||
	    rollback_read(&edit->store, amended_rollback, &ignored) || !amended_rollback->document)
		return false;
	rollback_document(amended_rollback, &rules);
	if (rules_edit(&rules, path, key, value, &ignored) || rules_read(&rules, &ignored) ||
	    rules_check_busy_bodies(&rules, ".", &ignored) ||
	    rules_place_fleet_files(&rules, ".", &ignored) ||
	    rules_name_lists(&rules, ".", &ignored))
		return false;
	shared_drop(amended_rollback->document);
	amended_rollback->document = document_pack(rules.document);
	return could_roll_back_to(edit, amended_rollback, force);
}

static int run_set(const struct arguments *arguments, struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };
	CLEANUP(running_edit_close) struct running_edit draft = { 0 };
	CLEANUP(rollback_free) struct rollback amended_rollback = { 0 };
	const char *const *words = arguments->operands.items;

	if (arguments->operands.count > 3)
		return fail_invalid(
			error,
			"that is a word too many; quote a value that has spaces, and join a limit "
			"to its service: weir set dns.each-client rate '200 packets/s'");

	const char *path = arguments->operands.count == 3 ? *words++ : NULL;
	const char *key = words[0], *value = words[1];

	if (!path && strchr(key, '.'))
		return fail_invalid(error, "write the name, the key and the value as three words, "
					   "like: weir set dns.each-client rate '200 packets/s'");

	// Otherwise a feed that has changed on disk waits for `weir lists reload`.
	bool rereads_lists = key_names_files(key);

	if ((rereads_lists && read_lists_ahead(&draft, path, key, value, error)) ||
	    running_edit_open(&edit, error))
		return -1;

	const struct node *before = edit.rules.document;

	if (edit_rules(&edit, path, key, value, rereads_lists ? &draft.rules : NULL, error))
		return -1;

	AUTO_FREE char *change = format_text("%s%s%s is %s", path ? path : "", path ? " " : "", key,
					     value[0] ? value : "unset");
	AUTO_FREE char *cause = format_text("by `weir set`: %s", change);
	json_auto_t *changes = reload_changes(&edit.store, before, &edit.rules);
	bool force = option_value(arguments, "force");

	edit.cause = cause;
	edit.is_scheduled = option_value(arguments, "unattended");
	if (edit.is_scheduled && amend_rollback(&edit, path, key, value, force, &amended_rollback))
		edit.amended_rollback = &amended_rollback;
	if (running_edit_apply(&edit, force, error))
		return -1;

	json_auto_t *report = json_pack("{ss? ss ss sO}", "path", path, "key", key, "value", value,
					"changes", changes);

	warnings_report(&edit.rules, report);
	if (print_if_json(arguments, report))
		return 0;
	printf("%s %s `weir up`%s.\n", change,
	       edit.rules.fleet.node ? "on this host only, until the next revision or"
				     : "until the next",
	       edit.rules.dry_run && (path || strcmp(key, "dry-run") != 0) ? DRY_RUN_CAVEAT : "");
	differences_print(changes, stdout);
	return 0;
}

COMMAND(set_command) = {
	.name = "set",
	.topic = TOPIC_CHANGING,
	.operands = "[SERVICE[.ROUTE][.LIMIT]] KEY VALUE",
	.min_operands = 2,
	.max_operands = ANY_NUMBER,
	.summary = "change one running rule, until the next up",
	.examples = "  weir set dns.each-client rate '200 packets/s'\n"
		    "  weir set dns.each-client burst ''     # back to the default\n"
		    "  weir set dns dry-run true\n"
		    "  weir set shop.orders.total rate '500 requests/s'\n"
		    "  weir set deny '[203.0.113.0/24]'      # replaces the whole list\n",
	.options = { set_options, lockout_options },
	.run = run_set,
};
