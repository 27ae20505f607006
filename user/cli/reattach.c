#include "cli/command.h"
#include "cli/reload.h"
#include "datapath/kernel.h"
#include "datapath/running.h"
#include "report/journal.h"
#include "report/text.h"

// Returns the names of those that were waiting, or null on failure.
static json_t *attach_waiting(struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };

	if (running_edit_open(&edit, error))
		return NULL;

	json_auto_t *names = running_unattached(&edit.store, edit.manifest);
	const json_t *name;
	int result = 0;
	size_t i;

	if (!json_array_size(names)) {
		json_auto_t *interfaces = running_interfaces(&edit.store, edit.manifest);

		unprotected_print(interfaces, stderr);
	}
	// The rules were judged when they were loaded.
	if (json_array_size(names) &&
	    (running_edit_read(&edit, false, error) || running_edit_apply(&edit, true, error)))
		return NULL;

	json_array_foreach(names, i, name) {
		const char *refusal = json_text_at(
			running_interface_named(edit.manifest, json_string_value(name)), "refusal");

		if (refusal)
			result = fail(error, "%s", refusal);
		else
			journal_add(event_of(
				EVENT_TYPE_INTERFACE,
				json_pack("{sO ss}", "interface", name, "state", "attached"),
				"%s has appeared or lost a hook, and is protected",
				json_string_value(name)));
	}
	return result ? NULL : json_incref(names);
}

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

	json_auto_t *names = has_left_nothing ? json_array() : attach_waiting(error);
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
