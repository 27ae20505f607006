#include <stdio.h>

#include "cli/command.h"
#include "datapath/install.h"
#include "datapath/load/kernel.h"
#include "datapath/store/running.h"
#include "report/bans.h"

static const struct option_spec down_options[] = {
	{ "keep", 0, NULL, "keep the bans and switches for the next up", false },
	{ "force", 0, NULL, "even if it protects another network namespace", false },
	{ 0 },
};

// Those that cannot be read are not counted.
static size_t count_bans(const struct store *store)
{
	CLEANUP(ban_list_free) struct ban_list stored = { 0 };
	struct error ignored;
	AUTO_DROP struct manifest *manifest = manifest_read(store, &ignored);
	size_t count = 0;

	if (manifest)
		bans_count((struct state){ .dir = store->current }, manifest, monotonic_ns(),
			   &count, &ignored);
	else
		bans_find_stored(&(struct ban_query){ .max_rows = 1 }, &stored, &ignored, &ignored);
	return count + stored.total;
}

static int run_down(const struct arguments *arguments, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (kernel_check_privileges(error) || store_open(&store, STORE_WRITE, error))
		return -1;

	bool was_up = store_is_up(&store);
	struct uninstall_options options = { .force = option_value(arguments, "force"),
					     .keeps_bans = option_value(arguments, "keep") };
	size_t forgotten = options.keeps_bans ? 0 : count_bans(&store);
	json_auto_t *report =
		json_pack("{sb sI}", "was_up", was_up, "forgotten_bans", (json_int_t)forgotten);

	if (uninstall(&store, options, error))
		return -1;
	if (!print_if_json(arguments, report))
		puts(was_up ? "weir is down." : "weir was not running.");
	if (forgotten)
		fprintf(stderr, "Bans forgotten: %zu. `weir down --keep` would have kept them.\n",
			forgotten);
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
