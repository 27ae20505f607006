// From counters to reports, and from one generation's counters to the next.
#include "report/status/snapshot.h"

#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/hosts.h"
#include "../support/text_builder.h"
#include "report/bans.h"
#include "report/status/json.h"
#include "report/status/text.h"
#include "report/status/top.h"

enum { PACKET_BYTES = 100 };

static const char rules_text[] = "limits: {top: {rate: 9 pps}}\n"
				 "services:\n"
				 "  dns:\n"
				 "    match: [udp/53, tcp/53]\n"
				 "    limits:\n"
				 "      each: {per: [source, port], rate: 100 packets/s}\n"
				 "      trial: {rate: 1 Mbit/s, dry-run: true}\n"
				 "  calls: {match: tcp/443, direction: out}\n";

static const struct labelled_count {
	const char *kind;
	const char *owner; // a service or a budget
	const char *cause; // a limit's path, or another reason
	uint64_t packets;
} counts[] = {
	{ "passed", "", "", 1 },
	{ "refused", "", "deny", 2 },
	{ "refused", "", "top", 4 },
	{ "passed", "dns", "", 1000000 },
	{ "refused", "dns", "dns.each", 8 },
	{ "refused", "dns", "top", 16 },
	{ "would_refuse", "dns", "dns.trial", 32 },
	{ "evicted", "", "dns.each", 64 },
	{ "passed", "calls", "", 128 },
	{ "refused", "stray", "budgets/stray", 256 },
};

static const char *first_of(const char *text, const char *other)
{
	if (text)
		return text;
	return other ? other : "";
}

static void add_count(struct packed *labels, const struct labelled_count *count)
{
	for (size_t i = 0; i < counter_labels_count(labels); i++) {
		struct counter_label label = counter_label_at(labels, i);

		if (strcmp(counter_kind_names[label.kind], count->kind) == 0 &&
		    strcmp(first_of(label.service, label.budget), count->owner) == 0 &&
		    strcmp(first_of(label.limit, label.reason), count->cause) == 0) {
			counter_labels_add(labels, i, count->packets,
					   count->packets * PACKET_BYTES);
			return;
		}
	}
	cr_assert_fail("no counter is %s, %s, %s", count->kind, count->owner, count->cause);
}

static struct packed *counted_labels(void)
{
	AUTO_RULES rules = rules_of(rules_text);
	AUTO_PLAN plan = plan_of(&rules, NULL);

	for_each_case(count, counts)
		add_count(plan.counter_labels, count);
	return shared_hold(plan.counter_labels);
}

static json_t *as_json(struct snapshot *taken)
{
	AUTO_SNAPSHOT *snapshot = taken;

	return snapshot_to_json(snapshot);
}

// Replaces `labels` with those of new rules, as a reload does, and reports them.
static struct snapshot *reload(struct packed **labels, const char *yaml)
{
	AUTO_RULES rules = rules_of(yaml);
	AUTO_PLAN plan = plan_of(&rules, NULL);
	AUTO_DROP struct packed *old = *labels;

	*labels = counter_labels_carry(old, plan.counter_labels);
	return snapshot_of(&rules, *labels);
}

static struct snapshot *counted_snapshot(void)
{
	AUTO_RULES rules = rules_of(rules_text);
	AUTO_DROP struct packed *labels = counted_labels();

	return snapshot_of(&rules, labels);
}

static void expect_totals(const json_t *snapshot)
{
	expect_number(count_at_path(snapshot, "passed"), 1000129);
	expect_number(count_at_path(snapshot, "passed_bytes"), 1000129 * PACKET_BYTES);
	expect_number(count_at_path(snapshot, "refused"), 286);
	expect_number(count_at_path(snapshot, "refused_bytes"), 286 * PACKET_BYTES);
	expect_number(count_at_path(snapshot, "would_refuse"), 32);
	expect_number(count_at_path(snapshot, "table.evictions"), 64);
}

