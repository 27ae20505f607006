#include "report/bans.h"
#include "cli/command.h"
#include "report/live.h"
#include "report/text.h"

static int run_bans(const struct arguments *arguments, struct error *error)
{
	struct ban_query query = { .text = arguments->operands.count ? arguments->operands.items[0]
								     : NULL };
	json_auto_t *report = live_bans(&query, error);

	if (!report)
		return -1;
	if (print_if_json(arguments, report))
		return 0;
	interruption_print(report, stdout);
	bans_print(report, stdout);
	return 0;
}

COMMAND(bans_command) = {
	.name = "bans",
	.topic = TOPIC_SEEING,
	.operands = "[ADDRESS|TEXT]",
	.max_operands = 1,
	.summary = "list the bans, with their cause and the time left",
	.examples = "  weir bans\n"
		    "  weir bans 198.51.100.0/24\n"
		    "  weir bans --json | jq -r .bans[].address\n",
	.run = run_bans,
};
