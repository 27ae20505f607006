#include "report/status/metrics.h"

#include <string.h>

#include "base/memory.h"

enum { MAX_LABELS = 2, MAX_STATES = 3 };

// A family whose name ends in _total is a counter, and any other a gauge.
static const struct family {
	const char *name;
	const char *path; // in the snapshot; * is each member, and gives the next label its value
	const char *help;
	const char *labels[MAX_LABELS];
	const char *states[MAX_STATES]; // of a word: each is a series, under the last label
	double scale;
} families[] = {
#define FAMILY(name_, path_, help_, ...) \
	{ \
		.name = name_, .path = path_, .help = help_, .labels = { __VA_ARGS__ } \
	}
	FAMILY("agent_running", "agent.running", "Whether the agent is renewing its lease."),
	FAMILY("dry_run", "dry_run", "Whether all the rules are a dry run."),
	FAMILY("interface_attached", "interfaces.*.attached", "Whether it is protected.",
	       "interface"),

	FAMILY("passed_packets_total", "passed", "Packets passed, of all traffic."),
	FAMILY("refused_packets_total", "refused", "Packets refused, of all traffic."),
	FAMILY("would_refuse_packets_total", "would_refuse", "Packets that a dry run let pass."),
	FAMILY("passed_bytes_total", "passed_bytes", "Bytes passed, of all traffic."),
	FAMILY("refused_bytes_total", "refused_bytes", "Bytes refused, of all traffic."),
	FAMILY("reason_refused_packets_total", "reasons.*",
	       "Packets refused for a reason that is not a service's own.", "reason"),
	FAMILY("budget_passed_packets_total", "budgets.*.passed",
	       "Packets passed by a built-in budget.", "budget"),
	FAMILY("budget_refused_packets_total", "budgets.*.refused",
	       "Packets refused by a built-in budget.", "budget"),

	FAMILY("service_passed_packets_total", "services.*.passed", "Packets passed.", "service"),
	FAMILY("service_refused_packets_total", "services.*.refused", "Packets refused.",
	       "service"),
	FAMILY("service_would_refuse_packets_total", "services.*.would_refuse",
	       "Packets that a dry run let pass.", "service"),
	FAMILY("service_passed_bytes_total", "services.*.passed_bytes", "Bytes passed.", "service"),
	FAMILY("service_refused_bytes_total", "services.*.refused_bytes", "Bytes refused.",
	       "service"),
	FAMILY("service_reason_refused_packets_total", "services.*.reasons.*",
	       "Packets refused, by the limit's name or another reason.", "service", "reason"),
	FAMILY("service_reason_would_refuse_packets_total", "services.*.would_refuse_reasons.*",
	       "Packets that a dry run let pass, by reason.", "service", "reason"),
	FAMILY("service_connections", "services.*.concurrent",
	       "Open connections, where a rule counts them.", "service"),
	{ .name = "service_switch",
	  .path = "services.*.switch",
	  .help = "1 for the position of the switch.",
	  .labels = { "service", "position" },
	  .states = { "auto", "on", "off" } },

	{ .name = "service_breaker_state",
	  .path = "services.*.breaker",
	  .help = "1 for the state of the breaker.",
	  .labels = { "service", "state" },
	  .states = { "closed", "half-open", "open" } },
	FAMILY("service_breaker_openings_total", "services.*.breaker_openings",
	       "Times that a breaker opened.", "service"),
	FAMILY("service_breakers_refusing", "services.*.breakers",
	       "Breakers that refuse anything, with those of one source or destination.",
	       "service"),
	FAMILY("service_calls_total", "services.*.observed.total.calls", "Calls observed.",
	       "service"),
	FAMILY("service_failed_calls_total", "services.*.observed.total.errors",
	       "Calls that failed.", "service"),
	FAMILY("service_slow_calls_total", "services.*.observed.total.slow",
	       "Calls that were slow.", "service"),
	FAMILY("service_calls_in_flight", "services.*.observed.in_flight",
	       "Calls that await an answer.", "service"),
	{ .name = "service_mean_latency_seconds",
	  .path = "services.*.observed.latency.mean_ms",
	  .help = "Mean latency of the calls answered in the service's window.",
	  .labels = { "service" },
	  .scale = 1e-3 },

	FAMILY("limit_contested", "contests.*.contested",
	       "Whether a shared limit is contested, and goes to the lightest senders first.",
	       "limit"),
	FAMILY("limit_flooded", "contests.*.flooded", "Whether a flood contests a shared limit.",
	       "limit"),
	FAMILY("tier_passed_packets_total", "contests.*.tiers.*.passed",
	       "Packets passed while a limit was contested.", "limit", "tier"),
	FAMILY("tier_refused_packets_total", "contests.*.tiers.*.refused",
	       "Packets refused while a limit was contested.", "limit", "tier"),

	FAMILY("shedding", "system.shedding", "Whether system protection is shedding."),
	FAMILY("shed_ratio", "system.shed.*", "The share of new work that is shed.", "priority"),
	FAMILY("signal_value", "system.signals.*.value", "What system protection measures.",
	       "signal"),
	FAMILY("signal_threshold", "system.signals.*.threshold", "Where shedding starts.",
	       "signal"),

	FAMILY("fleet_connected", "fleet.connected",
	       "Whether the agent is in touch with its fleet."),
	FAMILY("fleet_revision", "fleet.revision", "The revision that this host runs."),
	FAMILY("fleet_share_ratio", "fleet.budgets.*.share",
	       "This host's share of a fleet's budget.", "limit"),

	FAMILY("list_entries", "lists.*.*.entries", "Entries in force from a list file.", "use",
	       "file"),
	FAMILY("list_age_seconds", "lists.*.*.age_s", "How long ago those entries were written.",
	       "use", "file"),
	FAMILY("list_declined", "lists.*.*.declined",
	       "Whether a list file was declined when it was last read.", "use", "file"),
	FAMILY("list_incomplete", "lists.*.*.incomplete",
	       "Whether a declined list file has no good copy.", "use", "file"),

	FAMILY("bans", "bans", "Bans in force."),
	FAMILY("table_slots", "table.capacity", "The capacity of the table of buckets."),
	FAMILY("table_evictions_total", "table.evictions", "Debts forgotten for want of room."),
	FAMILY("memory_bytes", "memory_bytes", "Kernel memory that the tables take."),
	FAMILY("events_total", "events.*", "What the programs did besides passing and refusing.",
	       "event"),
#undef FAMILY
};

