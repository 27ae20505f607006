#include "report/status/text.h"
#include "report/warnings.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "control/breaker.h"
#include "plan/ops.h"
#include "report/lists.h"
#include "report/status/protection.h"

enum { PRINTED_SOURCES = 5, PRINTED_KEYS = 10, LONGEST_MATCH = 40, LONGEST_KEY = 64 };

static void print_fleet(const struct live_status *live, const struct fleet_status *fleet, FILE *out)
{
	fprintf(out, "Fleet %s: ", live->fleet_name);
	if (live->revision)
		fprintf(out, "runs revision %" PRIu64, live->revision);
	else if (live->is_carried)
		fputs("runs a revision from another Redis", out);
	else
		fputs("runs this host's own rules", out);
	if (fleet->is_connected)
		fprintf(out, "; hosts in touch: %" PRIu64 ".\n", fleet->hosts);
	else
		fputs("; out of touch.\n", out);
	if (fleet->problem)
		fprintf(out, "  Problem: %s\n", fleet->problem);
	vector_for_each(budget, &fleet->budgets)
		fprintf(out, "  %s: %s share of %.1f%%, %" PRIu64 " %s/s\n", budget->path,
			budget->is_leased ? "a leased" : "a fallback", 100 * budget->share,
			budget->rate, budget->unit);
}

static void print_installation(const struct snapshot *snapshot, FILE *out)
{
	const struct live_status *live = snapshot->live;

	interfaces_print(&live->interfaces, out);
	interruption_print(live->is_interrupted, out);
	agent_print(live->agent, out);
	warnings_print(&live->without_tcp, out);
	warnings_print(&live->warnings, out);
	trial_print(live->confirm_within_s, out);
	lists_print_problems(&live->lists, out);
	if (live->fleet_name)
		print_fleet(live, &snapshot->agent_status.fleet, out);
	fputc('\n', out);
}

static void print_if_set(const char *before, const char *value, const char *after, FILE *out)
{
	if (value && value[0])
		fprintf(out, "%s%s%s", before, value, after);
}

char *limit_describe(const struct limit_report *limit)
{
	AUTO_FREE char *per = texts_join(&limit->per, " and ");
	char *text = NULL;
	size_t bytes;
	FILE *out = must_exist(open_memstream(&text, &bytes));

	print_if_set("", limit->rate, "", out);
	print_if_set("at most ", limit->concurrent, limit->counts_requests ? " in flight" : " open",
		     out);
	print_if_set(" per ", per, "", out);
	print_if_set(" for the ", limit->scope, "", out);
	print_if_set(", ", limit->algorithm, "", out);
	print_if_set(", warm-up ", limit->warm_up, "", out);
	print_if_set(", queue ", limit->queue, "", out);
	if (limit->dry_run)
		fputs(", dry run", out);
	fclose(out);
	return text;
}

// A long list is cut between its items, since part of a port's number would name another port.
static int shown_length_of(const char *match)
{
	const char *comma =
		strlen(match) > LONGEST_MATCH ? memrchr(match, ',', LONGEST_MATCH + 1) : NULL;

	return (int)(comma ? (size_t)(comma - match) : strlen(match));
}

