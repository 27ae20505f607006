#include <stdio.h>

#include "cli/command.h"
#include "datapath/install.h"
#include "datapath/kernel.h"

static const struct option_spec down_options[] = {
	{ "keep", 0, NULL, "keep the bans and switches for the next up", false },
	{ "force", 0, NULL, "even if it protects another network namespace", false },
	{ 0 },
};

static int run_down(const struct arguments *arguments, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (kernel_check_privileges(error) || store_open(&store, STORE_WRITE, error))
		return -1;

	bool was_up = store_is_up(&store);
	json_auto_t *report = json_pack("{sb}", "was_up", was_up);
	struct uninstall_options options = { .force = option_value(arguments, "force"),
					     .keeps_bans = option_value(arguments, "keep") };

	if (uninstall(&store, options, error))
		return -1;
	if (!print_if_json(arguments, report))
		puts(was_up ? "weir is down." : "weir was not running.");
	return 0;
}

COMMAND(down_command) = {
	.name = "down",
	.topic = TOPIC_CHANGING,
	.operands = "",
	.summary = "detach, and remove everything that up made",
	.examples = "  weir down\n"
		    "  weir down --keep\n",
	.options = { down_options },
	.run = run_down,
};
