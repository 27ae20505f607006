// `weir fleet status` and `weir fleet history`.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/fleet_actions.h"
#include "cli/fleet_target.h"
#include "report/table.h"

static json_t *hosts_to_json(const struct fleet_listing *listing)
{
	json_t *hosts = json_array(), *budget;
	const char *path;

	vector_for_each(host, &listing->hosts) {
		const struct host_report *report = &host->report;
		json_t *budgets = budget_statuses_to_json(&report->budgets);

		// The listing does not know it.
		json_object_foreach(budgets, path, budget)
			json_object_del(budget, "leased");
		json_array_append_new(
			hosts,
			json_pack("{ss ss sI ss ss? sI sI sI so}", "host", report->name, "id",
				  host->id, "revision", (json_int_t)report->revision, "health",
				  host_health_names[host->health], "problem", report->problem,
				  "silent_s", (json_int_t)host->silent_s, "passed_per_second",
				  (json_int_t)report->passed_per_second, "refused_per_second",
				  (json_int_t)report->refused_per_second, "budgets", budgets));
	}
	return hosts;
}

// The hosts are in order of name. Those that share one are told apart by their ids.
static void add_host_name(struct table *table, const struct fleet_listing *listing,
			  const struct listed_host *host)
{
	const struct listed_host *first = listing->hosts.items,
				 *last = first + listing->hosts.count - 1;
	const char *name = host->report.name;

	if ((host > first && strcmp(host[-1].report.name, name) == 0) ||
	    (host < last && strcmp(host[1].report.name, name) == 0))
		table_add(table, "%s (%.8s)", name, host->id);
	else
		table_add(table, "%s", name);
}

static void print_budgets(const struct fleet_listing *listing)
{
	static const char *const headings[] = { "HOST",	   "BUDGET", "SHARE",	 "RATE",
						"OFFERED", "KNOWN",  "ADMITTED", "IN" };
	struct table table = { .alignments = "llrrrrrl" };

	vector_for_each(host, &listing->hosts) {
		vector_for_each(budget, &host->report.budgets) {
			if (!table.cells.count)
				table_add_headings(&table, headings);
			add_host_name(&table, listing, host);
			table_add(&table, "%s", budget->path);
			table_add(&table, "%.1f%%", 100 * budget->share);
			table_add_count(&table, budget->rate);
			table_add_count(&table, budget->offered);
			table_add_count(&table, budget->known);
			table_add_count(&table, budget->admitted);
			table_add(&table, "%s/s", budget->unit);
		}
	}
	if (table.cells.count) {
		putchar('\n');
		table_print(&table, stdout);
	}
}

static void print_hosts(const struct fleet_listing *listing)
{
	static const char *const headings[] = { "HOST",	    "REVISION",	 "HEALTH",
						"PASSED/S", "REFUSED/S", "WHY" };
	struct table table = { .alignments = "lrlrrl" };
	char silence[SECONDS_TEXT_BYTES];

	if (!listing->hosts.count) {
		puts("No host has joined it; run `weir up` and `weir agent` on each.");
		return;
	}
	table_add_headings(&table, headings);
	vector_for_each(host, &listing->hosts) {
		add_host_name(&table, listing, host);
		table_add(&table, "%" PRIu64, host->report.revision);
		table_add(&table, "%s", host_health_names[host->health]);
		table_add_count(&table, host->report.passed_per_second);
		table_add_count(&table, host->report.refused_per_second);
		if (host->silent_s)
			table_add(&table, "last heard %s ago",
				  seconds_format(host->silent_s, silence));
		else
			table_add(&table, "%s", host->report.problem ? host->report.problem : "");
	}
	putchar('\n');
	table_print(&table, stdout);
	print_budgets(listing);
}

static json_t *revisions_to_json(const struct fleet_listing *listing)
{
	json_t *revisions = json_array();

	vector_for_each(revision, &listing->revisions)
		json_array_append_new(revisions, json_pack("{sI ss sI}", "revision",
							   (json_int_t)revision->number, "author",
							   revision->author, "age_s",
							   (json_int_t)revision->age_s));
	return revisions;
}

static void print_revisions(const struct fleet_listing *listing)
{
	static const char *const headings[] = { "REVISION", "AGE", "PUSHED BY" };
	struct table table = { .alignments = "rll" };
	char age[SECONDS_TEXT_BYTES];

	if (!listing->revisions.count)
		return;
	table_add_headings(&table, headings);
	vector_for_each(revision, &listing->revisions) {
		table_add(&table, "%" PRIu64, revision->number);
		table_add(&table, "%s", seconds_format(revision->age_s, age));
		table_add(&table, "%s", revision->author);
	}
	putchar('\n');
	table_print(&table, stdout);
}

static int list(const struct arguments *arguments, enum script script, struct error *error)
{
	CLEANUP(target_close) struct target target = { 0 };
	CLEANUP(fleet_listing_free) struct fleet_listing listing = { 0 };
	bool of_hosts = script == SCRIPT_LIST_HOSTS;

	if (target_open(&target, option_value(arguments, "config"), NULL, error) ||
	    fleet_client_list(&target.client, script, &listing, error))
		return -1;

	const char *name = target.rules.fleet.name;
	json_auto_t *report =
		json_pack("{ss sI so}", "fleet", name, "revision", (json_int_t)listing.revision,
			  of_hosts ? "hosts" : "revisions",
			  of_hosts ? hosts_to_json(&listing) : revisions_to_json(&listing));

	if (print_if_json(arguments, report))
		return 0;
	if (listing.revision)
		printf("Fleet %s is at revision %" PRIu64 ".\n", name, listing.revision);
	else
		printf("Nothing has been pushed to fleet %s.\n", name);
	if (of_hosts)
		print_hosts(&listing);
	else
		print_revisions(&listing);
	return 0;
}

int run_fleet_status(const struct arguments *arguments, struct error *error)
{
	return list(arguments, SCRIPT_LIST_HOSTS, error);
}

int run_fleet_history(const struct arguments *arguments, struct error *error)
{
	return list(arguments, SCRIPT_LIST_REVISIONS, error);
}
