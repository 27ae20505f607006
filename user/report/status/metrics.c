#include "report/status/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "control/breaker.h"
#include "plan/ops.h"
#include "report/lists.h"

enum { MAX_LABELS = 2 };

// Samples go to the family that was begun last. One that gets no sample is left out.
struct exposition {
	FILE *out;
	const char *name; // that of a counter ends in _total; any other is a gauge's
	const char *help; // null once it is printed
	const char *labels[MAX_LABELS];
};

// Each takes as many labels, or values of labels, as the family has.
#define FAMILY(metrics, name, help, ...) \
	(*(metrics) = (struct exposition){ (metrics)->out, name, help, { __VA_ARGS__ } })
#define COUNT(metrics, count, ...) \
	print_count(metrics, count, (const char *[MAX_LABELS]){ __VA_ARGS__ })
#define REAL(metrics, real, ...) \
	print_real(metrics, real, (const char *[MAX_LABELS]){ __VA_ARGS__ })

static void print_label(const char *name, const char *value, FILE *out)
{
	fprintf(out, "%s=\"", name);
	for (; *value; value++) {
		if (strchr("\\\"\n", *value))
			fputc('\\', out);
		fputc(*value == '\n' ? 'n' : *value, out);
	}
	fputc('"', out);
}

static void start_sample(struct exposition *metrics, const char *const *label_values)
{
	const char *name = metrics->name, *last_word = strrchr(name, '_');

	if (metrics->help)
		fprintf(metrics->out, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", name, metrics->help,
			name, last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
	metrics->help = NULL;
	fprintf(metrics->out, "weir_%s", name);
	for (size_t i = 0; i < MAX_LABELS && label_values[i]; i++) {
		fputc(i ? ',' : '{', metrics->out);
		print_label(metrics->labels[i], label_values[i], metrics->out);
	}
	fputs(label_values[0] ? "} " : " ", metrics->out);
}

static void print_count(struct exposition *metrics, uint64_t count, const char *const *label_values)
{
	start_sample(metrics, label_values);
	fprintf(metrics->out, "%" PRIu64 "\n", count);
}

static void print_real(struct exposition *metrics, double real, const char *const *label_values)
{
	start_sample(metrics, label_values);
	fprintf(metrics->out, "%.9g\n", real);
}

// A family of one sample.
static void print_single(struct exposition *metrics, const char *name, const char *help,
			 uint64_t count)
{
	FAMILY(metrics, name, help);
	COUNT(metrics, count);
}

static const struct {
	const char *name, *help, *service_name, *service_help;
} measures[MEASURE_COUNT] = {
	[MEASURE_PASSED] = { "passed_packets_total", "Packets passed, of all traffic.",
			     "service_passed_packets_total", "Packets passed." },
	[MEASURE_REFUSED] = { "refused_packets_total", "Packets refused, of all traffic.",
			      "service_refused_packets_total", "Packets refused." },
	[MEASURE_WOULD_REFUSE] = { "would_refuse_packets_total", "Packets that a dry run let pass.",
				   "service_would_refuse_packets_total",
				   "Packets that a dry run let pass." },
	[MEASURE_PASSED_BYTES] = { "passed_bytes_total", "Bytes passed, of all traffic.",
				   "service_passed_bytes_total", "Bytes passed." },
	[MEASURE_REFUSED_BYTES] = { "refused_bytes_total", "Bytes refused, of all traffic.",
				    "service_refused_bytes_total", "Bytes refused." },
};

// A limit is a reason before it has refused anything, or rate() would miss its first refusals.
// `service` is null for the top level.
static void print_reasons(struct exposition *metrics, const char *service,
			  const struct named_counts *reasons, const struct limit_reports *limits,
			  bool is_of_requests)
{
	vector_for_each(reason, reasons)
		COUNT(metrics, reason->count, service ? service : reason->name,
		      service ? reason->name : NULL);
	vector_for_each(limit, limits)
		if (limit->counts_requests == is_of_requests && !named_count(reasons, limit->name))
			COUNT(metrics, 0, service ? service : limit->name,
			      service ? limit->name : NULL);
}

static void print_traffic(struct exposition *metrics, const struct snapshot *snapshot)
{
	for (enum measure i = 0; i < MEASURE_COUNT; i++)
		print_single(metrics, measures[i].name, measures[i].help, snapshot->counts.of[i]);
	FAMILY(metrics, "reason_refused_packets_total",
	       "Packets refused for a reason that is not a service's own.", "reason");
	print_reasons(metrics, NULL, &snapshot->counts.reasons, &snapshot->limits, false);
	FAMILY(metrics, "budget_passed_packets_total", "Packets passed by a built-in budget.",
	       "budget");
	vector_for_each(budget, &snapshot->budgets)
		COUNT(metrics, budget->counts.of[MEASURE_PASSED], budget->name);
	FAMILY(metrics, "budget_refused_packets_total", "Packets refused by a built-in budget.",
	       "budget");
	vector_for_each(budget, &snapshot->budgets)
		COUNT(metrics, budget->counts.of[MEASURE_REFUSED], budget->name);
}

static void print_services(struct exposition *metrics, const struct snapshot *snapshot)
{
	static const enum switch_position positions[] = { SWITCH_AUTO, SWITCH_ON, SWITCH_OFF };
	static const enum breaker_phase phases[] = { BREAKER_CLOSED, BREAKER_HALF_OPEN,
						     BREAKER_OPEN };

	for (enum measure i = 0; i < MEASURE_COUNT; i++) {
		FAMILY(metrics, measures[i].service_name, measures[i].service_help, "service");
		vector_for_each(service, &snapshot->services)
			if (!service->parent)
				COUNT(metrics, service->counts.of[i], service->name);
	}
	FAMILY(metrics, "service_reason_refused_packets_total",
	       "Packets refused, by the limit's name or another reason.", "service", "reason");
	vector_for_each(service, &snapshot->services)
		print_reasons(metrics, service->name, &service->counts.reasons, &service->limits,
			      false);
	FAMILY(metrics, "service_reason_would_refuse_packets_total",
	       "Packets that a dry run let pass, by reason.", "service", "reason");
	vector_for_each(service, &snapshot->services)
		vector_for_each(reason, &service->counts.would_refuse_reasons)
			COUNT(metrics, reason->count, service->name, reason->name);
	FAMILY(metrics, "service_connections", "Open connections, where a rule counts them.",
	       "service");
	vector_for_each(service, &snapshot->services)
		if (!service->parent)
			COUNT(metrics, service->connections, service->name);
	FAMILY(metrics, "service_switch", "1 for the position of the switch.", "service",
	       "position");
	vector_for_each(service, &snapshot->services)
		for (size_t i = 0; i < ARRAY_LENGTH(positions); i++)
			COUNT(metrics, service->position == positions[i], service->name,
			      switch_position_names[positions[i]]);
	FAMILY(metrics, "service_breaker_state", "1 for the state of the breaker.", "service",
	       "state");
	vector_for_each(service, &snapshot->services) {
		enum breaker_phase phase =
			service->health ? service->health->breaker : BREAKER_CLOSED;

		for (size_t i = 0; i < ARRAY_LENGTH(phases); i++)
			COUNT(metrics, phase == phases[i], service->name,
			      breaker_phase_name(phases[i]));
	}
}

// A service's requests include those of its routes, so the two have families apart.
static const struct request_families {
	bool are_of_routes;
	const char *totals[KIND_WOULD_REFUSE + 1];
	const char *reasons, *would_refuse_reasons, *in_flight;
} request_families[] = {
	{ false,
	  { "service_passed_requests_total", "service_refused_requests_total",
	    "service_would_refuse_requests_total" },
	  "service_reason_refused_requests_total",
	  "service_reason_would_refuse_requests_total",
	  "service_requests_in_flight" },
	{ true,
	  { "route_passed_requests_total", "route_refused_requests_total",
	    "route_would_refuse_requests_total" },
	  "route_reason_refused_requests_total",
	  "route_reason_would_refuse_requests_total",
	  "route_requests_in_flight" },
};

static void print_requests(struct exposition *metrics, const struct snapshot *snapshot,
			   const struct request_families *families)
{
	static const char *const helps[] = { "Requests passed.", "Requests refused.",
					     "Requests that a dry run let pass." };
	AUTO_VECTOR(const struct service_report *) services = { 0 };

	vector_for_each(service, &snapshot->services)
		if (service->protocol && (service->parent != NULL) == families->are_of_routes)
			*vector_append(&services) = service;
	for (size_t kind = 0; kind < ARRAY_LENGTH(helps); kind++) {
		FAMILY(metrics, families->totals[kind], helps[kind], "service");
		vector_for_each(service, &services)
			COUNT(metrics, (*service)->requests.of[kind], (*service)->name);
	}
	FAMILY(metrics, families->reasons,
	       "Requests refused, by the limit's name or another reason.", "service", "reason");
	vector_for_each(service, &services)
		print_reasons(metrics, (*service)->name, &(*service)->requests.reasons,
			      &(*service)->limits, true);
	FAMILY(metrics, families->would_refuse_reasons,
	       "Requests that a dry run let pass, by reason.", "service", "reason");
	vector_for_each(service, &services)
		vector_for_each(reason, &(*service)->requests.would_refuse_reasons)
			COUNT(metrics, reason->count, (*service)->name, reason->name);
	FAMILY(metrics, families->in_flight, "Requests that await their answers.", "service");
	vector_for_each(service, &services)
		if (requests_in_flight(*service) >= 0)
			COUNT(metrics, (uint64_t)requests_in_flight(*service), (*service)->name);
}

static void print_calls(struct exposition *metrics, const struct agent_status *status)
{
	FAMILY(metrics, "service_breaker_openings_total", "Times that a breaker opened.",
	       "service");
	vector_for_each(service, &status->services)
		COUNT(metrics, service->breaker_openings, service->name);
	FAMILY(metrics, "service_breakers_refusing",
	       "Breakers that refuse anything, with those of one source or destination.",
	       "service");
	vector_for_each(service, &status->services)
		COUNT(metrics, service->circuits.count, service->name);
	FAMILY(metrics, "service_calls_total", "Calls observed.", "service");
	vector_for_each(service, &status->services)
		if (service->is_observed)
			COUNT(metrics, service->calls.total.calls, service->name);
	FAMILY(metrics, "service_failed_calls_total", "Calls that failed.", "service");
	vector_for_each(service, &status->services)
		if (service->is_observed)
			COUNT(metrics, service->calls.total.errors, service->name);
	FAMILY(metrics, "service_slow_calls_total", "Calls that were slow.", "service");
	vector_for_each(service, &status->services)
		if (service->is_observed)
			COUNT(metrics, service->calls.total.slow, service->name);
	FAMILY(metrics, "service_calls_in_flight", "Calls that await an answer.", "service");
	vector_for_each(service, &status->services)
		if (service->is_observed)
			COUNT(metrics, service->calls.in_flight, service->name);
	FAMILY(metrics, "service_mean_latency_seconds",
	       "Mean latency of the calls answered in the service's window.", "service");
	vector_for_each(service, &status->services)
		if (service->is_observed && !isnan(service->calls.mean_ms))
			REAL(metrics, service->calls.mean_ms / 1000, service->name);
}

static void print_tiers(struct exposition *metrics, const struct contest_report *contest,
			const uint64_t *packets)
{
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		if (contest->passed[tier] || contest->refused[tier])
			COUNT(metrics, packets[tier], contest->path, tier_names[tier]);
}

static void print_contests(struct exposition *metrics, const struct snapshot *snapshot)
{
	FAMILY(metrics, "limit_contested",
	       "Whether a shared limit is contested, and goes to the lightest senders first.",
	       "limit");
	vector_for_each(contest, &snapshot->contests)
		COUNT(metrics, contest->is_contested, contest->path);
	FAMILY(metrics, "limit_flooded", "Whether a flood contests a shared limit.", "limit");
	vector_for_each(contest, &snapshot->contests)
		COUNT(metrics, contest->is_flooded, contest->path);
	FAMILY(metrics, "tier_passed_packets_total", "Packets passed while a limit was contested.",
	       "limit", "tier");
	vector_for_each(contest, &snapshot->contests)
		print_tiers(metrics, contest, contest->passed);
	FAMILY(metrics, "tier_refused_packets_total",
	       "Packets refused while a limit was contested.", "limit", "tier");
	vector_for_each(contest, &snapshot->contests)
		print_tiers(metrics, contest, contest->refused);
}

static void print_system(struct exposition *metrics, const struct system_status *system)
{
	print_single(metrics, "shedding", "Whether system protection is shedding.",
		     system->is_shedding);
	FAMILY(metrics, "shed_ratio", "The share of new work that is shed.", "priority");
	for (enum priority priority = 0; priority < PRIORITY_CRITICAL; priority++)
		REAL(metrics, system->shed[priority], priority_name(priority));
	FAMILY(metrics, "signal_value", "What system protection measures.", "signal");
	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++)
		if (system->signals[signal].threshold > 0)
			REAL(metrics, system->signals[signal].value, signal_name(signal));
	FAMILY(metrics, "signal_threshold", "Where shedding starts.", "signal");
	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++)
		if (system->signals[signal].threshold > 0)
			REAL(metrics, system->signals[signal].threshold, signal_name(signal));
}

