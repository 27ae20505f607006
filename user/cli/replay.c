#include "replay/replay.h"

#include "cli/local.h"
#include "cli/rule_source.h"
#include "report/status/json.h"
#include "report/status/text.h"
#include "report/warnings.h"
#include "rules/origins.h"

static const struct option_spec replay_options[] = {
	{ "write", 'w', "FILE", "save the packets that passed, as pcap", false },
	{ "interface", 0, "NAME", "take the packets to be on this interface", false },
	{ "cgroup", 0, "PATH", "take those that leave to be from this cgroup", false },
	{ 0 },
};

// A capture tells neither.
static int read_origin(const struct arguments *arguments, struct rules *rules, uint64_t *origin,
		       struct error *error)
{
	const char *interface = option_value(arguments, "interface");
	const char *cgroup = option_value(arguments, "cgroup");

	if (!interface && rules->interfaces.count == 1)
		interface = rules->interfaces.items[0];
	if (interface && rules->interfaces.count && !rules_attach_to(rules, interface) &&
	    !rules_interface_number(rules, interface))
		return fail_invalid(error,
				    "--interface: the rules have no '%.60s'; name one of theirs",
				    interface);

	const char *path = cgroup ? cgroup_path_parse(cgroup, &rules->arena, error) : NULL;

	if (cgroup && !path)
		return fail_invalid(error, "--cgroup: %s", error->text);
	if (!interface && rules->named_interfaces.count)
		fputs("weir: services with 'interface' match nothing here; say where the capture "
		      "was taken, with --interface\n",
		      stderr);
	if (!cgroup && rules->cgroups.count)
		fputs("weir: services with 'cgroup' match nothing here; say who sent what leaves, "
		      "with --cgroup\n",
		      stderr);
	*origin = origin_of(interface ? rules_interface_number(rules, interface) : 0,
			    path ? rules_cgroup_number(rules, path) : 0);
	return 0;
}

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
	CLEANUP(warnings_free) struct warnings warnings = { 0 };

	if (read_origin(arguments, &rules, &options.origin, error))
		return -1;
	warnings_of_rules(&rules, &warnings);
	warnings_print(&warnings.sentences, stderr);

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
