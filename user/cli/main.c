#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/colour.h"
#include "base/text.h"
#include "cli/command.h"

enum { EXIT_INVALID_INPUT = 2 };

extern const struct command *const commands[] __asm__("__start_weir_commands");
extern const struct command *const commands_end[] __asm__("__stop_weir_commands");

static void print_commands(enum topic topic, bool leading, FILE *out)
{
	for (const struct command *const *command = commands; command < commands_end; command++)
		if ((*command)->topic == topic && (*command)->leads_topic == leading)
			fprintf(out, "  %-8s  %s\n", (*command)->name, (*command)->summary);
}

static void print_overview(FILE *out)
{
	static const char *const headings[TOPIC_COUNT] = {
		[TOPIC_CHANGING] = "Change the rules",
		[TOPIC_SEEING] = "See what it does",
		[TOPIC_BY_HAND] = "Step in by hand",
		[TOPIC_CHOOSING] = "Choose and try rules",
		[TOPIC_RUNNING] = "Run it",
	};

	fputs("weir keeps a server serving: it enforces limits in XDP and tc, before the stack.\n\n"
	      "Usage: weir COMMAND [OPTIONS]\n",
	      out);
	for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
		fprintf(out, "\n%s:\n", headings[topic]);
		print_commands(topic, true, out);
		print_commands(topic, false, out);
	}
	fputs("\n`weir COMMAND --help` shows a command's options, with examples.\n`weir --version` "
	      "shows the version.\n",
	      out);
}

// What other tools have taught people to type.
static const char *habitual(const char *name)
{
	static const char *const words[][2] = {
		{ "start", "up" },	    { "reload", "up" },	  { "restart", "up" },
		{ "apply", "up" },	    { "stop", "down" },	  { "block", "ban" },
		{ "unblock", "unban" },	    { "log", "events" },  { "logs", "events" },
		{ "undo", "rollback" },	    { "list", "status" }, { "test", "check" },
		{ "version", "--version" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		if (strcmp(words[i][0], name) == 0)
			return words[i][1];
	return NULL;
}

static const struct command *find_command(const char *name, struct error *error)
{
	struct choices choices = { .typed = name };

	for (const struct command *const *command = commands; command < commands_end; command++) {
		if (strcmp((*command)->name, name) == 0)
			return *command;
		choices_add(&choices, (*command)->name);
	}
	if (name[0] == '-')
		fail_invalid(error, "options come after the command, like `weir status --json`; "
				    "`weir --help` lists the commands");
	else if (habitual(name))
		fail_invalid(error, "'%s' is not a command; did you mean %s?", name,
			     habitual(name));
	else
		fail_invalid(error, "'%s' is not a command; %s", name,
			     choices.nearest ? choices_advice(&choices)
					     : "`weir --help` lists them");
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

// Left to itself, jansson drops a member in silence when memory runs out.
static void *allocate_for_json(size_t bytes)
{
	return must_exist(malloc(bytes));
}

int main(int argc, char **argv)
{
	struct error error = { 0 };

	// Otherwise what spawn_weir() starts is named "exe".
	prctl(PR_SET_NAME, "weir");
	json_set_alloc_funcs(allocate_for_json, free);
	// A heap for each thread would reserve 64 MiB, and fast bins make a large report slow to
	// free.
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MXFAST, 0);

	if (argc < 2) {
		print_overview(stderr);
		return EXIT_INVALID_INPUT;
	}

	int result = run(argc - 1, argv + 1, &error);

	if ((fflush(stdout) || ferror(stdout)) && !result)
		result = fail(&error, "cannot write the output: %s", strerror(errno));
	if (!result)
		return EXIT_SUCCESS;
	fprintf(stderr, "%s%s%s%s\n", colour(stderr, STYLE_BAD),
		error.located ? "" : "weir: ", error.text, colour(stderr, STYLE_PLAIN));
	return error.invalid_input ? EXIT_INVALID_INPUT : EXIT_FAILURE;
}
