#include <stdio.h>

#include "cli/lockout.h"
#include "datapath/kernel.h"
#include "datapath/running.h"
#include "report/snapshot.h"

static int edit_running_rules(const struct store *store, const char *path, const char *key,
			      const char *value, struct rules *rules, struct error *error)
{
	json_auto_t *manifest = running_manifest(store, error);

	if (!manifest || running_parse_rules(manifest, rules, error) ||
	    rules_edit(rules, path, key, value, error) || rules_read(rules, error))
		return -1;
	if (!rules->interfaces.count)
		return fail_invalid(error,
				    "that would leave no interface; run `weir down` instead");
	// A feed that has changed on disk waits for the next `up`.
	if (!path && key_names_files(key))
		return rules_read_files(rules, ".", error);
	return rules_check_busy_bodies(rules, ".", error)
		       ? -1
		       : running_file_entries(store, rules, error);
}

static int run_set(const struct arguments *arguments, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	CLEANUP(store_close) struct store store = { 0 };
	struct install_options options = { .guard = lockout_guard(arguments) };
	const char *const *words = arguments->operands.items;
	const char *path = arguments->operands.count == 3 ? *words++ : NULL;
	const char *key = words[0], *value = words[1];

	if (kernel_check_privileges(error) || store_open(&store, STORE_WRITE, error) ||
	    edit_running_rules(&store, path, key, value, &rules, error))
		return -1;

	json_auto_t *manifest = install(&store, &rules, &options, error);
	json_auto_t *report = json_pack("{ss? ss ss}", "path", path, "key", key, "value", value);

	if (!manifest)
		return -1;

	json_auto_t *agent = running_agent(&store, manifest, error);

	agent_print(agent, stderr);
	if (!print_if_json(arguments, report))
		printf("%s%s%s is %s until the next `weir up`.\n", path ? path : "",
		       path ? " " : "", key, value[0] ? value : "unset");
	return 0;
}

const struct command set_command = {
	.name = "set",
	.operands = "[SERVICE[.LIMIT]] KEY VALUE",
	.min_operands = 2,
	.max_operands = 3,
	.summary = "change one running rule, until the next up",
	.examples = "  weir set dns.each-client rate '200 packets/s'\n"
		    "  weir set dns.each-client burst ''     # back to the default\n"
		    "  weir set dns dry-run true\n"
		    "  weir set deny '[203.0.113.0/24]'\n",
	.options = { lockout_options },
	.run = run_set,
};
