#include "cli/command.h"
#include "report/live.h"
#include "report/notices.h"

static int run_status(const struct arguments *arguments, struct error *error)
{
	json_auto_t *snapshot = live_snapshot(error);

	if (!snapshot)
		return -1;
	if (!print_if_json(arguments, snapshot))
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
