#include "report/bans.h"
#include "cli/command.h"
#include "report/live.h"
#include "report/text.h"

static int run_bans(const struct arguments *arguments, struct error *error)
{
	struct ban_query query = { .text = arguments->operands.count ? arguments->operands.items[0]
								     : NULL };
	CLEANUP(ban_list_free) struct ban_list list = { 0 };
	bool is_interrupted;

	if (live_bans(&query, &list, &is_interrupted, error))
		return -1;
	if (option_value(arguments, "json")) {
		bans_print_json(&list, is_interrupted, stdout);
		return 0;
	}

	json_auto_t *report = json_pack("{sb}", "interrupted", is_interrupted);

	interruption_print(report, stdout);
	bans_print(&list, stdout);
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
