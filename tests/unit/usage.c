// Help, and what the command line says of wrong words.
#include "../support/scratch.h"
#include "../support/shell.h"

TestSuite(usage, .init = scratch_enter, .fini = scratch_remove);

Test(usage, help_and_version)
{
	static const struct shell_case cases[] = {
		{ "weir --version", .out = "weir [0-9]*.[0-9]*.[0-9]*" },
		{ "weir help up", .out = "Usage: weir up *--mode*" },
		{ "weir", 2, .out = "", .err = "*\nUsage: weir COMMAND*" },
		{ "weir --help >/dev/full", 1, .err = "*cannot write the output*" },
	};

	expect_shell_cases(cases);
}

Test(usage, every_command_has_help_with_examples)
{
	AUTO_FREE char *overview = shell_output("weir --help", .out = "*\n  check  *\n  agent  *");

	for (const char *row = overview; (row = strstr(row, "\n  "));) {
		row += strlen("\n  ");

		AUTO_FREE char *name = format_text("%.*s", (int)strcspn(row, " "), row);
		AUTO_FREE char *line = format_text("weir %s --help", name);
		AUTO_FREE char *help =
			format_text("Usage: weir %s *--help*Examples:*weir %s*", name, name);

		expect_shell(line, .out = help);
	}
}

Test(usage, mistakes_exit_2_with_advice)
{
	static const char *const cases[][2] = {
		{ "weir stats", "weir: 'stats' is not a command; did you mean*status*" },
		{ "weir stop", "*did you mean down?" },
		{ "weir --json status", "*options come after the command*" },
		{ "weir check --match tcp/80 --per-source 100 packets/s", "*quote a rate*" },
		{ "weir ban 198.18.0.1 10m", "*did you mean --for 10m?" },
		{ "weir set dns each rate '1 pps'", "*dns.each-client*" },
		{ "weir up --per-sorce 1", "*no option --per-sorce; did you mean --per-source?" },
		{ "weir up server0 --match", "*--match needs a value*" },
		{ "weir status --json=yes", "*--json takes no value" },
		{ "weir up --mode native --mode generic", "*--mode is given twice*" },
		{ "weir down now", "*'now' is one word too many*" },
		{ "weir replay", "*weir replay CAPTURE*" },
		{ "weir set rate", "*weir set *KEY VALUE*" },
	};

	for_each_case(wrong, cases)
		expect_shell((*wrong)[0], 2, .err = (*wrong)[1]);
}