static void print_fleet(struct exposition *metrics, const struct fleet_status *fleet,
			uint64_t revision)
{
	print_single(metrics, "fleet_connected", "Whether the agent is in touch with its fleet.",
		     fleet->is_connected);
	print_single(metrics, "fleet_revision", "The revision that this host runs.", revision);
	FAMILY(metrics, "fleet_share_ratio", "This host's share of a fleet's budget.", "limit");
	vector_for_each(budget, &fleet->budgets)
		REAL(metrics, budget->share, budget->path);
}

static void print_lists(struct exposition *metrics, const struct list_files *files)
{
	FAMILY(metrics, "list_entries", "Entries in force from a list file.", "use", "file");
	vector_for_each(file, files)
		COUNT(metrics, file->content.entries.count, listing_key(file->listing), file->path);
	FAMILY(metrics, "list_age_seconds", "How long ago those entries were written.", "use",
	       "file");
	vector_for_each(file, files)
		if (list_age_s(file) >= 0)
			COUNT(metrics, (uint64_t)list_age_s(file), listing_key(file->listing),
			      file->path);
	FAMILY(metrics, "list_declined", "Whether a list file was declined when it was last read.",
	       "use", "file");
	vector_for_each(file, files)
		COUNT(metrics, file->content.problem != NULL, listing_key(file->listing),
		      file->path);
	FAMILY(metrics, "list_incomplete", "Whether a declined list file has no good copy.", "use",
	       "file");
	vector_for_each(file, files)
		COUNT(metrics, file->content.is_incomplete, listing_key(file->listing), file->path);
}

