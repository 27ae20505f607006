// From a snapshot to Prometheus's text format, and the alerts on it. These tests read files of the
// source tree, so they run from its root.
#include "report/status/metrics.h"

#include <math.h>
#include <regex.h>
#include <signal.h>
#include <sys/wait.h>

#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/text_builder.h"
#include "base/file.h"

#define ALERTS "packaging/prometheus/weir.rules"

enum { COMMAND_NOT_FOUND = 127, MAX_PAGE_BYTES = 1 << 20 };

static const char answer_of_agent[] =
	"{\"services\": {\"web\": {\"breaker\": \"half-open\", \"breaker_openings\": 1,"
	"   \"breakers\": [{\"state\": \"half-open\"},"
	"                  {\"state\": \"open\", \"source\": \"198.18.0.1\", \"seconds_left\": 9}],"
	"   \"shed_first\": [\"198.18.0.2\"],"
	"   \"observed\": {\"latency\": {\"mean_ms\": 12.5},"
	"                  \"total\": {\"calls\": 5, \"errors\": 3, \"slow\": 1}}}},"
	" \"system\": {\"signals\": {\"concurrent\": {\"value\": 1, \"threshold\": 5000}}},"
	" \"fleet\": {\"budgets\": {\"ntp.all\": {\"unit\": \"packets\", \"share\": 0.25}}}}";

// Every counter has counted 7, but for those of the limit `idle`.
static struct snapshot *counted_snapshot(void)
{
	AUTO_RULES rules = rules_of("services:\n"
				    "  web:\n"
				    "    match: tcp/80\n"
				    "    limits:\n"
				    "      idle: {per: source, rate: 1 pps}\n"
				    "      trial: {per: source, rate: 1 pps, dry-run: true}\n"
				    "  ntp: {match: udp/123, limits: {all: {rate: 100 pps}}}\n");
	AUTO_PLAN plan = plan_of(&rules, NULL);

	for (size_t i = 0; i < counter_labels_count(plan.counter_labels); i++) {
		struct counter_label label = counter_label_at(plan.counter_labels, i);

		if (!label.limit || strcmp(label.limit, "web.idle") != 0)
			counter_labels_add(plan.counter_labels, i, 7, 700);
	}
	return snapshot_of(&rules, plan.counter_labels);
}

static void add_requests(struct snapshot *snapshot, const char *name, const char *parent)
{
	static struct named_count reason = { "each", 7 };

	*arena_append(&snapshot->arena, &snapshot->services) = (struct service_report){
		name, parent, "http", .limits_in_flight = true,
		.requests = { { 5, 7, 7 }, { &reason, .count = 1 }, { &reason, .count = 1 } }
	};
}

// It gives every family a sample, and has an address wherever a snapshot can.
static struct snapshot *full_snapshot(void)
{
	static struct list_file feed = { "/etc/weir/feed", LISTING_DENY,
					 .content = { .entries.count = 3, .modified_s = 1 } };
	static struct source_report source = { "198.18.0.3", "web", "idle", .packets = 7 };
	static struct interface_status interface = { .listed.name = "a\"b\\c\n",
						     .is_attached = true };
	static struct live_status live = { .interfaces = { &interface, .count = 1 },
					   .fleet_name = "edge",
					   .lists = { &feed, .count = 1 } };
	struct snapshot *snapshot = counted_snapshot();
	json_auto_t *answer = must_exist(json_loads(answer_of_agent, 0, NULL));

	snapshot->live = &live;
	add_requests(snapshot, "shop", NULL);
	add_requests(snapshot, "shop.sale", "shop");
	snapshot->refused_sources = snapshot->admitted_sources = snapshot->most_refused_sources =
		(struct source_reports){ &source, .count = 1 };
	texts_add(&snapshot->arena, &snapshot_contest(snapshot, "ntp.all")->patterns,
		  "from 198.18.0.0/24");
	snapshot->counts.of[MEASURE_PASSED_BYTES] = 9007199254740993;
	snapshot_add_agent_status(snapshot, agent_status_from_json(answer));
	return snapshot;
}

static char *all_metrics(void)
{
	AUTO_SNAPSHOT *snapshot = full_snapshot();

	return printed(metrics_print, snapshot);
}

