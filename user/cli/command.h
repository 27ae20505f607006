// A command, its options and their parsing. One table of options feeds both parsing and help.
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/memory.h"

#define DRY_RUN_CAVEAT ", but the dry run refuses nothing"

struct option_spec {
	const char *name; // null ends a table
	char letter;
	const char *value_name; // null for a flag
	const char *help;
	bool repeats;
};

struct given_option {
	const struct option_spec *spec;
	const char *value;
};

struct arguments {
	VECTOR(struct given_option) options;
	VECTOR(const char *) operands;
};

enum { MAX_OPTION_TABLES = 4, ANY_NUMBER = 1000000 };

// The overview groups commands by these.
enum topic {
	TOPIC_CHANGING,
	TOPIC_SEEING,
	TOPIC_BY_HAND,
	TOPIC_CHOOSING,
	TOPIC_RUNNING,
	TOPIC_COUNT
};

struct command {
	const char *name;
	enum topic topic;
	bool leads_topic; // is listed first
	const char *operands;
	size_t min_operands;
	size_t max_operands;
	const char *surplus_advice; // for one operand too many, if not to quote it
	bool makes_no_report;	    // and so has no --json
	const char *summary;
	const char *examples;
	const struct option_spec *options[MAX_OPTION_TABLES];
	int (*run)(const struct arguments *arguments, struct error *error);
};

// Defines a command. The linker gathers them all into one table, which main.c reads.
#define COMMAND(variable) \
	static const struct command variable; \
	static const struct command *const variable##_entry \
		__attribute__((used, section("weir_commands"))) = &(variable); \
	static const struct command variable

// Every command takes --help besides its own options, and --json if it reports.
int arguments_parse(const struct command *command, int count, char **words,
		    struct arguments *arguments, struct error *error);
void arguments_free(struct arguments *arguments);

// The option's value, "" for a flag, or null if it was not given.
const char *option_value(const struct arguments *arguments, const char *name);

void command_print_help(const struct command *command);

// Prints `report` and returns true if --json was given.
bool print_if_json(const struct arguments *arguments, const json_t *report);

struct node;

// As a rules file, or as JSON.
void print_document(const struct arguments *arguments, const struct node *document);
