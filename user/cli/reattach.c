#include "cli/command.h"
#include "cli/reload.h"
#include "datapath/load/kernel.h"

static int run_reattach(const struct arguments *arguments, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (kernel_check_privileges(error) || store_open(&store, STORE_WRITE, error))
		return -1;

	int recovered = reload_recover(&store, error);
	bool has_left_nothing = recovered && !store_is_up(&store);

	if (recovered < 0)
		return -1;
	store_close(&store);

	json_auto_t *names = has_left_nothing ? json_array() : reload_attach_waiting(error);
	json_auto_t *report = json_pack("{sO sb}", "attached", names, "recovered", recovered);
	const json_t *name;
	size_t i;

	if (!names)
		return -1;
	if (print_if_json(arguments, report))
		return 0;
	if (recovered)
		printf("What an interrupted command left is cleared up%s.\n",
		       has_left_nothing ? ", and weir is down" : "");
	json_array_foreach(names, i, name)
		printf("%s is attached.\n", json_string_value(name));
	if (!i && !recovered)
		puts("No interface is waiting to be attached.");
	return 0;
}

COMMAND(reattach_command) = {
	.name = "reattach",
	.topic = TOPIC_RUNNING,
	.operands = "",
	.summary = "attach the running rules wherever they are missing",
	.examples = "  weir reattach     # the agent does this by itself\n",
	.run = run_reattach,
};
