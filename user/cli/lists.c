#include "report/lists.h"

#include <string.h>

#include "cli/list_refresh.h"
#include "cli/lockout.h"
#include "cli/reload.h"
#include "datapath/store/kept_lists.h"
#include "datapath/store/running.h"
#include "fleet/adopt.h"
#include "report/live.h"

static const struct option_spec lists_options[] = {
	{ "force", 0, NULL, "with reload: accept a list that weir declined", false },
	{ 0 },
};

static void report_lists(const struct arguments *arguments, const struct rules *rules)
{
	json_auto_t *report = json_pack("{so}", "lists", lists_to_json(&rules->list_files));

	if (!print_if_json(arguments, report))
		lists_print(&rules->list_files, stdout);
}

static int show_lists(const struct arguments *arguments, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_DROP struct manifest *manifest = live_manifest(&store, error);

	if (!manifest || running_rules(manifest, &rules, error) ||
	    kept_file_entries(&store, &rules, error))
		return -1;
	report_lists(arguments, &rules);
	return 0;
}

static int open_named(struct running_edit *edit, struct error *error)
{
	if (running_edit_open(edit, error) || rules_read(&edit->rules, error))
		return -1;
	return rules_name_lists(&edit->rules, ".", error);
}

// Without the lock, so that a long list holds up no other command.
static int read_ahead(struct list_refresh *refresh, struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit draft = { 0 };

	if (open_named(&draft, error))
		return -1;
	store_close(&draft.store);
	list_refresh_read(refresh, &draft.rules);
	return 0;
}

static bool changes_allowed(const struct list_refresh *refresh, const struct rules *rules)
{
	vector_for_each(file, &rules->list_files) {
		const struct list_file *good =
			list_files_find(&refresh->good, file->listing, file->path);

		if (file->listing == LISTING_ALLOW && good &&
		    good->content.digest != file->content.digest)
			return true;
	}
	return false;
}

static struct manifest *load(struct running_edit *edit, struct list_refresh *refresh,
			     struct error *error)
{
	struct install_options options = { .guard = check_lockout_of_anyone,
					   .force = refresh->force,
					   .is_edit = true,
					   .running = edit->manifest };

	if (changes_allowed(refresh, &edit->rules) &&
	    revision_spare_allowed(&edit->rules, overrides_of(edit->manifest), error))
		return NULL;

	struct manifest *manifest =
		reload_install(&edit->store, &edit->rules, &options, NULL, error);

	if (manifest || !error->invalid_input)
		return manifest;
	// Whatever problem is left then is to the rules that run already.
	list_refresh_decline_culprits(refresh, &edit->rules, options.force ? NULL : options.guard);
	options.force = true;
	return reload_install(&edit->store, &edit->rules, &options, NULL, error);
}

static int reload_lists(const struct arguments *arguments, struct error *error)
{
	CLEANUP(list_refresh_free)
	struct list_refresh refresh = { .force = option_value(arguments, "force"),
					.keeps_origin = true };
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };
	size_t declined_count = 0;

	if (read_ahead(&refresh, error) || open_named(&edit, error) ||
	    list_refresh_choose(&refresh, &edit.rules, &edit.store, edit.manifest, error))
		return -1;
	if (edit.rules.list_files.count) {
		AUTO_DROP struct manifest *manifest = load(&edit, &refresh, error);

		if (!manifest)
			return -1;
		list_refresh_announce(&refresh, &edit.rules);
		reload_hand_over_quietly(&edit.store, manifest);
	}
	report_lists(arguments, &edit.rules);

	const char *problem = NULL;

	vector_for_each(file, &edit.rules.list_files)
		if (file->content.problem && !declined_count++)
			problem = file->content.problem;
	return problem ? fail(error, "declined %zu of %zu list files: %s", declined_count,
			      edit.rules.list_files.count, problem)
		       : 0;
}

static int run_lists(const struct arguments *arguments, struct error *error)
{
	if (!arguments->operands.count && option_value(arguments, "force"))
		return fail_invalid(error, "--force belongs to `weir lists reload`");
	if (!arguments->operands.count)
		return show_lists(arguments, error);
	if (strcmp(arguments->operands.items[0], "reload") != 0)
		return fail_invalid(error, "'%.60s' is not an action; write `weir lists reload`",
				    arguments->operands.items[0]);
	return reload_lists(arguments, error);
}

COMMAND(lists_command) = {
	.name = "lists",
	.topic = TOPIC_CHANGING,
	.operands = "[reload]",
	.max_operands = 1,
	.surplus_advice = "it reads every list file that the rules name",
	.summary = "show the list files, or read them again",
	.examples = "  weir lists\n"
		    "  weir lists reload\n",
	.options = { lists_options },
	.run = run_lists,
};