Test(snapshot, adds_up_by_service_limit_and_reason)
{
	static const struct {
		const char *path;
		uint64_t count;
	} cases[] = {
		{ "reasons.deny", 2 },
		{ "reasons.top", 20 },
		{ "limits.top.refused", 20 },
		{ "services.dns.passed", 1000000 },
		{ "services.dns.refused", 24 },
		{ "services.dns.would_refuse", 32 },
		{ "services.dns.concurrent", 0 },
		{ "services.dns.reasons.each", 8 },
		{ "services.dns.reasons.top", 16 },
		{ "services.dns.would_refuse_reasons.trial", 32 },
		{ "services.dns.limits.each.evicted", 64 },
		{ "services.calls.refused", 0 },
		{ "budgets.stray.refused", 256 },
		{ "table.capacity", DEFAULT_CAPACITY },
	};
	json_auto_t *snapshot = as_json(counted_snapshot());
	const json_t *dns = json_object_get(json_object_get(snapshot, "services"), "dns");

	expect_totals(snapshot);
	for_each_case(entry, cases)
		expect_number(count_at_path(snapshot, "%s", entry->path), entry->count, "At %s.",
			      entry->path);
	expect_text(json_text_at(dns, "breaker"), "closed");
	expect_number(json_object_size(json_object_get(dns, "reasons")), 2);
}

Test(snapshot, prints_as_an_aligned_table)
{
	AUTO_SNAPSHOT *snapshot = counted_snapshot();
	AUTO_FREE char *text = printed(snapshot_print, snapshot);

	expect_text_has(
		text,
		"SERVICE      RULE                                  PASSED  REFUSED  WOULD REFUSE\n"
		"dns          udp/53, tcp/53                     1,000,000       24            32\n"
		"  each       100 packets/s per source and port                   8\n"
		"  trial      1 Mbit/s, dry run                                   0            "
		"32\n");
	expect_text_has(text, "tcp/443 outbound");
	expect_text_has(text, "(stray)");
	expect_text_has(text, "64 evictions");
	expect_text_has(text, "  dns.each: 64\n");
	cr_expect(!strstr(text, "dhcp"), "a budget that saw nothing is listed");
}

Test(snapshot, cuts_a_long_match_between_its_ports)
{
	AUTO_RULES rules = rules_of(
		"services: {web: {match: [tcp/8080, tcp/8081, tcp/8082, tcp/443, tcp/8083]}}");
	AUTO_PLAN plan = plan_of(&rules, NULL);
	AUTO_SNAPSHOT *snapshot = snapshot_of(&rules, plan.counter_labels);
	AUTO_FREE char *text = printed(snapshot_print, snapshot);

	expect_text_has(text, "tcp/8082, tcp/443, ... ");
}

static void print_top(const struct top_frame *frame, FILE *out)
{
	top_write(frame, 80, 0, write_to_stream, out);
}

Test(snapshot, gives_rates_from_an_earlier_one)
{
	struct source_report sources[] = { { "198.18.0.1", "dns", "each", .per_second = 12 },
					   { "198.18.0.2", "dns", "each", .per_second = 0 } };
	AUTO_SNAPSHOT *before = counted_snapshot();
	AUTO_SNAPSHOT *after = counted_snapshot();
	struct top_frame frame = { before, after, 2 };

	after->live = &(struct live_status){ .confirm_within_s = -1 };
	after->refused_sources = (struct source_reports){ sources, .count = ARRAY_LENGTH(sources) };
	snapshot_service(after, "dns")->counts.of[MEASURE_PASSED] += 4000;
	after->counts.of[MEASURE_PASSED_BYTES] += 5000;
	after->counts.of[MEASURE_REFUSED_BYTES] += 3000000000;
	// A count that has fallen has started again.
	snapshot_service(after, "calls")->counts.of[MEASURE_PASSED] = 3;
	snapshot_service(after, "calls")->position = SWITCH_OFF;

	AUTO_FREE char *text = printed(print_top, &frame);
	json_auto_t *written = top_to_json(&frame);

	expect_text_has(text, "SERVICE      PASSED/s  REFUSED/s  BREAKER     LATENCY  SHED\n"
			      "dns             2,000          0  -                 -     -\n"
			      "calls             1.5          0  switch off        -     -\n");
	expect_text_has(text, "20.0 kbit/s passed, 12.0 Gbit/s refused");
	expect_text_has(text, "198.18.0.1    dns.each         12\n\n");
	expect_number(json_real_value(value_at_path(written, "services.dns.passed_per_second")),
		      2000);
	expect_number(json_array_size(value_at_path(written, "sources.refused")), 1);
}

