#include "report/status/protection.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "report/table.h"

static void add_calls(struct table *table, const char *name, const struct call_status *calls)
{
	table_add(table, "%s", name);
	table_add(table, "%gs", calls->window_s);
	table_add_count(table, calls->recent.calls);
	table_add_count(table, calls->recent.errors);
	table_add_count(table, calls->recent.slow);
	table_add_count(table, calls->in_flight);
	table_add(table, isnan(calls->mean_ms) ? "-" : "%.1f ms", calls->mean_ms);
	if (calls->is_reported)
		table_add(table, "as the application reports");
	else if (calls->is_hidden)
		table_add(table, "HTTP/2 or QUIC hides some calls");
	table_end_row(table);
}

static void print_breakers(const struct service_health *service, FILE *out)
{
	vector_for_each(circuit, &service->circuits) {
		fprintf(out, "The breaker of %s is %s", service->name, circuit->state);
		if (circuit->source)
			fprintf(out, " for calls from %s", circuit->source);
		if (circuit->destination)
			fprintf(out, " for calls to %s", circuit->destination);
		if (circuit->seconds_left)
			fprintf(out, ", with probes in %" PRIu64 "s", circuit->seconds_left);
		fputs(service->breaker_is_dry_run ? ". It is a dry run, so nothing is refused.\n"
						  : ".\n",
		      out);
	}
	if (!service->circuits.count && service->breaker_openings)
		fprintf(out, "The breaker of %s is closed. Times opened: %" PRIu64 ".\n",
			service->name, service->breaker_openings);
}

static void print_signal_value(enum signal signal, double value, FILE *out)
{
	if (signal == SIGNAL_CPU || signal == SIGNAL_PRESSURE)
		fprintf(out, "%.0f%%", 100 * value);
	else if (signal == SIGNAL_LATENCY)
		fprintf(out, "%.1f ms", 1000 * value);
	else
		fprintf(out, signal == SIGNAL_LOAD ? "%.1f" : "%.0f", value);
}

static const char *remark_on(const struct system_status *system, enum signal signal)
{
	const struct signal_status *status = &system->signals[signal];

	if (status->is_excused)
		return "; shedding did not lower it, so the cause is elsewhere";
	if (system->is_shedding || status->value <= status->threshold)
		return "";
	if (signal == SIGNAL_LOAD && !status->is_engaged)
		return "; the services can carry the calls in flight";
	return "; there is too little new work for shedding to help";
}

static void print_system(const struct system_status *system, FILE *out)
{
	if (!system->is_shedding)
		fputs("\nSystem protection is not shedding.", out);
	else
		fprintf(out, "\nSystem protection %s new work:",
			system->dry_run ? "would be shedding" : "is shedding");
	for (enum priority priority = 0; priority < PRIORITY_CRITICAL; priority++)
		if (system->shed[priority] > 0)
			fprintf(out, " %s %.0f%%", priority_name(priority),
				100 * system->shed[priority]);
	fputc('\n', out);
	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++) {
		if (system->signals[signal].threshold <= 0)
			continue;
		fprintf(out, "  %s: ", signal_name(signal));
		print_signal_value(signal, system->signals[signal].value, out);
		fputs(", threshold ", out);
		print_signal_value(signal, system->signals[signal].threshold, out);
		fprintf(out, "%s\n", remark_on(system, signal));
	}
}

static void print_slowness(const struct service_health *service, const struct system_status *system,
			   FILE *out)
{
	double threshold_ms = 1000 * system->signals[SIGNAL_LATENCY].threshold;

	if (threshold_ms <= 0 || !service->has_priority || !service->is_observed)
		return;
	if (service->calls.own_ms > 0)
		fprintf(out,
			"  %s takes %.0f ms with no queue, so only the time beyond that counts\n",
			service->name, service->calls.own_ms);
	else if (!system->is_shedding && service->calls.mean_ms > threshold_ms)
		fprintf(out, "  %s has been slow, but shows no queue for shedding to shorten\n",
			service->name);
}

// Those with the most errors first, and then the busiest.
static int compare_calls(const void *a, const void *b)
{
	const struct call_status *first = &((const struct service_health *)a)->calls;
	const struct call_status *second = &((const struct service_health *)b)->calls;

	if (first->recent.errors != second->recent.errors)
		return THREE_WAY(second->recent.errors, first->recent.errors);
	return THREE_WAY(second->recent.calls + second->in_flight,
			 first->recent.calls + first->in_flight);
}

// Every service that is observed, and then the few routes that have most to tell.
static void print_calls(const struct agent_status *status, FILE *out)
{
	static const char *const headings[] = { "SERVICE", "IN THE LAST", "CALLS",	  "ERRORS",
						"SLOW",	   "IN FLIGHT",	  "MEAN LATENCY", "" };
	struct table table = { .alignments = "lrrrrrrl" };
	AUTO_VECTOR(struct service_health) routes = { 0 };

	vector_for_each(service, &status->services) {
		if (!service->is_observed)
			continue;
		if (!table.cells.count) {
			fputc('\n', out);
			table_add_headings(&table, headings);
		}
		if (!strchr(service->name, '.'))
			add_calls(&table, service->name, &service->calls);
		else if (service->calls.recent.calls || service->calls.in_flight)
			*vector_append(&routes) = *service;
	}
	vector_sort(&routes, compare_calls);
	for (size_t i = 0; i < MIN(routes.count, PRINTED_ROUTES); i++)
		add_calls(&table, routes.items[i].name, &routes.items[i].calls);
	if (routes.count > PRINTED_ROUTES) {
		table_add(&table, "(%zu quieter)", routes.count - PRINTED_ROUTES);
		table_end_row(&table);
	}
	table_print(&table, out);
}

void protection_print(const struct agent_status *status, FILE *out)
{
	print_calls(status, out);
	vector_for_each(service, &status->services)
		print_breakers(service, out);
	if (status->system.is_active)
		print_system(&status->system, out);
	vector_for_each(service, &status->services) {
		print_slowness(service, &status->system, out);
		vector_for_each(source, &service->shed_first)
			fprintf(out, "  %s is shed first, for its many late calls to %s\n", *source,
				service->name);
	}
}
