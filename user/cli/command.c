#include "cli/command.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "rules/differences.h"

enum { LEAST_HELP_COLUMN = 26 };

static const struct option_spec common_options[] = {
	{ "json", 0, NULL, "report as JSON", false },
	{ "help", 'h', NULL, "show this help", false },
	{ 0 },
};

static const struct option_spec *const json_option = &common_options[0];

// Returns null past the last option.
static const struct option_spec *option_at(const struct command *command, size_t index)
{
	for (size_t table = 0; table <= MAX_OPTION_TABLES; table++) {
		const struct option_spec *spec =
			table < MAX_OPTION_TABLES ? command->options[table] : common_options;

		for (; spec && spec->name; spec++)
			if (!(command->makes_no_report && spec == json_option) && !index--)
				return spec;
	}
	return NULL;
}

// getopt_long() would take any unique abbreviation, which a new option could later break.
static const struct option_spec *find_option(const struct command *command, const char *word,
					     const char **attached_value, struct error *error)
{
	bool is_long = word[1] == '-';
	size_t length = is_long ? strcspn(word + 2, "=") : 0;
	AUTO_FREE char *name = format_text("%.*s", (int)length, word + 2);
	struct choices choices = { .typed = is_long ? name : word + 1 };
	const struct option_spec *spec;

	for (size_t i = 0; (spec = option_at(command, i)); i++) {
		if (is_long ? strcmp(spec->name, name) == 0 : spec->letter == word[1]) {
			const char *rest = word + 2 + length;

			*attached_value = *rest ? rest + is_long : NULL;
			return spec;
		}
		choices_add(&choices, spec->name);
	}
	if (choices.nearest)
		fail_invalid(error, "%s has no option %s; did you mean --%s?", command->name, word,
			     choices.nearest);
	else
		fail_invalid(error, "%s has no option %s; see `weir %s --help`", command->name,
			     word, command->name);
	return NULL;
}

static int add_option(const struct option_spec *spec, const char *value,
		      struct arguments *arguments, struct error *error)
{
	if (spec->value_name && !value)
		return fail_invalid(error, "--%s needs a value: %s", spec->name, spec->value_name);
	if (!spec->value_name && value)
		return fail_invalid(error, "--%s takes no value", spec->name);
	if (spec->value_name && !spec->repeats && option_value(arguments, spec->name))
		return fail_invalid(error, "--%s is given twice; keep one", spec->name);
	*vector_append(&arguments->options) = (struct given_option){ spec, value ? value : "" };
	return 0;
}

static int check_operands(const struct command *command, const struct arguments *arguments,
			  struct error *error)
{
	size_t count = arguments->operands.count;
	const char *advice =
		command->surplus_advice ? command->surplus_advice : "quote a value that has spaces";

	if (option_value(arguments, "help"))
		return 0;
	if (count > command->max_operands)
		return fail_invalid(error, "'%s' is one word too many for `weir %s%s%s`%s%s",
				    arguments->operands.items[command->max_operands], command->name,
				    command->operands[0] ? " " : "", command->operands,
				    command->max_operands ? "; " : "",
				    command->max_operands ? advice : "");
	if (count < command->min_operands)
		return fail_invalid(error, "write `weir %s %s`; see `weir %s --help`",
				    command->name, command->operands, command->name);
	return 0;
}

int arguments_parse(const struct command *command, int count, char **words,
		    struct arguments *arguments, struct error *error)
{
	bool options_ended = false;

	for (int i = 0; i < count; i++) {
		const char *word = words[i], *value = NULL;

		if (options_ended || word[0] != '-' || !word[1] ||
		    isdigit((unsigned char)word[1])) {
			*vector_append(&arguments->operands) = word;
			continue;
		}
		options_ended = strcmp(word, "--") == 0;
		if (options_ended)
			continue;

		const struct option_spec *spec = find_option(command, word, &value, error);

		if (spec && spec->value_name && !value && i + 1 < count)
			value = words[++i];
		if (!spec || add_option(spec, value, arguments, error))
			return -1;
	}
	return check_operands(command, arguments, error);
}

void arguments_free(struct arguments *arguments)
{
	free(arguments->options.items);
	free((void *)arguments->operands.items);
}

const char *option_value(const struct arguments *arguments, const char *name)
{
	vector_for_each(option, &arguments->options)
		if (strcmp(option->spec->name, name) == 0)
			return option->value;
	return NULL;
}

// The option as its line of the help begins, for the caller to free.
static char *option_synopsis(const struct option_spec *spec)
{
	const char short_form[] = { '-', spec->letter, ',', '\0' };

	return format_text("  %3s --%s %s", spec->letter ? short_form : "", spec->name,
			   spec->value_name ? spec->value_name : "");
}

static int help_column(const struct command *command)
{
	const struct option_spec *spec;
	int column = LEAST_HELP_COLUMN;

	for (size_t i = 0; (spec = option_at(command, i)); i++) {
		AUTO_FREE char *synopsis = option_synopsis(spec);

		column = MAX(column, (int)strlen(synopsis) + 1);
	}
	return column;
}

void command_print_help(const struct command *command)
{
	const struct option_spec *spec;
	int column = help_column(command);

	printf("Usage: weir %s [OPTIONS]%s%s\n\n%c%s.\n\nOptions:\n", command->name,
	       command->operands[0] ? " " : "", command->operands,
	       toupper((unsigned char)command->summary[0]), command->summary + 1);
	for (size_t i = 0; (spec = option_at(command, i)); i++) {
		AUTO_FREE char *synopsis = option_synopsis(spec);

		printf("%-*s %s%s\n", column, synopsis, spec->help,
		       spec->repeats ? " (repeatable)" : "");
	}
	printf("\nExamples:\n%s", command->examples);
}

bool print_if_json(const struct arguments *arguments, const json_t *report)
{
	if (!option_value(arguments, "json"))
		return false;
	json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	return true;
}

void print_document(const struct arguments *arguments, const struct node *document)
{
	json_auto_t *report = document_to_json(document);
	AUTO_FREE char *text = document_format(document);

	if (!print_if_json(arguments, report))
		fputs(text, stdout);
}