Test(snapshot, is_the_same_after_reloading_the_same_rules)
{
	AUTO_DROP struct packed *labels = counted_labels();
	json_auto_t *before = as_json(counted_snapshot());
	json_auto_t *after = as_json(reload(&labels, rules_text));

	cr_expect(json_equal(before, after));
}

Test(snapshot, totals_never_fall_as_limits_and_services_go)
{
	AUTO_DROP struct packed *labels = counted_labels();
	json_auto_t *without_limits =
		as_json(reload(&labels, "services: {new: {match: tcp/1}, dns: {match: udp/53}}"));
	json_auto_t *without_services = as_json(reload(&labels, "services: {}"));
	size_t label_count = counter_labels_count(labels);
	json_auto_t *once_more = as_json(reload(&labels, "services: {}"));

	expect_totals(without_limits);
	expect_number(count_at_path(without_limits, "services.dns.refused"), 24);
	expect_number(count_at_path(without_limits, "services.new.passed"), 0);
	expect_totals(without_services);
	expect_number(json_object_size(json_object_get(without_services, "services")), 0);
	cr_expect(json_equal(without_services, once_more));
	expect_number(counter_labels_count(labels), label_count);
}

// Route N of a thousand has passed N requests.
static struct packed *routes_labels(struct rules *rules)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services: {shop: {match: tcp/80, protocol: http, routes: {");
	for (unsigned i = 1; i <= 1000; i++)
		text_add(&yaml, "r%u: {path: /%u, limits: {all: {rate: 1 request/s}}}, ", i, i);
	text_add(&yaml, "}}}");
	*rules = rules_of(yaml.data);

	AUTO_PLAN plan = plan_of(rules, NULL);

	for (unsigned i = 0; i < 1000; i++)
		counter_labels_add(
			plan.counter_labels,
			plan.services.items[BUILTIN_SERVICE_COUNT + 1 + i].passed_counter, i + 1,
			0);
	add_count(plan.counter_labels,
		  &(struct labelled_count){ "refused", "shop.r5", "shop.r5.all", 3 });
	return shared_hold(plan.counter_labels);
}

Test(snapshot, prints_only_the_routes_that_matter_of_a_thousand)
{
	AUTO_RULES rules = { 0 };
	AUTO_DROP struct packed *labels = routes_labels(&rules);
	AUTO_SNAPSHOT *snapshot = snapshot_of(&rules, labels);

	snapshot_service(snapshot, "shop.r9")->position = SWITCH_OFF;

	AUTO_FREE char *text = printed(snapshot_print, snapshot);

	expect_text_has(text, "500,500        3\nshop.r5 ");
	expect_text_has(text, "/9, switched off");
	expect_text_has(text, "\nshop.r983 ");
	expect_text_has(text, "\n(980 quieter)");
	cr_expect(!strstr(text, "shop.r982"));
}

Test(snapshot, leaves_a_service_the_requests_of_routes_that_go)
{
	AUTO_RULES rules = { 0 };
	AUTO_DROP struct packed *labels = routes_labels(&rules);
	json_auto_t *snapshot =
		as_json(reload(&labels, "services: {shop: {match: tcp/80, protocol: http}}"));

	expect_number(count_at_path(snapshot, "services.shop.requests.passed"), 500500);
	expect_number(count_at_path(snapshot, "services.shop.requests.refused"), 3);
	expect_number(count_at_path(snapshot, "passed"), 0);
}

static const char flow_control_text[] = "services:\n"
					"  web:\n"
					"    match: tcp/80\n"
					"    limits:\n"
					"      open: {per: source, concurrent: 10}\n"
					"      quota: {rate: 5 cps, algorithm: fixed-window}\n"
					"      paced: {rate: 9 cps, warm-up: 10s, queue: 550ms}\n";

// As they stand after a while with the service switched off and a source banned by hand.
static struct packed *overridden_labels(void)
{
	static const struct labelled_count overridden_counts[] = {
		{ "refused", "web", "switch", 1 },   { "refused", "web", "ban", 2 },
		{ "refused", "web", "web.open", 4 }, { "event", "", "unanswered", 8 },
		{ "event", "", "held", 16 },
	};
	AUTO_RULES rules = rules_of(flow_control_text);
	AUTO_PLAN plan = plan_of(&rules, NULL);

