#include "cli/rule_source.h"

#include <string.h>
#include <unistd.h>

#define SERVICE_NAME "main"

enum {
	OPTION_CONFIG,
	OPTION_DRY_RUN,
	OPTION_MATCH,
	OPTION_PER_SOURCE,
	OPTION_PER_NETWORK,
	OPTION_TOTAL,
	OPTION_ALLOW,
	OPTION_DENY,
	OPTION_COUNT
};

const struct option_spec rule_options[OPTION_COUNT + 1] = {
	[OPTION_CONFIG] = { "config", 'c', "FILE", "the rules file (" DEFAULT_RULES_PATH ")",
			    false },
	[OPTION_DRY_RUN] = { "dry-run", 0, NULL, "count what would be refused; refuse nothing",
			     false },
	[OPTION_MATCH] = { "match", 0, "MATCH", "with no file: what to limit, like udp/53", true },
	[OPTION_PER_SOURCE] = { "per-source", 0, "RATE", "with no file: a rate for each source",
				false },
	[OPTION_PER_NETWORK] = { "per-network", 0, "RATE",
				 "with no file: a rate for each /24 or /48", false },
	[OPTION_TOTAL] = { "total", 0, "RATE", "with no file: a rate for all sources together",
			   false },
	[OPTION_ALLOW] = { "allow", 0, "PREFIX", "with no file: never refuse these", true },
	[OPTION_DENY] = { "deny", 0, "PREFIX", "with no file: drop these on arrival", true },
};

// The container under `key`, made if it is missing.
static struct node *descend(struct arena *arena, struct node *map, const char *key,
			    enum node_kind kind, const char *source)
{
	if (!node_get(map, key))
		node_set(arena, map, key, node_new(arena, kind, source));
	return node_get(map, key);
}

static int add_option(struct rules *rules, const struct given_option *option, struct error *error)
{
	struct arena *arena = &rules->arena;
	const char *name = option->spec->name;
	const char *source = arena_format(arena, "--%s", name);
	ptrdiff_t which = option->spec - rule_options;
	struct node *parent = rules->document;

	for (const char *c = option->value; *c; c++)
		if (*c < ' ' || *c > '~')
			return fail_invalid(
				error, "%s: the value has a character that is not ASCII", source);
	if (which != OPTION_ALLOW && which != OPTION_DENY)
		parent = descend(arena, descend(arena, parent, "services", NODE_MAP, source),
				 SERVICE_NAME, NODE_MAP, source);
	if (option->spec->repeats) {
		struct node *list = descend(arena, parent, name, NODE_LIST, source);

		for (char *rest = arena_copy_text(arena, option->value); rest;)
			node_append(arena, list,
				    node_new_scalar(arena, strsep(&rest, ","), source));
		return 0;
	}

	struct node *limit = descend(arena, descend(arena, parent, "limits", NODE_MAP, source),
				     name, NODE_MAP, source);

	if (which != OPTION_TOTAL)
		node_set(arena, limit, "per",
			 node_new_scalar(arena, name + strlen("per-"), source));
	node_set(arena, limit, "rate", node_new_scalar(arena, option->value, source));
	return 0;
}

static bool stands_for_a_rule(const struct option_spec *spec)
{
	for (size_t i = OPTION_MATCH; i < OPTION_COUNT; i++)
		if (spec == &rule_options[i])
			return true;
	return false;
}

static int parse_options(const struct arguments *arguments, const char *path, struct rules *rules,
			 struct error *error)
{
	vector_for_each(option, &arguments->options) {
		if (!stands_for_a_rule(option->spec))
			continue;
		if (path && access(path, F_OK) != 0 && strchr(path, '/'))
			return fail_invalid(error,
					    "'%s' is not a file; quote a rate, like --per-source "
					    "'100 packets/s'",
					    path);
		if (path)
			return fail_invalid(
				error, "--%s stands in for a rules file; write it in %s instead",
				option->spec->name, path);
		if (!rules->document)
			rules->document = node_new(&rules->arena, NODE_MAP, "the options");
		if (add_option(rules, option, error))
			return -1;
	}

	struct node *service = node_get(node_get(rules->document, "services"), SERVICE_NAME);

	if (service && !node_get(service, "match"))
		node_set(&rules->arena, service, "match",
			 node_new_scalar(&rules->arena, "any", "--match"));
	return 0;
}

int rule_source_parse(const struct arguments *arguments, const char **path, struct rules *rules,
		      struct error *error)
{
	const char *configured = option_value(arguments, "config");

	if (*path && configured)
		return fail_invalid(error, "both %s and %s are named; keep one", *path, configured);
	if (configured)
		*path = configured;
	if (parse_options(arguments, *path, rules, error))
		return -1;
	if (!rules->document && !*path && access(DEFAULT_RULES_PATH, F_OK) != 0)
		return fail_invalid(
			error,
			"there is no " DEFAULT_RULES_PATH "; write it, name another with -c "
			"FILE, or give options like --match udp/53 --per-source '100 packets/s'");
	if (!*path)
		*path = DEFAULT_RULES_PATH;
	if (!rules->document && rules_parse_file(rules, *path, error))
		return -1;
	if (option_value(arguments, "dry-run") && rules->document->kind == NODE_MAP)
		node_set(&rules->arena, rules->document, "dry-run",
			 node_new_scalar(&rules->arena, "true", "--dry-run"));
	return 0;
}

int rule_source_read(const char *path, struct rules *rules, struct error *error)
{
	return rules_read(rules, error) ? -1 : rules_read_files(rules, path, error);
}
