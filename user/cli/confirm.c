#include <stdio.h>

#include "cli/command.h"
#include "cli/reload.h"
#include "datapath/load/kernel.h"
#include "datapath/store/rollback.h"
#include "report/events/journal.h"

// The last reload is the likely reason.
static int fail_for_no_trial(const struct store *store, struct error *error)
{
	json_auto_t *events = journal_recent();

	for (size_t i = json_array_size(events); i--;) {
		const json_t *event = json_array_get(events, i);

		if (event_is(event, EVENT_TYPE_RELOAD))
			return fail(error, "no rules are waiting to be confirmed; at %.19sZ %s",
				    json_text_at(event, "time"), json_text_at(event, "text"));
	}
	return fail(error, "no rules are waiting to be confirmed%s",
		    store_is_up(store) ? "" : ", and weir is not running");
}

static int run_confirm(const struct arguments *arguments, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	json_auto_t *report = json_pack("{sb}", "confirmed", true);

	if (kernel_check_privileges(error) || store_open(&store, STORE_WRITE, error) ||
	    reload_recover(&store, error) < 0)
		return -1;
	if (!trial_is_under_way(&store))
		return fail_for_no_trial(&store, error);
	if (trial_confirm(&store, error))
		return -1;
	journal_add(event_of(EVENT_TYPE_RELOAD, NULL, "the rules were confirmed"));
	if (!print_if_json(arguments, report))
		puts("The rules are confirmed, and stay.");
	return 0;
}

COMMAND(confirm_command) = {
	.name = "confirm",
	.topic = TOPIC_CHANGING,
	.operands = "",
	.summary = "keep the rules that up --confirm-within loaded",
	.examples = "  weir up --confirm-within 60s\n"
		    "  weir confirm\n",
	.run = run_confirm,
};
