#include "cli/command.h"
#include "datapath/store/running.h"
#include "report/live.h"

static int run_show(const struct arguments *arguments, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_DROP struct manifest *manifest = live_manifest_alone(error);

	if (!manifest)
		return -1;
	running_document(manifest, &rules);
	print_document(arguments, rules.document);
	return 0;
}

COMMAND(show_command) = {
	.name = "show",
	.topic = TOPIC_SEEING,
	.operands = "",
	.summary = "print the running rules as a rules file",
	.examples = "  weir show\n"
		    "  weir show > running.yaml\n",
	.run = run_show,
};
