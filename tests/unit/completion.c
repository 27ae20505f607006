// Completion in bash. tests/e2e/completion.sh has that of interfaces and of running names.
#include "../support/scratch.h"
#include "../support/shell.h"

TestSuite(completion, .init = scratch_enter, .fini = scratch_remove);

Test(completion, offers_commands_options_and_files)
{
	static const char *const cases[][2] = {
		{ "weir ba", "ban bans" },
		{ "weir help dow", "down" },
		{ "weir --v", "--version" },
		{ "weir up --per", "--per-network --per-source" },
		{ "weir down -", "--force --help --json --keep" },
		{ "weir up --mode ", "generic native tc" },
		{ "weir up --mode=n", "native" },
		{ "weir fleet pu", "pull push" },
		{ "weir agent --report-group nogr", "nogroup" },
		{ "weir up --total ", "" },
		{ "weir nonsense ", "" },
		{ "weir switch ", "" },
		{ "weir up -c ru", "rules.yaml" },
		{ "weir check ru", "rules.yaml" },
		{ "weir replay -c rules.yaml --dry-run mo", "monday.pcap" },
	};

	expect_shell("touch rules.yaml monday.pcap");
	for_each_case(typed, cases) {
		AUTO_FREE char *line =
			format_text("\"$ROOT\"/tests/tools/offers '%s'", (*typed)[0]);

		expect_shell(line, .out = (*typed)[1]);
	}
}
