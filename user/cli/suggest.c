#include "suggest/suggest.h"

#include <errno.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/local.h"
#include "datapath/attach/netlink.h"
#include "suggest/new_file.h"
#include "suggest/proposal.h"

#define DEFAULT_WATCH_NS (60 * NS_PER_SECOND)

static const struct option_spec suggest_options[] = {
	{ "output", 'o', "FILE", "write the rules to this new file", false },
	{ "for", 0, "DURATION", "how long to watch an interface (60s)", false },
	{ "headroom", 0, "FACTOR", "limits as a multiple of the peaks (3x)", false },
	{ "capacity", 0, "RATE", "a load test's result, or SERVICE=RATE", true },
	{ 0 },
};

static int fail_for_unknown(const char *name, struct error *error)
{
	AUTO_FREE char *nearest = interface_nearest_to(name);

	if (nearest)
		return fail(error, "'%s' is neither a file nor an interface; did you mean %s?",
			    name, nearest);
	return fail(
		error,
		"'%s' is neither a file nor an interface; give a capture, or a name from `ip link`",
		name);
}

// A file wins over an interface of the same name, unless --for is given.
static int choose_source(const struct arguments *arguments, struct suggest_options *options,
			 struct error *error)
{
	const char *name = arguments->operands.items[0], *duration = option_value(arguments, "for");
	struct stat file;
	bool is_file = strcmp(name, "-") == 0 ||
		       (stat(name, &file) == 0 ? !S_ISDIR(file.st_mode) : errno != ENOENT);
	bool is_interface = if_nametoindex(name) != 0;

	options->source = name;
	if (!is_file && !is_interface)
		return fail_for_unknown(name, error);
	if (!duration) {
		options->watch_ns = is_file ? 0 : DEFAULT_WATCH_NS;
		return 0;
	}
	if (!is_interface)
		return fail_invalid(
			error, "--for is for an interface, and '%s' is a capture; leave it out",
			name);
	if (duration_parse(duration, &options->watch_ns, error))
		return fail_invalid(error, "--for: %s", error->text);
	return 0;
}

static int parse_margins(const struct arguments *arguments, struct margins *margins,
			 struct error *error)
{
	const char *headroom = option_value(arguments, "headroom");

	margins->headroom = DEFAULT_HEADROOM;
	vector_for_each(option, &arguments->options) {
		if (strcmp(option->spec->name, "capacity") != 0)
			continue;

		struct load_test *test = vector_append(&margins->load_tests);

		if (load_test_parse(option->value, test, error))
			return -1;
	}
	return headroom ? headroom_parse(headroom, &margins->headroom, error) : 0;
}

static void free_options(struct suggest_options *options)
{
	free(options->local.items);
	free(options->margins.load_tests.items);
}

// Rules without a limit would be worse than none, since they would replace those that run.
static int fail_for_no_limit(const struct suggest_options *options, const struct proposal *proposal,
			     struct error *error)
{
	return fail(error, "found no service to limit in %" PRIu64 " packets; %s",
		    proposal->packets,
		    options->watch_ns ? "check the interface, and watch it while it is in use"
				      : "check that --local gives the captured host's addresses");
}

// `result` is suggest()'s. Rules that are not saved are printed, since a watch cannot be repeated.
static int deliver(const struct arguments *arguments, const struct proposal *proposal, int result,
		   struct error *error)
{
	const char *path = option_value(arguments, "output");
	AUTO_FREE char *rules = proposal_as_rules(proposal);
	json_auto_t *json = proposal_as_json(proposal);

	if (path && !result)
		result = new_file_write(path, rules, error);
	if (print_if_json(arguments, json))
		return result;
	if (path && !result)
		printf("Wrote %s. Its comments give the evidence, and how to try it.\n", path);
	else
		fputs(rules, stdout);
	return result;
}

static int run_suggest(const struct arguments *arguments, struct error *error)
{
	CLEANUP(free_options) struct suggest_options options = { 0 };
	const char *path = option_value(arguments, "output");
	AUTO_PROPOSAL proposal = { 0 };

	if (local_parse(arguments, &options.local, error) ||
	    parse_margins(arguments, &options.margins, error) ||
	    choose_source(arguments, &options, error) || (path && new_file_check(path, error)))
		return -1;

	int result = suggest(&options, &proposal, error);

	if (proposal_has_a_limit(&proposal))
		result = deliver(arguments, &proposal, result, error);
	else if (!result)
		result = fail_for_no_limit(&options, &proposal, error);
	vector_for_each(warning, &proposal.warnings)
		fprintf(stderr, "weir: %s\n", *warning);
	return result;
}

COMMAND(suggest_command) = {
	.name = "suggest",
	.topic = TOPIC_CHOOSING,
	.operands = "CAPTURE|INTERFACE",
	.min_operands = 1,
	.max_operands = 1,
	.surplus_advice = "to watch for a time, write --for 10m",
	.summary = "propose rules from a capture, or from watching an interface",
	.examples = "  weir suggest eth0 --for 10m -o /etc/weir/weir.yaml\n"
		    "  weir suggest monday.pcap --local 192.0.2.1 --headroom 5x\n"
		    "  weir suggest monday.pcap --capacity 'tcp/443=4000 connections/s'\n",
	.options = { suggest_options, local_options },
	.run = run_suggest,
};
