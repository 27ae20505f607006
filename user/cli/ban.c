// The commands ban and unban.
#include <stdio.h>
#include <string.h>

#include "cli/lockout.h"
#include "cli/reload.h"
#include "datapath/ban_table.h"
#include "plan/deeds.h"
#include "report/fleet.h"

static const struct option_spec ban_options[] = {
	{ "for", 0, "DURATION", "how long, like 10m (until it is lifted)", false },
	{ 0 },
};

static int parse_operand(const char *text, struct prefix *prefix, struct error *error)
{
	AUTO_FREE char *address_text = format_text("%.*s", (int)strcspn(text, "/"), text);
	char network[PREFIX_TEXT_BYTES];
	struct prefix address;
	uint64_t duration_ns;

	if (strcasecmp(text, "all") == 0)
		return fail_invalid(error,
				    "'all' is not an address; every one is in 0.0.0.0/0 ::/0");
	if (!duration_parse(text, &duration_ns, error))
		return fail_invalid(error, "'%s' is not an address; did you mean --for %s?", text,
				    text);
	if (prefix_parse(text, prefix, error))
		return -1;
	// As `ip address` prints one.
	if (!prefix_parse(address_text, &address, error) &&
	    prefix_first(&address) != prefix_first(prefix))
		fprintf(stderr, "%s stands for all of %s; for the one host, write %s.\n", text,
			prefix_format(prefix, network), address_text);
	return 0;
}

// Returns an array for the caller to free, or null.
static struct prefix *parse_operands(const struct arguments *arguments, struct error *error)
{
	struct prefix *prefixes = allocate_zeroed(arguments->operands.count, sizeof(*prefixes));

	for (size_t i = 0; i < arguments->operands.count; i++) {
		if (parse_operand(arguments->operands.items[i], &prefixes[i], error)) {
			free(prefixes);
			return NULL;
		}
	}
	return prefixes;
}

static int run_ban(const struct arguments *arguments, struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };
	AUTO_FREE struct prefix *prefixes = parse_operands(arguments, error);
	const char *duration = option_value(arguments, "for");
	json_auto_t *banned = json_array();
	json_auto_t *kept_longer = json_object();
	uint64_t duration_ns = 0;
	char text[PREFIX_TEXT_BYTES];

	if (!prefixes || (duration && duration_parse(duration, &duration_ns, error)) ||
	    running_edit_open(&edit, error) || running_edit_read(&edit, NULL, error))
		return -1;

	struct deed deed = { DEED_BAN, .done_ns = monotonic_ns() };

	deed.ends_ns = duration ? deed.done_ns + duration_ns : BAN_NEVER_ENDS;
	for (size_t i = 0; i < arguments->operands.count; i++) {
		prefix_format(&prefixes[i], text);
		if (rules_allow_all_of(&edit.rules, &prefixes[i]))
			return fail_invalid(error,
					    "%s is in allow, which no ban overrides; take it out "
					    "of allow first",
					    text);
		deed.prefix = prefixes[i];
		if (overrides_ban(edit.overrides, &deed.prefix, deed.ends_ns))
			overrides_record_deed(edit.overrides, &deed);
		else if (!json_object_set_new(kept_longer, text, json_true()))
			fprintf(stderr,
				"%s keeps the longer ban that it has; to shorten it, unban it "
				"first.\n",
				text);
		json_array_append_new(banned, json_string(text));
	}
	if (json_object_size(json_object_get(edit.overrides, "bans")) > MAX_MANUAL_BANS)
		return fail_invalid(
			error, "that makes more than %d bans by hand; put long lists in deny-files",
			MAX_MANUAL_BANS);
	if (running_edit_apply(&edit, option_value(arguments, "force"), error))
		return -1;

	json_auto_t *report = json_pack("{sO}", "banned", banned);

	if (print_if_json(arguments, report))
		return 0;
	for (size_t i = 0; i < json_array_size(banned); i++)
		if (!json_object_get(kept_longer, json_string_value(json_array_get(banned, i))))
			printf("%s is banned %s%s%s.\n",
			       json_string_value(json_array_get(banned, i)),
			       duration ? "for " : "until `weir unban`", duration ? duration : "",
			       edit.rules.dry_run ? DRY_RUN_CAVEAT : "");
	fleet_reach_print(edit.overrides, stdout);
	return 0;
}

static int check_not_covered(const json_t *overrides, const struct prefix *prefix,
			     struct error *error)
{
	AUTO_FREE struct manual_bans bans = { 0 };
	char inner[PREFIX_TEXT_BYTES], outer[PREFIX_TEXT_BYTES];

	overrides_list_bans(overrides, &bans);
	vector_for_each(ban, &bans)
		if (prefix_contains(&ban->prefix, prefix))
			return fail_invalid(error, "%s lies inside the ban of %s; lift that one",
					    prefix_format(prefix, inner),
					    prefix_format(&ban->prefix, outer));
	return 0;
}

static int run_unban(const struct arguments *arguments, struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };
	AUTO_FREE struct automatic_bans automatic = { 0 };
	AUTO_FREE struct prefix *prefixes = parse_operands(arguments, error);
	size_t count = arguments->operands.count, lifted = 0;

	if (!prefixes || running_edit_open(&edit, error) || running_edit_read(&edit, NULL, error))
		return -1;

	struct deed deed = { DEED_UNBAN, .done_ns = monotonic_ns() };

	for (size_t i = 0; i < count; i++) {
		deed.prefix = prefixes[i];
		lifted += overrides_unban(edit.overrides, &deed.prefix);
		overrides_record_deed(edit.overrides, &deed);
	}
	for (size_t i = 0; i < count; i++) {
		if (!check_not_covered(edit.overrides, &prefixes[i], error))
			continue;
		if (!lifted)
			return -1;
		fprintf(stderr, "%s too.\n", error->text);
	}

	for (size_t i = 0; i < count; i++)
		if (automatic_bans_lift((struct state){ .folder = edit.store.current },
					json_object_get(edit.manifest, "identities"),
					monotonic_ns(), &prefixes[i], &automatic, error))
			return -1;
	// Other hosts, or a command that was killed, may have left a ban that is not listed here.
	if ((lifted || edit.rules.fleet.node || store_was_interrupted(&edit.store)) &&
	    running_edit_apply(&edit, true, error))
		return -1;
	lifted += automatic.count;

	json_auto_t *report = json_pack("{sI}", "lifted", (json_int_t)lifted);

	if (print_if_json(arguments, report))
		return 0;
	printf(lifted ? "Bans lifted: %zu.\n" : "There was no such ban.\n", lifted);
	fleet_reach_print(edit.overrides, stdout);
	return 0;
}

COMMAND(ban_command) = {
	.name = "ban",
	.topic = TOPIC_BY_HAND,
	.operands = "ADDRESS...",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.summary = "shut addresses or prefixes out of every inbound service",
	.examples = "  weir ban 203.0.113.7 --for 10m\n"
		    "  weir ban 198.51.100.0/24 2001:db8:bad::/48\n",
	.options = { ban_options, lockout_options },
	.run = run_ban,
};

COMMAND(unban_command) = {
	.name = "unban",
	.topic = TOPIC_BY_HAND,
	.operands = "ADDRESS...",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.summary = "lift the bans on addresses or within prefixes",
	.examples = "  weir unban 203.0.113.7\n"
		    "  weir unban 0.0.0.0/0 ::/0     # all of them\n",
	.run = run_unban,
};
