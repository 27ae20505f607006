#include "replay/replay.h"

#include "cli/local.h"
#include "cli/rule_source.h"
#include "report/status/json.h"
#include "report/status/text.h"

static const struct option_spec replay_options[] = {
	{ "write", 'w', "FILE", "save the packets that passed, as pcap", false },
	{ 0 },
};

static int run_replay(const struct arguments *arguments, struct error *error)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_FREE struct prefixes local = { 0 };
	AUTO_SNAPSHOT *snapshot = NULL;
	const char *path = NULL;

	if (local_parse(arguments, &local, error) ||
	    rule_source_parse(arguments, &path, &rules, error) ||
	    rule_source_read(path, &rules, error))
		return -1;

	struct replay_options options = {
		.capture_path = arguments->operands.items[0],
		.passed_path = option_value(arguments, "write"),
		.local = local,
	};
	int result = replay(&rules, &options, &snapshot, error);
	json_auto_t *report = snapshot ? snapshot_to_json(snapshot) : NULL;

	if (!snapshot || print_if_json(arguments, report))
		return result;
	snapshot_print(snapshot, stdout);
	if (!local.count)
		puts("Every packet was taken as inbound; --local PREFIX names this host's own.");
	return result;
}

COMMAND(replay_command) = {
	.name = "replay",
	.topic = TOPIC_CHOOSING,
	.operands = "CAPTURE",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "run a pcap or pcapng file through the rules, attached to nothing",
	.examples = "  weir replay -c new-rules.yaml monday.pcap --local 192.0.2.1\n"
		    "  weir replay flood.pcap --match udp/53 --per-source '100 pps' --write "
		    "passed.pcap\n",
	.options = { rule_options, replay_options, local_options },
	.run = run_replay,
};
