#include "report/notices.h"

#include <inttypes.h>
#include <net/if.h>
#include <string.h>

#include "base/printable.h"
#include "report/fleet.h"
#include "report/lists.h"
#include "weir/reasons.h"

static bool print_if_unprotected(const json_t *interface, FILE *out)
{
	const char *name = json_text_at(interface, "name"),
		   *refusal = json_text_at(interface, "refusal");

	if (json_flag_at(interface, "attached"))
		return false;
	fprintf(out, "%s: %sNOT PROTECTED%s: ", name, colour(out, STYLE_BAD),
		colour(out, STYLE_PLAIN));
	if (!if_nametoindex(name) && !json_text_at(interface, "renamed_to"))
		fputs("it does not exist; the agent attaches it when it does\n", out);
	else if (refusal)
		fprintf(out, "%s\n", refusal);
	else
		fprintf(out, "%s; run `weir reattach`, or the agent\n",
			json_flag_at(interface, "outranked")
				? "another tc filter has come before weir's"
				: "it is new, or has lost a hook");
	return true;
}

void unprotected_print(const json_t *interfaces, FILE *out)
{
	for (size_t i = 0; i < json_array_size(interfaces); i++)
		print_if_unprotected(json_array_get(interfaces, i), out);
}

void differences_print(const json_t *lines, FILE *out)
{
	enum { MOST_LINES = 12 };
	size_t count = json_array_size(lines);

	for (size_t i = 0; i < count && i < MOST_LINES; i++) {
		AUTO_FREE char *line =
			format_text("%s", json_string_value(json_array_get(lines, i)));

		fprintf(out, "  %s\n", text_make_printable(line));
	}
	if (count > MOST_LINES)
		fprintf(out, "  and %zu more changes\n", count - MOST_LINES);
}

void interfaces_print(const json_t *interfaces, FILE *out)
{
	const json_t *interface;
	size_t i;

	json_array_foreach(interfaces, i, interface) {
		const char *why = json_text_at(interface, "why");
		const char *new_name = json_text_at(interface, "renamed_to");
		const char *lower = json_text_at(interface, "stacked_on");

		if (print_if_unprotected(interface, out))
			continue;
		fputs(json_text_at(interface, "name"), out);
		if (new_name)
			fprintf(out, " (now %s)", new_name);
		fprintf(out, ": %s XDP", json_text_at(interface, "mode"));
		if (why)
			fprintf(out, " (%s)", why);
		if (json_flag_at(interface, "ingress"))
			fputs(", and tc", out);
		else if (json_flag_at(interface, "egress"))
			fputs(", and tc for what leaves", out);
		fputc('\n', out);
		if (json_flag_at(interface, "displaced"))
			fputs("  Another has taken its name in the rules, so it is protected only "
			      "until the next `weir up`.\n",
			      out);
		if (lower)
			fprintf(out,
				"  It is stacked on %s, so their packets are charged twice. Name "
				"only one of them.\n",
				lower);
		if (json_flag_at(interface, "bridge_changed"))
			fputs("  Its bridge has changed, so divert and busy may not hold; run "
			      "`weir reattach`, or the agent.\n",
			      out);
		else if (json_flag_at(interface, "cannot_divert"))
			fputs("  It is a bridge's port under br_netfilter, so divert and busy "
			      "reject instead. Attach weir to the bridge.\n",
			      out);
	}
}

static char *join(const json_t *words, const char *separator)
{
	char *joined = NULL;
	size_t bytes, i;
	FILE *stream = must_exist(open_memstream(&joined, &bytes));
	const json_t *word;

	json_array_foreach(words, i, word)
		fprintf(stream, "%s%s", i ? separator : "", json_string_value(word));
	fclose(stream);
	return joined;
}

void agent_print(const json_t *agent, FILE *out)
{
	AUTO_FREE char *inactive = join(json_object_get(agent, "inactive"), ", ");

	if (json_flag_at(agent, "needs_restart"))
		fprintf(out,
			"The agent is stuck or from before an upgrade, so these are inactive: %s. "
			"Restart it.\n",
			inactive);
	else if (inactive[0])
		fprintf(out,
			"No agent is running, so these are inactive: %s. Start `weir agent`.\n",
			inactive);
}