struct walk {
	const struct family *family;
	const char *label_values[MAX_LABELS];
	bool has_heading;
	FILE *out;
};

static void print_heading(const char *name, const char *help, FILE *out)
{
	const char *last_word = strrchr(name, '_');

	fprintf(out, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", name, help, name,
		last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
}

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

static void start_sample(struct walk *walk, size_t label_count)
{
	if (!walk->has_heading)
		print_heading(walk->family->name, walk->family->help, walk->out);
	walk->has_heading = true;
	fprintf(walk->out, "weir_%s", walk->family->name);
	for (size_t i = 0; i < label_count; i++) {
		fputc(i ? ',' : '{', walk->out);
		print_label(walk->family->labels[i], walk->label_values[i], walk->out);
	}
	fputs(label_count ? "} " : " ", walk->out);
}

// A list counts as its length.
static void print_value(struct walk *walk, size_t label_count, const json_t *value)
{
	const struct family *family = walk->family;

	if (json_is_string(value)) {
		for (size_t i = 0; i < MAX_STATES && family->states[i]; i++) {
			walk->label_values[label_count] = family->states[i];
			start_sample(walk, label_count + 1);
			fprintf(walk->out, "%d\n",
				strcmp(json_string_value(value), family->states[i]) == 0);
		}
		return;
	}
	start_sample(walk, label_count);
	if (json_is_real(value))
		fprintf(walk->out, "%.9g\n",
			json_real_value(value) * (family->scale > 0 ? family->scale : 1));
	else if (json_is_integer(value))
		fprintf(walk->out, "%" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
	else
		fprintf(walk->out, "%zu\n", json_is_true(value) ? 1 : json_array_size(value));
}

// A limit is a reason before it has refused anything, or rate() would miss its first refusals.
static json_t *reasons_of(const json_t *owner)
{
	json_t *reasons = json_copy(json_object_get(owner, "reasons")), *limit;
	const char *name;

	json_object_foreach(json_object_get(owner, "limits"), name, limit)
		json_add_count(reasons, name, 0);
	return reasons;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by the path
static void print_path(struct walk *walk, size_t label_count, const json_t *value, const char *path)
{
	size_t length = strcspn(path, "."), i;
	const char *rest = path + length + (path[length] == '.'), *name;
	json_t *member;

	if (!value || json_is_null(value))
		return;
	if (!length) {
		print_value(walk, label_count, value);
	} else if (path[0] == '*') {
		json_object_foreach((json_t *)value, name, member) {
			walk->label_values[label_count] = name;
			print_path(walk, label_count + 1, member, rest);
		}
		json_array_foreach(value, i, member) {
			walk->label_values[label_count] = json_text_at(member, "name");
			print_path(walk, label_count + 1, member, rest);
		}
	} else if (strcmp(path, "reasons.*") == 0) {
		json_auto_t *reasons = reasons_of(value);

		print_path(walk, label_count, reasons, rest);
	} else {
		print_path(walk, label_count, json_object_getn(value, path, length), rest);
	}
}

void metrics_print(const json_t *snapshot, FILE *out)
{
	print_heading("build_info", "The version of the agent.", out);
	fputs("weir_build_info{version=\"" WEIR_VERSION "\"} 1\n", out);
	print_heading("up", "Whether rules are loaded.", out);
	fprintf(out, "weir_up %d\n", snapshot != NULL);
	for (size_t i = 0; i < ARRAY_LENGTH(families); i++)
		print_path(&(struct walk){ .family = &families[i], .out = out }, 0, snapshot,
			   families[i].path);
}
