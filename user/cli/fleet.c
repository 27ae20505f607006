#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/fleet_actions.h"
#include "cli/fleet_target.h"

static const struct option_spec fleet_options[] = {
	{ "config", 'c', "FILE",
	  "the rules file that names the fleet, and is pushed if no other is", false },
	{ "replacing", 0, "REVISION", "push, restore: only if this is still the current revision",
	  false },
	{ "force", 0, NULL, "push, restore: even with no rules, or if it locks someone out",
	  false },
	{ "wait", 0, NULL, "push, restore: wait for the hosts, and fail unless all apply it",
	  false },
	{ 0 },
};

static int run_show(const struct arguments *arguments, struct error *error)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(bundle_free) struct bundle bundle = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	uint64_t number = 0;

	if (revision_parse(arguments->operands.items[1], &number, error) ||
	    target_open(&target, option_value(arguments, "config"), NULL, error) ||
	    fleet_client_fetch(&target.client, number, &bundle, error) ||
	    bundle_outline(&bundle, node_get(target.rules.document, "fleet"), &rules, error))
		return -1;
	print_document(arguments, rules.document);
	return 0;
}

static const char *const publishing_options[] = { "config", "replacing", "force", "wait", NULL };
static const char *const reading_options[] = { "config", NULL };
static const char *const no_options[] = { NULL };

static const struct action_spec {
	const char *name;
	const char *usage;
	size_t min_operands;
	size_t max_operands;
	fleet_action *run;
	const char *const *options;
	bool is_internal; // and so not offered
} actions[] = {
	{ "push", " [FILE]", 0, 1, run_fleet_push, publishing_options, false },
	{ "status", "", 0, 0, run_fleet_status, reading_options, false },
	{ "history", "", 0, 0, run_fleet_history, reading_options, false },
	{ "show", " REVISION", 1, 1, run_show, reading_options, false },
	{ "restore", " REVISION", 1, 1, run_fleet_restore, publishing_options, false },
	{ "pull", "", 0, 0, run_fleet_pull, no_options, false },
	{ "reload", "", 0, 0, run_fleet_reload, no_options, true },
};

static bool action_takes(const struct action_spec *action, const char *option)
{
	for (const char *const *taken = action->options; *taken; taken++)
		if (strcmp(*taken, option) == 0)
			return true;
	return false;
}

static int run_action(const struct action_spec *action, const struct arguments *arguments,
		      struct error *error)
{
	size_t operands = arguments->operands.count - 1;

	if (operands < action->min_operands || operands > action->max_operands)
		return fail_invalid(error, "write `weir fleet %s%s`%s", action->name, action->usage,
				    operands > action->max_operands &&
						    action_takes(action, "config")
					    ? "; name the fleet's file with -c"
					    : "");
	for (const struct option_spec *spec = fleet_options; spec->name; spec++)
		if (option_value(arguments, spec->name) && !action_takes(action, spec->name))
			return fail_invalid(error, "`weir fleet %s` has no --%s; remove it",
					    action->name, spec->name);
	return action->run(arguments, error);
}

static int run_fleet(const struct arguments *arguments, struct error *error)
{
	struct choices choices = { .typed = arguments->operands.items[0] };

	for (size_t i = 0; i < ARRAY_LENGTH(actions); i++) {
		if (strcmp(actions[i].name, choices.typed) == 0)
			return run_action(&actions[i], arguments, error);
		if (!actions[i].is_internal)
			choices_add(&choices, actions[i].name);
	}
	return fail_invalid(error, "`weir fleet` cannot '%s'; %s", choices.typed,
			    choices_advice(&choices));
}

COMMAND(fleet_command) = {
	.name = "fleet",
	.topic = TOPIC_CHANGING,
	.operands = "push|status|history|show|restore|pull [FILE or REVISION]",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "give every host the same rules, and see who runs them",
	.examples =
		"  weir fleet push new-rules.yaml --wait\n"
		"  weir fleet status        # each host's revision, health and rates\n"
		"  weir fleet history       # the revisions that can be restored\n"
		"  weir fleet show 41\n"
		"  weir fleet restore 41\n"
		"  weir fleet pull          # apply the current revision here, as the agent does\n",
	.options = { fleet_options },
	.run = run_fleet,
};