static void add_match(struct table *table, const struct service_report *service,
		      bool is_of_requests)
{
	AUTO_FREE char *joined = texts_join(&service->match, ", ");
	const char *match = is_of_requests && !service->parent ? service->protocol : joined;
	int64_t open = is_of_requests ? requests_in_flight(service) : (int64_t)service->connections;
	enum breaker_phase breaker =
		is_of_requests && service->health ? service->health->breaker : BREAKER_CLOSED;
	AUTO_FREE char *text = NULL;
	size_t bytes;
	FILE *out = must_exist(open_memstream(&text, &bytes));
	int shown = shown_length_of(match);

	fprintf(out, "%.*s%s", shown, match, match[shown] ? ", ..." : "");
	if (!match[0])
		fputs("any request", out);
	if (service->direction == DIRECTION_OUT && !service->parent)
		fputs(" outbound", out);
	if (open > 0)
		fprintf(out, ", %" PRId64 " %s", open, is_of_requests ? "in flight" : "open");
	if (breaker != BREAKER_CLOSED)
		fprintf(out, ", breaker %s", breaker_phase_name(breaker));
	if (service->position != SWITCH_AUTO)
		fprintf(out, ", switched %s", switch_position_names[service->position]);
	fclose(out);
	table_add(table, "%s", text);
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

static void add_counts(struct table *table, const struct counts *counts)
{
	table_add_count(table, counts->of[MEASURE_PASSED]);
	add_refusals(table, counts->of[MEASURE_REFUSED], counts->of[MEASURE_WOULD_REFUSE]);
}

static void add_reason(struct table *table, const struct counts *counts, const char *name,
		       const char *rule)
{
	table_add(table, "  %s", name);
	table_add(table, "%s", rule);
	table_add(table, "%s", "");
	add_refusals(table, named_count(&counts->reasons, name),
		     named_count(&counts->would_refuse_reasons, name));
}

// A row for each limit of a service or of the top level, and for each other reason that it has.
static void add_reasons(struct table *table, const struct counts *counts,
			const struct limit_reports *limits, bool is_of_requests)
{
	vector_for_each(limit, limits) {
		AUTO_FREE char *rule = limit_describe(limit);

		if (limit->counts_requests == is_of_requests)
			add_reason(table, counts, limit->name, rule);
	}
	vector_for_each(reason, &counts->reasons)
		if (!limit_named(limits, reason->name))
			add_reason(table, counts, reason->name, "");
	vector_for_each(reason, &counts->would_refuse_reasons)
		if (!limit_named(limits, reason->name) &&
		    !named_count(&counts->reasons, reason->name))
			add_reason(table, counts, reason->name, "");
}

static void add_service(struct table *table, const struct service_report *service,
			bool is_of_requests)
{
	table_add(table, "%s", service->name);
	add_match(table, service, is_of_requests);
	add_counts(table, counts_of(service, is_of_requests));
	add_reasons(table, counts_of(service, is_of_requests), &service->limits, is_of_requests);
}

static void print_counts(const struct snapshot *snapshot, FILE *out)
{
	static const char *const headings[] = { "SERVICE", "RULE", "PASSED", "REFUSED",
						"WOULD REFUSE" };
	struct table table = { .alignments = "llrrr" };

	table_add_headings(&table, headings);
	vector_for_each(service, &snapshot->services)
		if (!service->parent)
			add_service(&table, service, false);
	vector_for_each(budget, &snapshot->budgets) {
		if (!budget->counts.of[MEASURE_PASSED] && !budget->counts.of[MEASURE_REFUSED])
			continue;
		table_add(&table, "(%s)", budget->name);
		table_add(&table, "built-in budget");
		add_counts(&table, &budget->counts);
	}
	table_add(&table, "all traffic");
	table_add(&table, "%s", snapshot->dry_run ? "dry run" : "");
	add_counts(&table, &snapshot->counts);
	add_reasons(&table, &snapshot->counts, &snapshot->limits, false);
	table_print(&table, out);
}

static bool is_troubled(const struct service_report *route)
{
	return route->position != SWITCH_AUTO || (route->health && route->health->circuits.count);
}

static int compare_places(const void *a, const void *b)
{
	return THREE_WAY(*(const struct service_report *const *)a,
			 *(const struct service_report *const *)b);
}

// The troubled first, then those that refuse most, and then the busiest.
static int compare_routes(const void *a, const void *b)
{
	static const enum measure order[] = { MEASURE_REFUSED, MEASURE_WOULD_REFUSE,
					      MEASURE_PASSED };
	const struct service_report *first = *(const struct service_report *const *)a;
	const struct service_report *second = *(const struct service_report *const *)b;

	if (is_troubled(first) != is_troubled(second))
		return is_troubled(first) ? -1 : 1;
	for (size_t i = 0; i < ARRAY_LENGTH(order); i++)
		if (first->requests.of[order[i]] != second->requests.of[order[i]])
			return THREE_WAY(second->requests.of[order[i]],
					 first->requests.of[order[i]]);
	return compare_places(a, b);
}

static void add_routes(struct table *table, const struct service_report *service)
{
	AUTO_VECTOR(const struct service_report *) routes = { 0 };

	for (size_t i = 1; i <= service->route_count; i++)
		*vector_append(&routes) = service + i;
	vector_sort(&routes, compare_routes);
	routes.count = MIN(routes.count, PRINTED_ROUTES);
	vector_sort(&routes, compare_places);
	vector_for_each(route, &routes)
		add_service(table, *route, true);
	if (routes.count < service->route_count) {
		table_add(table, "(%zu quieter)", service->route_count - routes.count);
		table_add(table, "--json lists every route");
		table_end_row(table);
	}
}

static void print_requests(const struct snapshot *snapshot, FILE *out)
{
	static const char *const headings[] = { "REQUESTS", "RULE", "PASSED", "REFUSED",
						"WOULD REFUSE" };
	struct table table = { .alignments = "llrrr" };

	table_add_headings(&table, headings);
	vector_for_each(service, &snapshot->services) {
		if (!service->protocol || service->parent)
			continue;
		add_service(&table, service, true);
		add_routes(&table, service);
	}
	fputc('\n', out);
	table_print(&table, out);
}

void table_add_source(struct table *table, const struct source_report *source)
{
	const char *service = source->service, *reason = source->reason;
	const char *unnamed = reason ? "" : "(none)";

	table_add(table, "%s", source->address);
	table_add(table, "%s%s%s%s%s", service ? service : unnamed, service && reason ? "." : "",
		  reason ? reason : "", source->is_of_requests ? " (requests)" : "",
		  source->dry_run ? " (dry run)" : "");
}

static void print_sources(const struct source_reports *sources, FILE *out)
{
	static const char *const headings[] = { "MOST REFUSED", "BY", "ABOUT", "LAST SEEN" };
	struct table table = { .alignments = "llrr" };
	char ago[SECONDS_TEXT_BYTES];

	if (!sources->count)
		return;
	table_add_headings(&table, headings);
	for (size_t i = 0; i < sources->count && i < PRINTED_SOURCES; i++) {
		const struct source_report *source = &sources->items[i];

		table_add_source(&table, source);
		table_add_count(&table, source->packets);
		if (source->seconds_ago > 1)
			table_add(&table, "%s ago", seconds_format(source->seconds_ago, ago));
		else
			table_add(&table, "now");
	}
	fputc('\n', out);
	table_print(&table, out);
}

void table_add_key(struct table *table, const struct key_report *key)
{
	bool is_long = strlen(key->key) > LONGEST_KEY;

	table_add(table, "%.*s%s", LONGEST_KEY, key->key, is_long ? "..." : "");
	table_add(table, "%s%s", key->limit, key->dry_run ? " (dry run)" : "");
	table_add_rate(table, key->passed_per_second, STYLE_PLAIN);
	table_add_rate(table, key->refused_per_second, key->dry_run ? STYLE_WARNING : STYLE_BAD);
}

static void print_keys(const struct key_reports *keys, FILE *out)
{
	static const char *const headings[] = { "HOTTEST KEYS", "LIMIT",  "PASSED/s",
						"REFUSED/s",	"PASSED", "REFUSED" };
	struct table table = { .alignments = "llrrrr" };

	if (!keys->count)
		return;
	table_add_headings(&table, headings);
	for (size_t i = 0; i < keys->count && i < PRINTED_KEYS; i++) {
		table_add_key(&table, &keys->items[i]);
		table_add_count(&table, keys->items[i].passed);
		table_add_count(&table, keys->items[i].refused);
	}
	fputc('\n', out);
	table_print(&table, out);
}

static void print_tiers(const struct contest_report *contest, FILE *out)
{
	static const char *const headings[] = { "  WHILE CONTESTED", "PASSED", "REFUSED" };
	struct table table = { .alignments = "lrr" };

	table_add_headings(&table, headings);
	for (int tier = TIER_COUNT - 1; tier >= 0; tier--) {
		if (!contest->passed[tier] && !contest->refused[tier])
			continue;
		table_add(&table, "  %s", tier_names[tier]);
		table_add_count(&table, contest->passed[tier]);
		table_add_count(&table, contest->refused[tier]);
	}
	table_print(&table, out);
}

static void print_contest(const struct contest_report *contest, const struct live_status *live,
			  FILE *out)
{
	if (contest->is_contested)
		fprintf(out, "\n%s is contested%s, %s.\n", contest->path,
			contest->is_flooded ? " by a flood" : "",
			contest->dry_run ? "but is a dry run, which refuses nothing"
					 : "and goes to the lightest senders first");
	else if (contest->has_counts)
		fprintf(out, "\n%s was contested, and is calm now.\n", contest->path);
	vector_for_each(pattern, &contest->patterns)
		fprintf(out, "  The %s packets are: %s.\n",
			contest->is_flooded ? "flood's" : "refused", *pattern);
	if (contest->is_flooded && live && !live->agent.is_running)
		fputs("  Start `weir agent` to have the flood's pattern found.\n", out);
	if (contest->has_counts)
		print_tiers(contest, out);
}

static void print_evictions(const struct limit_reports *limits, const char *service, FILE *out)
{
	vector_for_each(limit, limits)
		if (limit->evicted)
			fprintf(out, "  %s%s%s: %" PRIu64 "\n", service, service[0] ? "." : "",
				limit->name, limit->evicted);
}

static void print_table_pressure(const struct snapshot *snapshot, FILE *out)
{
	fprintf(out, "Counts are packets%s. Table: %" PRIu64 " slots, %" PRIu64 " evictions.",
		snapshot->has_requests ? ", or requests where it says so" : "",
		snapshot->table_capacity, snapshot->table_evictions);
	if (snapshot->live)
		fprintf(out, " Memory: %.1f MiB.",
			(double)snapshot->live->memory_bytes / (1 << 20));
	fputc('\n', out);
	if (!snapshot->table_evictions)
		return;
	fputs("The table forgot buckets that were not yet full again. Heavy senders are still\n"
	      "held, but a slow limit can let a forgotten source start afresh; if that matters,\n"
	      "raise `capacity`.\n",
	      out);
	print_evictions(&snapshot->limits, "", out);
	vector_for_each(service, &snapshot->services)
		print_evictions(&service->limits, service->name, out);
}

static void print_footer(const struct snapshot *snapshot, FILE *out)
{
	const struct live_status *live = snapshot->live;
	char ago[SECONDS_TEXT_BYTES];

	fputc('\n', out);
	if (live && live->counted_s >= 0)
		fprintf(out, "Counted since weir came up, %s ago.\n",
			seconds_format((uint64_t)live->counted_s, ago));
	print_table_pressure(snapshot, out);
	if (snapshot->bans)
		fprintf(out, "Bans in force: %zu.\n", snapshot->bans);
	if (live && live->lost_state)
		fprintf(out, "At `weir up`, %s.\n", live->lost_state);
	if (live && live->is_unsaved)
		fputs("Some bans or switches could not be stored, and a reboot would lose them. "
		      "Make room on the disk, and run `weir up`.\n",
		      out);
	for (enum fixed_counter i = 0; i < FIXED_COUNTER_COUNT; i++) {
		const struct fixed_counter_row *row = fixed_counter_row(i);
		uint64_t count = row->note ? named_count(&snapshot->events, row->name) : 0;

		if (count)
			fprintf(out, "%s: %" PRIu64 ".\n", row->note, count);
	}
}

void snapshot_print(const struct snapshot *snapshot, FILE *out)
{
	if (snapshot->live)
		print_installation(snapshot, out);
	print_counts(snapshot, out);
	if (snapshot->has_requests)
		print_requests(snapshot, out);
	print_keys(&snapshot->keys, out);
	print_sources(&snapshot->most_refused_sources, out);
	vector_for_each(contest, &snapshot->contests)
		print_contest(contest, snapshot->live, out);
	protection_print(&snapshot->agent_status, out);
	print_footer(snapshot, out);
}
