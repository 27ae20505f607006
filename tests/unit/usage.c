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
		{ "weir up absent0 --mode fast --total '1 pps'",
		  "*native, generic or tc, not 'fast'" },
		{ "weir up rules.yaml", "*name a rules file with -c*" },
		{ "weir up absent0 --per-source 100/s", "*--per-source*packets/s*" },
		{ "weir up -c rules.yaml --total '1 pps'", "*stands in for a rules file*" },
		{ "weir up --confirm-within soon", "*--confirm-within*" },
		{ "weir switch dns maybe", "*off, on or auto*" },
		{ "weir unban --reason ' '", "*--reason is empty*" },
		{ "weir why example.com", "*example.com*" },
		{ "weir why 100.64.0.0/24", "*is a network*" },
		{ "weir why 198.18.0.1 --port http", "*--port is a number*" },
		{ "weir why 198.18.0.1 --local 2001:db8::2", "*same IP version*" },
		{ "weir suggest absent0 10m", "*'10m'*write --for 10m" },
		{ "weir fleet push -c rules.yaml", "*rules.yaml names no fleet*" },
		{ "weir fleet status rules.yaml -c rules.yaml", "*with -c" },
		{ "weir fleet xyzzy", "!(*reload*)" },
		{ "weir fleet stauts", "*did you mean status?*" },
		{ "weir fleet status --force -c rules.yaml", "*has no --force*" },
		{ "weir fleet restore -c rules.yaml", "*weir fleet restore REVISION*" },
	};

	scratch_write("rules.yaml", "services: {dns: {match: udp/53}}");
	for_each_case(wrong, cases)
		expect_shell((*wrong)[0], 2, .err = (*wrong)[1]);
}

Test(usage, an_agent_with_wrong_options_starts_nothing)
{
	static const struct shell_case cases[] = {
		{ "weir agent --listen 70000", 2, .err = "*no port 70000*" },
		{ "weir agent --listen-name edge.test", 2, .err = "*needs --listen*" },
		{ "weir agent --admit admit.sock", 2, .err = "*is not a path or ADDRESS:PORT*" },
		{ "weir agent --admit-group nogroup", 2, .err = "*needs --admit*" },
		{ "weir agent --json", 2, .err = "*no option --json*" },
		{ "weir agent --help", .out = "!(*--json*)" },
		{ .line = "test ! -e $WEIR_RUN_DIR" },
	};

	expect_shell_cases(cases);
}

Test(usage, reports_say_when_weir_is_not_running)
{
	static const char *const lines[] = { "weir status", "weir show", "weir why 198.18.0.1" };

	for_each_case(line, lines)
		expect_shell(*line, 1, .err = "*not running*weir up*");
}
