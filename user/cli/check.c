#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/rule_source.h"
#include "plan/compile.h"
#include "report/warnings.h"

// This user need not be able to read them.
static int check_fleet_files(const struct fleet_rule *fleet, struct error *error)
{
	const struct node *names[] = { fleet->password_file, fleet->ca_file };

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (names[i] && access(names[i]->text, F_OK) != 0 && errno == ENOENT)
			return fail_at(error, &names[i]->place,
				       "there is no %s; write it, or name another file",
				       names[i]->text);
	return 0;
}

static int run_check(const struct arguments *arguments, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	CLEANUP(plan_free) struct plan plan = { 0 };
	const char *path = arguments->operands.count ? arguments->operands.items[0] : NULL;
	struct plan_inputs inputs = { .tick_ns = NS_PER_MS };

	if (rule_source_parse(arguments, &path, &rules, error) ||
	    rule_source_read(path, &rules, error) || check_fleet_files(&rules.fleet, error) ||
	    plan_compile(&rules, &inputs, &plan, error)) {
		json_auto_t *report =
			json_pack("{sb so*}", "valid", false, "error", json_string(error->text));

		print_if_json(arguments, report);
		return -1;
	}

	size_t limits = rules.limits.count, routes = 0,
	       listed = rules.inline_entries.count + rules.file_entries.count;

	vector_for_each(service, &rules.services) {
		limits += service->limits.count;
		routes += service->route_count;
	}

	size_t services = rules.services.count - routes;
	json_auto_t *report =
		json_pack("{sb sI sI sI sI}", "valid", true, "services", (json_int_t)services,
			  "routes", (json_int_t)routes, "limits", (json_int_t)limits,
			  "list_entries", (json_int_t)listed);

	warnings_report(&rules, report);
	if (print_if_json(arguments, report))
		return 0;
	printf("The rules are valid. Services: %zu, ", services);
	if (routes)
		printf("routes: %zu, ", routes);
	printf("limits: %zu, list entries: %zu.\n", limits, listed);
	return 0;
}

COMMAND(check_command) = {
	.name = "check",
	.topic = TOPIC_CHOOSING,
	.operands = "[FILE]",
	.max_operands = 1,
	.summary = "validate the rules, without privileges",
	.examples = "  weir check\n"
		    "  weir check -c new-rules.yaml\n",
	.options = { rule_options },
	.run = run_check,
};
