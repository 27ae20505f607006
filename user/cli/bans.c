#include "report/bans.h"
#include "cli/by_hand.h"
#include "cli/command.h"
#include "cli/reload.h"
#include "datapath/load/kernel.h"
#include "report/live.h"
#include "report/notices.h"

static int find(const struct ban_query *query, struct ban_list *list, bool *is_interrupted,
		struct error *error)
{
	struct error problem = { 0 };

	if (!live_bans(query, list, is_interrupted, error))
		return 0;

	CLEANUP(store_close) struct store store = { 0 };

	if (store_open(&store, STORE_READ, &(struct error){ 0 }) || !is_cleanly_down(&store))
		return -1;
	ban_list_free(list);
	*list = (struct ban_list){ 0 };
	if (kernel_check_privileges(error) || bans_find_stored(query, list, &problem, error))
		return -1;
	fputs("weir is not running; these are the stored bans, which return at the next `weir "
	      "up`.\n",
	      stderr);
	stored_problem_print(problem.text);
	return 0;
}

static int run_bans(const struct arguments *arguments, struct error *error)
{
	const char *text = arguments->operands.count ? arguments->operands.items[0] : "";
	struct prefix prefix;
	struct ban_query query = prefix_parse(text, &prefix, &(struct error){ 0 })
					 ? (struct ban_query){ .substring = text }
					 : (struct ban_query){ .prefix = &prefix };
	CLEANUP(ban_list_free) struct ban_list list = { 0 };
	bool is_interrupted = false;

	if (find(&query, &list, &is_interrupted, error))
		return -1;
	if (option_value(arguments, "json")) {
		bans_print_json(&list, is_interrupted, stdout);
		return 0;
	}
	interruption_print(is_interrupted, stdout);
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
