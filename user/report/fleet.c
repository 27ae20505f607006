#include "report/fleet.h"

#include <inttypes.h>
#include <string.h>

#include "report/run_dir.h"
#include "report/table.h"

json_t *fleet_summary(const struct overrides *overrides, const json_t *from_agent)
{
	if (!overrides->fleet_name)
		return NULL;

	json_t *summary = json_pack("{ss sI sb}", "name", overrides->fleet_name, "revision",
				    (json_int_t)overrides->revision.number, "connected", false);

	if (overrides->revision.local_part && !overrides->revision.number)
		json_object_set_new(summary, "carried", json_true());
	json_object_update(summary, (json_t *)from_agent);
	return summary;
}

void fleet_reach_print(const struct overrides *overrides, FILE *out)
{
	const char *name = overrides->fleet_name;
	json_auto_t *status = name ? agent_ask_status() : NULL;

	if (json_flag_at(json_object_get(status, "fleet"), "connected"))
		fprintf(out, "That goes to every host of fleet %s.\n", name);
	else if (name)
		fprintf(out, "That holds here only, until the agent is in touch with fleet %s.\n",
			name);
}

static double percent_of(const json_t *budget)
{
	return 100 * json_real_at(budget, "share");
}

void fleet_print(const json_t *snapshot, FILE *out)
{
	const json_t *fleet = json_object_get(snapshot, "fleet");
	const char *path;
	json_t *budget;

	if (!fleet)
		return;
	fprintf(out, "Fleet %s: ", json_text_at(fleet, "name"));
	if (json_count_at(fleet, "revision"))
		fprintf(out, "runs revision %" PRIu64, json_count_at(fleet, "revision"));
	else if (json_object_get(fleet, "carried"))
		fputs("runs a revision from another Redis", out);
	else
		fputs("runs this host's own rules", out);
	if (json_flag_at(fleet, "connected"))
		fprintf(out, "; hosts in touch: %" PRIu64 ".\n", json_count_at(fleet, "hosts"));
	else
		fputs("; out of touch.\n", out);
	if (json_text_at(fleet, "problem"))
		fprintf(out, "  Problem: %s\n", json_text_at(fleet, "problem"));
	json_object_foreach(json_object_get(fleet, "budgets"), path, budget)
		fprintf(out, "  %s: %s share of %.1f%%, %" PRIu64 " %s/s\n", path,
			json_flag_at(budget, "leased") ? "a leased" : "a fallback",
			percent_of(budget), json_count_at(budget, "rate"),
			json_text_at(budget, "unit"));
}

static bool is_named(const json_t *host, const char *name)
{
	return host && strcmp(json_text_at(host, "host"), name) == 0;
}

// The hosts are in order of name. Those that share one are told apart by their ids.
static void add_host_name(struct table *table, const json_t *hosts, size_t index)
{
	const json_t *host = json_array_get(hosts, index);
	const char *name = json_text_at(host, "host");

	if ((index && is_named(json_array_get(hosts, index - 1), name)) ||
	    is_named(json_array_get(hosts, index + 1), name))
		table_add(table, "%s (%.8s)", name, json_text_at(host, "id"));
	else
		table_add(table, "%s", name);
}

static void print_budgets(const json_t *hosts, FILE *out)
{
	static const char *const headings[] = { "HOST",	   "BUDGET", "SHARE",	 "RATE",
						"OFFERED", "KNOWN",  "ADMITTED", "IN" };
	struct table table = { .alignments = "llrrrrrl" };
	const json_t *host;
	const char *path;
	json_t *budget;
	size_t i;

	json_array_foreach(hosts, i, host) {
		json_object_foreach(json_object_get(host, "budgets"), path, budget) {
			if (!table.cells.count)
				table_add_headings(&table, headings);
			add_host_name(&table, hosts, i);
			table_add(&table, "%s", path);
			table_add(&table, "%.1f%%", percent_of(budget));
			table_add_count(&table, json_count_at(budget, "rate"));
			table_add_count(&table, json_count_at(budget, "offered"));
			table_add_count(&table, json_count_at(budget, "known"));
			table_add_count(&table, json_count_at(budget, "admitted"));
			table_add(&table, "%s/s", json_text_at(budget, "unit"));
		}
	}
	if (table.cells.count) {
		fputc('\n', out);
		table_print(&table, out);
	}
}

static void print_heading(const json_t *report, FILE *out)
{
	if (json_count_at(report, "revision"))
		fprintf(out, "Fleet %s is at revision %" PRIu64 ".\n",
			json_text_at(report, "fleet"), json_count_at(report, "revision"));
	else
		fprintf(out, "Nothing has been pushed to fleet %s.\n",
			json_text_at(report, "fleet"));
}

void fleet_hosts_print(const json_t *report, FILE *out)
{
	static const char *const headings[] = { "HOST",	    "REVISION",	 "HEALTH",
						"PASSED/S", "REFUSED/S", "WHY" };
	struct table table = { .alignments = "lrlrrl" };
	const json_t *hosts = json_object_get(report, "hosts"), *host;
	char silence[SECONDS_TEXT_BYTES];
	size_t i;

	print_heading(report, out);
	if (!json_array_size(hosts)) {
		fputs("No host has joined it; run `weir up` and `weir agent` on each.\n", out);
		return;
	}
	table_add_headings(&table, headings);
	json_array_foreach(hosts, i, host) {
		add_host_name(&table, hosts, i);
		table_add(&table, "%" PRIu64, json_count_at(host, "revision"));
		table_add(&table, "%s", json_text_at(host, "health"));
		table_add_count(&table, json_count_at(host, "passed_per_second"));
		table_add_count(&table, json_count_at(host, "refused_per_second"));
		if (json_count_at(host, "silent_s"))
			table_add(&table, "last heard %s ago",
				  seconds_format(json_count_at(host, "silent_s"), silence));
		else
			table_add(&table, "%s",
				  json_text_at(host, "problem") ? json_text_at(host, "problem")
								: "");
	}
	fputc('\n', out);
	table_print(&table, out);
	print_budgets(hosts, out);
}

void fleet_history_print(const json_t *report, FILE *out)
{
	static const char *const headings[] = { "REVISION", "AGE", "PUSHED BY" };
	struct table table = { .alignments = "rll" };
	const json_t *revisions = json_object_get(report, "revisions"), *revision;
	char age[SECONDS_TEXT_BYTES];
	size_t i;

	print_heading(report, out);
	if (!json_array_size(revisions))
		return;
	table_add_headings(&table, headings);
	json_array_foreach(revisions, i, revision) {
		table_add(&table, "%" PRIu64, json_count_at(revision, "revision"));
		table_add(&table, "%s", seconds_format(json_count_at(revision, "age_s"), age));
		table_add(&table, "%s", json_text_at(revision, "author"));
	}
	fputc('\n', out);
	table_print(&table, out);
}
