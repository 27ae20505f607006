#include "cli/command.h"
#include "report/live.h"
#include "report/status/json.h"
#include "report/status/text.h"

static int run_status(const struct arguments *arguments, struct error *error)
{
	AUTO_SNAPSHOT *snapshot = live_snapshot(error);

	if (!snapshot)
		return -1;

	json_auto_t *report = option_value(arguments, "json") ? snapshot_to_json(snapshot) : NULL;

	if (!print_if_json(arguments, report))
		snapshot_print(snapshot, stdout);
	return 0;
}

COMMAND(status_command) = {
	.name = "status",
	.topic = TOPIC_SEEING,
	.leads_topic = true,
	.operands = "",
	.summary = "show what has passed and what was refused, and why",
	.examples = "  weir status\n"
		    "  weir status --json | jq .services.dns.refused\n",
	.run = run_status,
};
