#include <stdio.h>

#include "cli/command.h"
#include "datapath/store/running.h"
#include "report/live.h"
#include "rules/differences.h"

static int run_show(const struct arguments *arguments, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	struct store store;
	AUTO_DROP struct manifest *manifest = live_manifest(&store, error);

	store_close(&store);
	if (!manifest)
		return -1;
	running_document(manifest, &rules);

	json_auto_t *report = document_to_json(rules.document);
	AUTO_FREE char *text = document_format(rules.document);

	if (!print_if_json(arguments, report))
		fputs(text, stdout);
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