char *trial_describe(const json_t *report)
{
	uint64_t seconds = json_count_at(report, "confirm_within_s");
	char left[SECONDS_TEXT_BYTES];

	if (!json_object_get(report, "confirm_within_s"))
		return NULL;
	if (!seconds)
		return format_text("The time to confirm these rules is up; run `weir rollback`.");
	return format_text("Run `weir confirm` within %s, or these rules are rolled back.",
			   seconds_format(seconds, left));
}

void trial_print(const json_t *report, FILE *out)
{
	AUTO_FREE char *trial = trial_describe(report);

	if (trial)
		fprintf(out, "%s%s%s\n", colour(out, STYLE_WARNING), trial,
			colour(out, STYLE_PLAIN));
}

void interruption_print(const json_t *report, FILE *out)
{
	if (json_flag_at(report, "interrupted"))
		fputs("A command was interrupted, so other rules than these may be in force. Run "
		      "`weir reattach`.\n",
		      out);
}

char *limit_describe(const json_t *limit)
{
	static const char *const parts[][3] = {
		{ "rate", "", "" },	     { "concurrent", "at most ", " open" },
		{ "per", " per ", "" },	     { "scope", " for the ", "" },
		{ "algorithm", ", ", "" },   { "warm_up", ", warm-up ", "" },
		{ "queue", ", queue ", "" },
	};
	AUTO_FREE char *per = join(json_object_get(limit, "per"), " and ");
	char *text = NULL;
	size_t bytes;
	FILE *stream = must_exist(open_memstream(&text, &bytes));

	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
		const char *value =
			strcmp(parts[i][0], "per") == 0 ? per : json_text_at(limit, parts[i][0]);

		if (value && value[0])
			fprintf(stream, "%s%s%s", parts[i][1], value, parts[i][2]);
	}
	if (json_flag_at(limit, "dry_run"))
		fputs(", dry run", stream);
	fclose(stream);
	return text;
}

// A long list is cut between its items, since part of a port's number would name another port.
static int shown_length_of(const char *match)
{
	enum { MOST_SHOWN = 40 };
	const char *comma = strlen(match) > MOST_SHOWN ? memrchr(match, ',', MOST_SHOWN + 1) : NULL;

	return (int)(comma ? (size_t)(comma - match) : strlen(match));
}

static void add_match(struct table *table, const json_t *service)
{
	AUTO_FREE char *match = join(json_object_get(service, "match"), ", ");
	int shown = shown_length_of(match);
	const char *position = json_text_at(service, "switch");
	bool is_switched = position && strcmp(position, "auto") != 0;
	uint64_t open = json_count_at(service, "concurrent");
	AUTO_FREE char *connections = open ? format_text(", %" PRIu64 " open", open) : NULL;

	table_add(table, "%.*s%s%s%s%s%s", shown, match, match[shown] ? ", ..." : "",
		  strcmp(json_text_at(service, "direction"), "out") == 0 ? " outbound" : "",
		  open ? connections : "", is_switched ? ", switched " : "",
		  is_switched ? position : "");
}

static void add_refusals(struct table *table, uint64_t refused, uint64_t would_refuse)
{
	table_add_count(table, refused);
	table_style(table, refused ? STYLE_BAD : STYLE_PLAIN);
	if (would_refuse) {
		table_add_count(table, would_refuse);
		table_style(table, STYLE_WARNING);
	}
	table_end_row(table);
}

static void add_tally(struct table *table, const json_t *tally)
{
	table_add_count(table, json_count_at(tally, "passed"));
	add_refusals(table, json_count_at(tally, "refused"), json_count_at(tally, "would_refuse"));
}

// A row for each limit of a service or of the top level, and for each other reason that it has.
static void add_reasons(struct table *table, const json_t *owner)
{
	json_t *limits = json_object_get(owner, "limits"), *value;
	json_t *reasons = json_object_get(owner, "reasons");
	json_t *dry_reasons = json_object_get(owner, "would_refuse_reasons");
	json_auto_t *names = json_copy(limits);
	const char *name;

	json_object_update_missing(names, reasons);
	json_object_update_missing(names, dry_reasons);
	json_object_foreach(names, name, value) {
		AUTO_FREE char *rule = limit_describe(value);

		table_add(table, "  %s", name);
		table_add(table, "%s", rule);
		table_add(table, "%s", "");
		add_refusals(table, json_count_at(reasons, name), json_count_at(dry_reasons, name));
	}
}

