#include "report/fleet.h"

#include <inttypes.h>
#include <string.h>

#include "report/status/agent_status.h"
#include "report/table.h"

void fleet_reach_print(const struct overrides *overrides, FILE *out)
{
	const char *name = overrides->fleet_name;

	if (!name)
		return;

	CLEANUP(agent_status_free) struct agent_status status = agent_status_ask();

	if (status.fleet.is_connected)
		fprintf(out, "That goes to every host of fleet %s.\n", name);
	else
		fprintf(out, "That holds here only, until the agent is in touch with fleet %s.\n",
			name);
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
			table_add(&table, "%.1f%%", 100 * json_real_at(budget, "share"));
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
