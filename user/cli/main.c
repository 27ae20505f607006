#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"

enum { EXIT_INVALID_INPUT = 2 };

static const struct command *const commands[] = {
	&check_command, &up_command,   &status_command, &show_command,
	&set_command,	&down_command, &replay_command, &ban_command,
	&unban_command, &bans_command, &switch_command, &agent_command,
};

static void print_overview(FILE *out)
{
	fputs("weir keeps a server serving: it enforces limits in XDP and tc, before the stack.\n\n"
	      "Usage: weir COMMAND [OPTIONS]\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\n`weir COMMAND --help` shows a command's options, with examples.\n", out);
}

static const struct command *find_command(const char *name, struct error *error)
{
	struct choices choices = { .typed = name };

	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
		choices_add(&choices, commands[i]->name);
	}
	fail_invalid(error, "'%s' is not a command; %s", name, choices_advice(&choices));
	return NULL;
}

static int run(int count, char **words, struct error *error)
{
	CLEANUP(arguments_free) struct arguments arguments = { 0 };
	bool wants_help = strcmp(words[0], "help") == 0 || strcmp(words[0], "--help") == 0 ||
			  strcmp(words[0], "-h") == 0;

	if (strcmp(words[0], "--version") == 0) {
		puts("weir " WEIR_VERSION);
		return 0;
	}
	if (wants_help && count == 1) {
		print_overview(stdout);
		return 0;
	}

	const struct command *command = find_command(words[wants_help], error);

	if (!command ||
	    (!wants_help && arguments_parse(command, count - 1, words + 1, &arguments, error)))
		return -1;
	if (!wants_help && !option_value(&arguments, "help"))
		return command->run(&arguments, error);
	command_print_help(command);
	return 0;
}

int main(int argc, char **argv)
{
	struct error error = { 0 };

	if (argc < 2) {
		print_overview(stderr);
		return EXIT_INVALID_INPUT;
	}

	int result = run(argc - 1, argv + 1, &error);

	if ((fflush(stdout) || ferror(stdout)) && !result)
		result = fail(&error, "cannot write the output: %s", strerror(errno));
	if (!result)
		return EXIT_SUCCESS;
	fprintf(stderr, "%s%s\n", error.located ? "" : "weir: ", error.text);
	return error.invalid_input ? EXIT_INVALID_INPUT : EXIT_FAILURE;
}
