// The part of the text report that is about calls, breakers and shedding.
#include <inttypes.h>
#include <string.h>

#include "report/notices.h"
#include "report/table.h"
#include "rules/rules.h"

static void add_calls(struct table *table, const char *name, const json_t *service)
{
	const json_t *observed = json_object_get(service, "observed"),
		     *latency = json_object_get(observed, "latency");
	bool is_hidden = json_flag_at(observed, "hidden"),
	     is_reported = json_flag_at(observed, "reported");

	table_add(table, "%s", name);
	table_add(table, "%gs", json_real_at(observed, "window_s"));
	table_add_count(table, json_count_at(observed, "calls"));
	table_add_count(table, json_count_at(observed, "errors"));
	table_add_count(table, json_count_at(observed, "slow"));
	table_add_count(table, json_count_at(observed, "in_flight"));
	if (json_is_null(json_object_get(latency, "mean_ms")))
		table_add(table, "-");
	else
		table_add(table, "%.1f ms", json_real_at(latency, "mean_ms"));
	if (is_reported || is_hidden)
		table_add(table, is_reported ? "as the application reports"
					     : "HTTP/2 or QUIC hides some calls");
	table_end_row(table);
}

static void print_breakers(const char *name, const json_t *service, FILE *out)
{
	const json_t *breaker;
	size_t i;

	json_array_foreach(json_object_get(service, "breakers"), i, breaker) {
		const char *source = json_text_at(breaker, "source"),
			   *destination = json_text_at(breaker, "destination");

		fprintf(out, "The breaker of %s is %s", name, json_text_at(breaker, "state"));
		if (source || destination)
			fprintf(out, source ? " for calls from %s" : " for calls to %s",
				source ? source : destination);
		if (json_object_get(breaker, "seconds_left"))
			fprintf(out, ", with probes in %" PRIu64 "s",
				json_count_at(breaker, "seconds_left"));
		fputs(json_object_get(service, "breaker_dry_run")
			      ? ". It is a dry run, so nothing is refused.\n"
			      : ".\n",
		      out);
	}
	if (!i && json_count_at(service, "breaker_openings"))
		fprintf(out, "The breaker of %s is closed. Times opened: %" PRIu64 ".\n", name,
			json_count_at(service, "breaker_openings"));
}

static void print_heavy_sources(const char *name, const json_t *service, FILE *out)
{
	const json_t *source;
	size_t i;

	json_array_foreach(json_object_get(service, "shed_first"), i, source)
		fprintf(out, "  %s is shed first, for its many late calls to %s\n",
			json_string_value(source), name);
}

static void print_signal_value(const char *name, double value, FILE *out)
{
	if (strcmp(name, signal_name(SIGNAL_CPU)) == 0 ||
	    strcmp(name, signal_name(SIGNAL_PRESSURE)) == 0)
		fprintf(out, "%.0f%%", 100 * value);
	else if (strcmp(name, signal_name(SIGNAL_LATENCY)) == 0)
		fprintf(out, "%.1f ms", 1000 * value);
	else
		fprintf(out, "%.*f", strcmp(name, signal_name(SIGNAL_LOAD)) == 0, value);
}

static const char *remark_on(const char *name, const json_t *signal, bool is_shedding)
{
	if (json_flag_at(signal, "excused"))
		return "; shedding did not lower it, so the cause is elsewhere";
	if (is_shedding || json_real_at(signal, "value") <= json_real_at(signal, "threshold"))
		return "";
	if (strcmp(name, signal_name(SIGNAL_LOAD)) == 0 && !json_flag_at(signal, "engaged"))
		return "; the services can carry the calls in flight";
	return "; there is too little new work for shedding to help";
}

static void print_slowness(const char *name, const json_t *service, const json_t *system, FILE *out)
{
	const json_t *latency = json_object_get(json_object_get(service, "observed"), "latency");
	double threshold_s = json_real_at(
		json_object_get(json_object_get(system, "signals"), signal_name(SIGNAL_LATENCY)),
		"threshold");

	if (!(threshold_s > 0) || !json_object_get(service, "priority"))
		return;
	if (json_object_get(latency, "own_ms"))
		fprintf(out,
			"  %s takes %.0f ms with no queue, so only the time beyond that counts\n",
			name, json_real_at(latency, "own_ms"));
	else if (!json_flag_at(system, "shedding") &&
		 json_real_at(latency, "mean_ms") > 1000 * threshold_s)
		fprintf(out, "  %s has been slow, but shows no queue for shedding to shorten\n",
			name);
}

static void print_system(const json_t *system, FILE *out)
{
	const char *name;
	json_t *value;

	if (!json_flag_at(system, "shedding"))
		fputs("\nSystem protection is not shedding.", out);
	else
		fprintf(out, "\nSystem protection %s new work:",
			json_flag_at(system, "dry_run") ? "would be shedding" : "is shedding");
	json_object_foreach(json_object_get(system, "shed"), name, value)
		if (json_number_value(value) > 0)
			fprintf(out, " %s %.0f%%", name, 100 * json_number_value(value));
	fputc('\n', out);
	json_object_foreach(json_object_get(system, "signals"), name, value) {
		fprintf(out, "  %s: ", name);
		print_signal_value(name, json_real_at(value, "value"), out);
		fputs(", threshold ", out);
		print_signal_value(name, json_real_at(value, "threshold"), out);
		fprintf(out, "%s\n", remark_on(name, value, json_flag_at(system, "shedding")));
	}
}

void protection_print(const json_t *snapshot, FILE *out)
{
	static const char *const headings[] = { "SERVICE", "IN THE LAST", "CALLS",	  "ERRORS",
						"SLOW",	   "IN FLIGHT",	  "MEAN LATENCY", "" };
	struct table table = { .alignments = "lrrrrrrl" };
	json_t *services = json_object_get(snapshot, "services"), *service;
	const char *name;

	json_object_foreach(services, name, service) {
		if (!json_object_get(service, "observed"))
			continue;
		if (!table.cells.count) {
			fputc('\n', out);
			table_add_headings(&table, headings);
		}
		add_calls(&table, name, service);
	}
	table_print(&table, out);
	json_object_foreach(services, name, service)
		print_breakers(name, service, out);
	if (json_object_get(snapshot, "system"))
		print_system(json_object_get(snapshot, "system"), out);
	json_object_foreach(services, name, service) {
		print_slowness(name, service, json_object_get(snapshot, "system"), out);
		print_heavy_sources(name, service, out);
	}
}
