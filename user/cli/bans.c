#include "report/bans.h"
#include "cli/command.h"
#include "report/live.h"

static int run_bans(const struct arguments *arguments, struct error *error)
{
	json_auto_t *bans = live_bans(error);

	if (!bans)
		return -1;

	json_auto_t *report = json_pack("{sO}", "bans", bans);

	if (!print_if_json(arguments, report))
		bans_print(bans, stdout);
	return 0;
}

COMMAND(bans_command) = {
	.name = "bans",
	.topic = TOPIC_SEEING,
	.operands = "",
	.summary = "list all bans, with their cause and the time left",
	.examples = "  weir bans\n"
		    "  weir bans --json | jq -r .bans[].address\n",
	.run = run_bans,
};