void metrics_print(const struct snapshot *snapshot, FILE *out)
{
	struct exposition *metrics = &(struct exposition){ .out = out };

	FAMILY(metrics, "build_info", "The version of the agent.", "version");
	COUNT(metrics, 1, WEIR_VERSION);
	print_single(metrics, "up", "Whether rules are loaded.", snapshot != NULL);
	if (!snapshot)
		return;

	const struct live_status *live = snapshot->live;

	print_single(metrics, "agent_running", "Whether the agent is running.",
		     live->agent.is_running);
	print_single(metrics, "dry_run", "Whether all the rules are a dry run.", snapshot->dry_run);
	FAMILY(metrics, "interface_attached", "Whether it is protected.", "interface");
	vector_for_each(interface, &live->interfaces)
		COUNT(metrics, interface->is_attached, interface->listed.name);
	print_traffic(metrics, snapshot);
	print_services(metrics, snapshot);
	for (size_t i = 0; i < ARRAY_LENGTH(request_families); i++)
		print_requests(metrics, snapshot, &request_families[i]);
	print_calls(metrics, &snapshot->agent_status);
	print_contests(metrics, snapshot);
	if (snapshot->agent_status.system.is_active)
		print_system(metrics, &snapshot->agent_status.system);
	if (live->fleet_name)
		print_fleet(metrics, &snapshot->agent_status.fleet, live->revision);
	print_lists(metrics, &live->lists);
	print_single(metrics, "bans", "Bans in force.", snapshot->bans);
	print_single(metrics, "table_slots", "The capacity of the table of buckets.",
		     snapshot->table_capacity);
	print_single(metrics, "table_evictions_total", "Debts forgotten for want of room.",
		     snapshot->table_evictions);
	print_single(metrics, "memory_bytes", "Kernel memory that the tables take.",
		     live->memory_bytes);
	FAMILY(metrics, "events_total", "What the programs did besides passing and refusing.",
	       "event");
	vector_for_each(event, &snapshot->events)
		COUNT(metrics, event->count, event->name);
}
