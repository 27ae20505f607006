#include "cli/command.h"
#include "cli/reload.h"
#include "datapath/doubted_bans.h"
#include "datapath/load/kernel.h"
#include "report/cgroup_follower.h"

static const struct option_spec reattach_options[] = {
	{ FOLLOWER_OPTION, 0, NULL, "weir's own: stay, and follow cgroups that are made anew",
	  false },
	{ 0 },
};

static int settle_bans(struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (!doubted_bans_are_due())
		return 0;

	AUTO_DROP struct manifest *manifest =
		store_open(&store, STORE_WRITE, error) ? NULL : manifest_read(&store, error);

	return manifest ? doubted_bans_settle(&store, manifest, error) : -1;
}

static int run_reattach(const struct arguments *arguments, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (option_value(arguments, FOLLOWER_OPTION))
		return cgroup_follower_run(error);
	if (kernel_check_privileges(error) || store_open(&store, STORE_WRITE, error))
		return -1;

	int recovered = reload_recover(&store, error);
	bool has_left_nothing = recovered && !store_is_up(&store);
	bool was_unfollowed = recovered >= 0 && cgroup_follower_is_missing(&store);

	if (recovered < 0 || cgroup_follower_start(&store, error))
		return -1;
	store_close(&store);

	json_auto_t *names = has_left_nothing ? json_array() : reload_attach_waiting(error);
	json_auto_t *report = json_pack("{sO sb}", "attached", names, "recovered", recovered);
	const json_t *name;
	size_t i;

	if (!names || (!has_left_nothing && settle_bans(error)))
		return -1;
	if (print_if_json(arguments, report))
		return 0;
	if (recovered)
		printf("What an interrupted command left is cleared up%s.\n",
		       has_left_nothing ? ", and weir is down" : "");
	json_array_foreach(names, i, name)
		printf("%s is attached.\n", json_string_value(name));
	if (was_unfollowed)
		puts("Cgroups are followed again.");
	if (!i && !recovered && !was_unfollowed)
		puts("No interface is waiting to be attached.");
	return 0;
}

COMMAND(reattach_command) = {
	.name = "reattach",
	.topic = TOPIC_RUNNING,
	.operands = "",
	.summary = "attach the running rules wherever they are missing",
	.examples = "  weir reattach     # the agent does this by itself\n",
	.options = { reattach_options },
	.run = run_reattach,
};