	for_each_case(count, overridden_counts)
		add_count(plan.counter_labels, count);
	return shared_hold(plan.counter_labels);
}

Test(snapshot, keeps_the_reasons_of_bans_and_switches_that_are_over)
{
	static const char *const reloads[] = { flow_control_text, flow_control_text,
					       "services: {web: {match: tcp/80}}" };
	AUTO_DROP struct packed *labels = overridden_labels();

	for_each_case(yaml, reloads) {
		json_auto_t *snapshot = as_json(reload(&labels, *yaml));

		expect_number(count_at_path(snapshot, "services.web.reasons.switch"), 1);
		expect_number(count_at_path(snapshot, "services.web.reasons.ban"), 2);
		expect_number(count_at_path(snapshot, "services.web.refused"), 7);
		expect_number(count_at_path(snapshot, "refused"), 7);
		expect_number(count_at_path(snapshot, "events.unanswered"), 8);
		expect_number(count_at_path(snapshot, "events.held"), 16);
	}
}

Test(snapshot, prints_algorithms_state_and_events)
{
	static const char *const parts[] = {
		"No agent is running, so these are inactive: queue, busy.",
		"tcp/80, 3 open, switched off",
		"10 open per source",
		"5 cps, fixed-window",
		"9 cps, warm-up 10s, queue 550ms",
		"\n  switch ",
		"\n  ban ",
		"Bans in force: 2.\n",
		"past the `answers` budget: 8.\n",
		"held in a queue: 16.\n",
	};
	AUTO_DROP struct packed *labels = overridden_labels();
	AUTO_SNAPSHOT *snapshot = reload(&labels, flow_control_text);

	snapshot->live = &(struct live_status){ .agent.inactive = NEEDS_QUEUE | NEEDS_BUSY };
	snapshot->bans = 2;
	snapshot_service(snapshot, "web")->connections = 3;
	snapshot_service(snapshot, "web")->position = SWITCH_OFF;

	AUTO_FREE char *text = printed(snapshot_print, snapshot);

	for_each_case(part, parts)
		expect_text_has(text, *part);
	cr_expect(!strstr(text, "not counted"), "an event that never happened is listed");
}

Test(snapshot, prints_bans_with_their_cause_and_time_left)
{
	struct ban_row rows[] = {
		{ address("198.18.0.0/24"), .ends_ns = BAN_NEVER_ENDS },
		{ address("2001:db8:1:1::/64"), .ends_ns = 45 * NS_PER_SECOND,
		  .limit = "web.each" },
	};
	AUTO_FREE char *text = NULL;
	size_t bytes;
	FILE *out = must_exist(open_memstream(&text, &bytes));

	bans_print(&(struct ban_list){ 0 }, out);
	bans_print(&(struct ban_list){ .rows = { rows, .count = ARRAY_LENGTH(rows) } }, out);
	fclose(out);
	expect_text(text, "Nobody is banned.\n"
			  "ADDRESS            CAUSE     TIME LEFT\n"
			  "198.18.0.0/24      by hand   until lifted\n"
			  "2001:db8:1:1::/64  web.each  45s\n");
}
