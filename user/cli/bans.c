#include "report/bans.h"
#include "cli/command.h"
#include "report/live.h"
#include "report/text.h"

static int run_bans(const struct arguments *arguments, struct error *error)
{
	json_auto_t *report = live_bans(&(struct ban_query){ 0 }, error);

	if (!report)
		return -1;
	if (print_if_json(arguments, report))
		return 0;
	interruption_print(report, stdout);
	bans_print(json_object_get(report, "bans"), stdout);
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