Test(metrics, give_each_kind_of_value_exactly)
{
	static const char *const lines[] = {
		"\nweir_up 1\n",
		("# TYPE weir_passed_bytes_total counter\nweir_passed_bytes_total "
		 "9007199254740993\n"),
		"# TYPE weir_dry_run gauge\nweir_dry_run 0\n",
		("\nweir_service_reason_refused_packets_total{service=\"web\",reason=\"switch\"} "
		 "7\n"),
		"\nweir_service_reason_refused_packets_total{service=\"web\",reason=\"idle\"} 0\n",
		"\nweir_service_breaker_state{service=\"web\",state=\"open\"} 0\n",
		"\nweir_service_breaker_state{service=\"web\",state=\"half-open\"} 1\n",
		"\nweir_service_breaker_state{service=\"ntp\",state=\"closed\"} 1\n",
		"\nweir_service_passed_requests_total{service=\"shop\"} 5\n#",
		"\nweir_route_passed_requests_total{service=\"shop.sale\"} 5\n#",
		"\nweir_service_passed_packets_total{service=\"shop\"} 0\n#",
		"\nweir_service_breakers_refusing{service=\"web\"} 2\n",
		"\nweir_service_failed_calls_total{service=\"web\"} 3\n",
		"\nweir_service_mean_latency_seconds{service=\"web\"} 0.0125\n",
		"\nweir_tier_refused_packets_total{limit=\"ntp.all\",tier=\"known\"} 7\n",
		"\nweir_fleet_share_ratio{limit=\"ntp.all\"} 0.25\n",
		"\nweir_list_entries{use=\"deny\",file=\"/etc/weir/feed\"} 3\n",
		"\nweir_interface_attached{interface=\"a\\\"b\\\\c\\n\"} 1\n",
	};
	AUTO_FREE char *text = all_metrics();

	for_each_case(line, lines)
		expect_text_has(text, *line);
}

Test(metrics, leave_out_what_is_not_known)
{
	AUTO_SNAPSHOT *snapshot = full_snapshot();

	snapshot->agent_status.services.items[0].calls.mean_ms = NAN;

	AUTO_FREE char *down = printed(metrics_print, NULL);
	AUTO_FREE char *unanswered = printed(metrics_print, snapshot);

	expect_text(strstr(down, "\nweir_up "), "\nweir_up 0\n");
	expect_text_has(unanswered, "\nweir_up 1\n");
	cr_expect(!strstr(unanswered, "latency_seconds"));
}

Test(metrics, hold_no_address)
{
	AUTO_FREE char *text = all_metrics();

	cr_expect(!strstr(text, "198.18."), "%s", text);
}

// The names of metrics in the text, as the keys of an object.
static json_t *names_in(const char *text)
{
	json_t *names = json_object();
	regmatch_t match;
	regex_t name;

	cr_assert(regcomp(&name, "\\bweir_[a-z_]*[a-z]\\b", REG_EXTENDED) == 0);
	for (; regexec(&name, text, 1, &match, 0) == 0; text += match.rm_eo)
		json_object_setn_new(names, text + match.rm_so, (size_t)(match.rm_eo - match.rm_so),
				     json_true());
	regfree(&name);
	return names;
}

static json_t *names_in_file(const char *path)
{
	struct error error;
	size_t bytes;
	AUTO_FREE char *text = file_read(path, MAX_PAGE_BYTES, &bytes, &error);

	cr_assert(text, "%s", error.text);
	return names_in(text);
}

Test(metrics, are_those_that_the_alerts_and_the_manual_name)
{
	AUTO_FREE char *text = all_metrics();
	json_auto_t *served = names_in(text);
	json_auto_t *named = names_in_file("docs/monitoring.md");
	const char *name;
	json_t *value;

	json_object_update_new(named, names_in_file(ALERTS ".yml"));
	json_object_foreach(named, name, value)
		cr_expect(json_object_get(served, name), "%s is not served", name);
	json_object_foreach(served, name, value)
		cr_expect(json_object_get(named, name), "%s is not in the manual", name);
}

static void expect_promtool_accepts(const char *arguments, const char *input)
{
	AUTO_FREE char *command = format_text("promtool %s >/dev/null", arguments);
	// NOLINTNEXTLINE(cert-env33-c): the commands are this file's own
	FILE *promtool = must_exist(popen(command, "w"));

	signal(SIGPIPE, SIG_IGN);
	fputs(input, promtool);

	int status = pclose(promtool);

	if (WEXITSTATUS(status) == COMMAND_NOT_FOUND)
		skip_because("promtool is not installed; run scripts/setup");
	expect_number(status, 0, "For `%s`.", command);
}

Test(metrics, are_accepted_by_promtool)
{
	AUTO_FREE char *up = all_metrics();
	AUTO_FREE char *down = printed(metrics_print, NULL);

	expect_promtool_accepts("check metrics", up);
	expect_promtool_accepts("check metrics", down);
}

Test(metrics, have_alerts_that_pass_their_tests)
{
	expect_promtool_accepts("check rules " ALERTS ".yml", "");
	expect_promtool_accepts("test rules " ALERTS ".test.yml", "");
}
