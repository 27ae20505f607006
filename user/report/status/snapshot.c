#include "report/status/snapshot.h"

#include <string.h>

#include "datapath/maps/switches.h"
#include "plan/counters.h"
#include "report/bans.h"

static json_t *new_tally(void)
{
	return json_pack("{si si si si si s{}}", "passed", 0, "refused", 0, "would_refuse", 0,
			 "passed_bytes", 0, "refused_bytes", 0, "reasons");
}

// The words of a value, as the rules have them.
static json_t *words_of(struct node *node)
{
	json_t *words = json_array();

	for (size_t i = 0; node && i < node_item_count(node); i++)
		json_array_append_new(words, json_string(node_item(node, i)->text));
	return words;
}

// `by_path` finds each limit's entry from a counter's label.
static json_t *describe_limits(const struct limits *limits, const char *service, bool dry_run,
			       json_t *by_path)
{
	static const char *const shown_keys[][2] = {
		{ "rate", "rate" },	      { "concurrent", "concurrent" },
		{ "algorithm", "algorithm" }, { "warm-up", "warm_up" },
		{ "queue", "queue" },	      { "scope", "scope" },
	};
	json_t *described = json_object();

	vector_for_each(limit, limits) {
		AUTO_FREE char *path =
			format_text("%s%s%s", service, service[0] ? "." : "", limit->name);
		json_t *entry =
			json_pack("{so sb si si si}", "per", words_of(node_get(limit->node, "per")),
				  "dry_run", dry_run || limit->dry_run, "refused", 0,
				  "would_refuse", 0, "evicted", 0);

		for (size_t i = 0; i < ARRAY_LENGTH(shown_keys); i++)
			if (node_get(limit->node, shown_keys[i][0]))
				json_object_set_new(
					entry, shown_keys[i][1],
					json_string(node_get(limit->node, shown_keys[i][0])->text));
		json_object_set_new(described, limit->name, entry);
		json_object_set(by_path, path, entry);
	}
	return described;
}

static json_t *describe_service(const struct service *service, bool dry_run, json_t *by_path)
{
	json_t *described = new_tally();

	json_object_update_new(
		described, json_pack("{ss si so ss sb so}", "breaker", "closed", "concurrent", 0,
				     "match", words_of(node_get(service->node, "match")),
				     "direction", service->direction == DIRECTION_IN ? "in" : "out",
				     "dry_run", dry_run || service->dry_run, "limits",
				     describe_limits(&service->limits, service->name,
						     dry_run || service->dry_run, by_path)));
	return described;
}

static void add_to_tally(json_t *tally, const struct counter_label *counter, bool with_reason)
{
	json_add_count(tally, counter_kind_names[counter->kind], counter->packets);
	if (counter->kind != KIND_WOULD_REFUSE)
		json_add_count(tally,
			       counter->kind == KIND_PASSED ? "passed_bytes" : "refused_bytes",
			       counter->bytes);
	if (with_reason && counter->reason && counter->packets)
		json_add_count(json_object_at(tally, counter->kind == KIND_REFUSED
							     ? "reasons"
							     : "would_refuse_reasons"),
			       counter->reason, counter->packets);
}

static void add_to_tier(json_t *snapshot, const struct counter_label *counter)
{
	if (!counter->limit)
		return;

	json_t *contest = json_object_at(json_object_at(snapshot, "contests"), counter->limit);
	json_t *tier = json_object_at(json_object_at(contest, "tiers"), counter->reason);
	bool passed = counter->kind == KIND_TIER_PASSED;

	json_add_count(tier, "passed", passed ? counter->packets : 0);
	json_add_count(tier, "refused", passed ? 0 : counter->packets);
}

static void add_counter(json_t *snapshot, const struct counter_label *counter,
			const json_t *by_path)
{
	const char *service = counter->service, *budget = counter->budget, *path = counter->limit;
	json_t *budgets = json_object_get(snapshot, "budgets");

	if (counter->kind == KIND_TIER_PASSED || counter->kind == KIND_TIER_REFUSED) {
		add_to_tier(snapshot, counter);
		return;
	}
	if (path && json_object_get(by_path, path))
		json_add_count(json_object_get(by_path, path), counter_kind_names[counter->kind],
			       counter->packets);
	if (counter->kind == KIND_EVICTED) {
		json_add_count(json_object_get(snapshot, "table"), "evictions", counter->packets);
		return;
	}
	if (counter->kind == KIND_EVENT) {
		json_add_count(json_object_at(snapshot, "events"), counter->reason,
			       counter->packets);
		return;
	}
	// The top level gives the reasons that are not some service's own.
	add_to_tally(snapshot, counter, !service || (path && !strchr(path, '.')));
	if (service)
		add_to_tally(json_object_get(json_object_get(snapshot, "services"), service),
			     counter, true);
	if (budget && !json_object_get(budgets, budget))
		json_object_set_new(budgets, budget, new_tally());
	if (budget)
		add_to_tally(json_object_get(budgets, budget), counter, true);
}

json_t *snapshot_of(const struct rules *rules, const struct packed *counters)
{
	json_auto_t *by_path = json_object();
	json_t *snapshot = new_tally(), *services = json_object_at(snapshot, "services");

	vector_for_each(service, &rules->services)
		json_object_set_new(services, service->name,
				    describe_service(service, rules->dry_run, by_path));
	json_object_update_new(
		snapshot, json_pack("{so s{} s{sI si} sb}", "limits",
				    describe_limits(&rules->limits, "", rules->dry_run, by_path),
				    "budgets", "table", "capacity", (json_int_t)rules->capacity,
				    "evictions", 0, "dry_run", rules->dry_run));
	for (size_t i = 0; i < counter_labels_count(counters); i++) {
		struct counter_label counter = counter_label_at(counters, i);

		// Only their counters bring budgets and events into a snapshot.
		if (counter.packets || counter.budget || counter.kind == KIND_EVENT)
			add_counter(snapshot, &counter, by_path);
	}
	return snapshot;
}

int snapshot_add_state(json_t *snapshot, struct state state, const struct manifest *manifest,
		       uint64_t now_ns, struct error *error)
{
	json_auto_t *connections = state_count_connections(state, manifest->identities, error);
	json_auto_t *switches = connections ? switches_read(state, manifest, error) : NULL;
	const char *name;
	json_t *service;
	size_t bans;

	if (!switches || bans_count(state, manifest, now_ns, &bans, error))
		return -1;
	json_add_count(snapshot, "bans", bans);
	json_object_foreach(json_object_get(snapshot, "services"), name, service) {
		json_add_count(service, "concurrent", json_count_at(connections, name));
		json_object_set_new(
			service, "switch",
			json_string(switch_position_names[switch_position_at(switches, name)]));
	}
	return 0;
}

void snapshot_add_supervised(json_t *snapshot, const json_t *supervised)
{
	const char *name;
	json_t *service;

	json_object_foreach(json_object_get(snapshot, "services"), name, service)
		json_object_update(service,
				   json_object_get(json_object_get(supervised, "services"), name));
	json_object_set(snapshot, "system", json_object_get(supervised, "system"));
}