static void print_counts(const json_t *snapshot, FILE *out)
{
	static const char *const headings[] = { "SERVICE", "RULE", "PASSED", "REFUSED",
						"WOULD REFUSE" };
	struct table table = { .alignments = "llrrr" };
	const char *name;
	json_t *entry;

	table_add_headings(&table, headings);
	json_object_foreach(json_object_get(snapshot, "services"), name, entry) {
		table_add(&table, "%s", name);
		add_match(&table, entry);
		add_tally(&table, entry);
		add_reasons(&table, entry);
	}
	json_object_foreach(json_object_get(snapshot, "budgets"), name, entry) {
		if (!json_count_at(entry, "passed") && !json_count_at(entry, "refused"))
			continue;
		table_add(&table, "(%s)", name);
		table_add(&table, "built-in budget");
		add_tally(&table, entry);
	}
	table_add(&table, "all traffic");
	table_add(&table, "%s", json_flag_at(snapshot, "dry_run") ? "dry run" : "");
	add_tally(&table, snapshot);
	add_reasons(&table, snapshot);
	table_print(&table, out);
}

static void print_evictions(const json_t *owner, const char *service, FILE *out)
{
	const char *name;
	json_t *limit;

	json_object_foreach(json_object_get(owner, "limits"), name, limit)
		if (json_count_at(limit, "evicted"))
			fprintf(out, "  %s%s%s: %" PRIu64 "\n", service, service[0] ? "." : "",
				name, json_count_at(limit, "evicted"));
}

static void print_counted_time(const json_t *snapshot, FILE *out)
{
	char ago[SECONDS_TEXT_BYTES];

	if (json_object_get(snapshot, "counted_s"))
		fprintf(out, "Counted since weir came up, %s ago.\n",
			seconds_format(json_count_at(snapshot, "counted_s"), ago));
}

static void print_table_pressure(const json_t *snapshot, FILE *out)
{
	const json_t *table = json_object_get(snapshot, "table");
	uint64_t memory_bytes = json_count_at(snapshot, "memory_bytes");
	const char *name;
	json_t *service;

	fprintf(out, "Counts are packets. Table: %" PRIu64 " slots, %" PRIu64 " evictions.",
		json_count_at(table, "capacity"), json_count_at(table, "evictions"));
	if (memory_bytes)
		fprintf(out, " Memory: %.1f MiB.", (double)memory_bytes / (1 << 20));
	fputc('\n', out);
	if (!json_count_at(table, "evictions"))
		return;
	fputs("The table forgot buckets that were not yet full again. Heavy senders are still\n"
	      "held, but a slow limit can let a forgotten source start afresh; if that matters,\n"
	      "raise `capacity`.\n",
	      out);
	print_evictions(snapshot, "", out);
	json_object_foreach(json_object_get(snapshot, "services"), name, service)
		print_evictions(service, name, out);
}

static void print_events(const json_t *snapshot, FILE *out)
{
	if (json_count_at(snapshot, "bans"))
		fprintf(out, "Bans in force: %" PRIu64 ".\n", json_count_at(snapshot, "bans"));
	if (json_text_at(snapshot, "lost_state"))
		fprintf(out, "At `weir up`, %s.\n", json_text_at(snapshot, "lost_state"));
	if (json_flag_at(snapshot, "unsaved"))
		fputs("Some bans or switches could not be stored, and a reboot would lose them. "
		      "Make "
		      "room on the disk, and run `weir up`.\n",
		      out);
	for (enum fixed_counter i = 0; i < FIXED_COUNTER_COUNT; i++) {
		const struct fixed_counter_row *row = fixed_counter_row(i);
		uint64_t count =
			row->note ? json_count_at(json_object_get(snapshot, "events"), row->name)
				  : 0;

		if (count)
			fprintf(out, "%s: %" PRIu64 ".\n", row->note, count);
	}
}

void snapshot_print(const json_t *snapshot, FILE *out)
{
	const json_t *interfaces = json_object_get(snapshot, "interfaces");

	interfaces_print(interfaces, out);
	interruption_print(snapshot, out);
	agent_print(json_object_get(snapshot, "agent"), out);
	trial_print(snapshot, out);
	lists_print_problems(snapshot, out);
	fleet_print(snapshot, out);
	if (interfaces)
		fputc('\n', out);
	print_counts(snapshot, out);
	sources_print(snapshot, out);
	contests_print(snapshot, out);
	protection_print(snapshot, out);
	fputc('\n', out);
	print_counted_time(snapshot, out);
	print_table_pressure(snapshot, out);
	print_events(snapshot, out);
}
