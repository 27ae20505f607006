#include "report/status/json.h"
#include "report/warnings.h"

#include "control/breaker.h"
#include "plan/ops.h"
#include "report/lists.h"

static const struct json_member limit_members[] = {
	JSON_MEMBER(struct limit_report, per, "per"),
	JSON_MEMBER(struct limit_report, dry_run, "dry_run"),
	JSON_MEMBER(struct limit_report, refused, "refused"),
	JSON_MEMBER(struct limit_report, would_refuse, "would_refuse"),
	JSON_MEMBER(struct limit_report, evicted, "evicted"),
	JSON_OPTIONAL(struct limit_report, rate, "rate"),
	JSON_OPTIONAL(struct limit_report, concurrent, "concurrent"),
	JSON_OPTIONAL(struct limit_report, algorithm, "algorithm"),
	JSON_OPTIONAL(struct limit_report, warm_up, "warm_up"),
	JSON_OPTIONAL(struct limit_report, queue, "queue"),
	JSON_OPTIONAL(struct limit_report, scope, "scope"),
	{ 0 },
};

static const struct json_member source_members[] = {
	JSON_MEMBER(struct source_report, address, "address"),
	JSON_OPTIONAL(struct source_report, service, "service"),
	JSON_OPTIONAL(struct source_report, reason, "reason"),
	JSON_MEMBER(struct source_report, per_second, "per_second"),
	JSON_MEMBER(struct source_report, seconds_ago, "seconds_ago"),
	JSON_OPTIONAL(struct source_report, dry_run, "dry_run"),
	{ 0 },
};

static const struct json_member key_members[] = {
	JSON_MEMBER(struct key_report, limit, "limit"),
	JSON_MEMBER(struct key_report, key, "key"),
	JSON_MEMBER(struct key_report, passed, "passed"),
	JSON_MEMBER(struct key_report, refused, "refused"),
	JSON_MEMBER(struct key_report, passed_per_second, "passed_per_second"),
	JSON_MEMBER(struct key_report, refused_per_second, "refused_per_second"),
	JSON_MEMBER(struct key_report, seconds_ago, "seconds_ago"),
	JSON_OPTIONAL(struct key_report, dry_run, "dry_run"),
	{ 0 },
};

static json_t *named_counts_to_json(const struct named_counts *counts)
{
	json_t *written = json_object();

	vector_for_each(named, counts)
		json_object_set_new(written, named->name, json_count(named->count));
	return written;
}

// With the members of `more`, which it takes over.
static json_t *counts_to_json(const struct counts *counts, json_t *more)
{
	json_t *written = json_object();

	for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
		json_object_set_new(written, measure_names[measure],
				    json_count(counts->of[measure]));
	json_object_set_new(written, "reasons", named_counts_to_json(&counts->reasons));
	json_object_update_new(written, more);
	if (counts->would_refuse_reasons.count)
		json_object_set_new(written, "would_refuse_reasons",
				    named_counts_to_json(&counts->would_refuse_reasons));
	return written;
}

static json_t *limits_to_json(const struct limit_reports *limits)
{
	json_t *written = json_object();

	vector_for_each(limit, limits)
		json_object_set_new(written, limit->name, json_from_struct(limit_members, limit));
	return written;
}

static json_t *service_to_json(const struct service_report *service)
{
	json_t *written = counts_to_json(
		&service->counts,
		json_pack("{ss sI so ss sb so}", "breaker", breaker_phase_name(BREAKER_CLOSED),
			  "concurrent", (json_int_t)service->connections, "match",
			  json_from_texts(&service->match), "direction",
			  service->direction == DIRECTION_IN ? "in" : "out", "dry_run",
			  service->dry_run, "limits", limits_to_json(&service->limits)));

	if (service->protocol)
		json_object_update_new(
			written,
			json_pack("{ss* ss so}", "service", service->parent, "protocol",
				  service->protocol, "requests",
				  counts_to_json(
					  &service->requests,
					  json_pack("{so*}", "in_flight",
						    json_if_known(requests_in_flight(service))))));
	if (service->health)
		json_object_update_new(written, service_health_to_json(service->health));
	json_object_set_new(written, "switch",
			    json_string(switch_position_names[service->position]));
	return written;
}

static json_t *contest_to_json(const struct contest_report *contest)
{
	json_t *tiers = contest->has_counts ? json_object() : NULL;

	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		if (contest->passed[tier] || contest->refused[tier])
			json_object_set_new(tiers, tier_names[tier],
					    json_pack("{sI sI}", "passed",
						      (json_int_t)contest->passed[tier], "refused",
						      (json_int_t)contest->refused[tier]));
	return json_pack("{so* sb sb so sb}", "tiers", tiers, "contested", contest->is_contested,
			 "flooded", contest->is_flooded, "patterns",
			 json_from_texts(&contest->patterns), "dry_run", contest->dry_run);
}

json_t *source_reports_to_json(const struct source_reports *sources)
{
	json_t *written = json_array();

	vector_for_each(source, sources) {
		json_t *row = json_from_struct(source_members, source);

		json_add_count(row, counted_name(source->is_of_requests), source->packets);
		json_array_append_new(written, row);
	}
	return written;
}

json_t *key_reports_to_json(const struct key_reports *keys)
{
	json_t *written = json_array();

	vector_for_each(key, keys)
		json_array_append_new(written, json_from_struct(key_members, key));
	return written;
}

static json_t *fleet_to_json(const struct live_status *live, const struct fleet_status *status)
{
	if (!live->fleet_name)
		return NULL;

	json_t *written = json_pack("{ss sI sb so*}", "name", live->fleet_name, "revision",
				    (json_int_t)live->revision, "connected", false, "carried",
				    json_true_or_absent(live->is_carried));

	json_object_update_new(written, fleet_status_to_json(status));
	return written;
}

// A member whose value is a null pointer is left out.
static void add_installation(json_t *written, const struct snapshot *snapshot)
{
	const struct live_status *live = snapshot->live;

	json_object_set_new(written, "without_tcp", warnings_to_json(&live->without_tcp));
	json_object_set_new(written, "warnings", warnings_to_json(&live->warnings));
	json_object_set_new(written, "fleet", fleet_to_json(live, &snapshot->agent_status.fleet));
	json_object_set_new(written, "agent", agent_to_json(live->agent));
	json_object_set_new(written, "list_entries", json_count(live->list_entries));
	json_object_set_new(written, "interfaces", interfaces_to_json(&live->interfaces));
	json_object_set_new(written, "memory_bytes", json_count(live->memory_bytes));
	json_object_set_new(written, "confirm_within_s", json_if_known(live->confirm_within_s));
	json_object_set_new(written, "interrupted", json_boolean(live->is_interrupted));
	json_object_set_new(written, "lost_state", json_string(live->lost_state));
	json_object_set_new(written, "unsaved", json_boolean(live->is_unsaved));
	json_object_set_new(written, "counted_s", json_if_known(live->counted_s));
	json_object_set_new(written, "lists", live->has_lists ? lists_to_json(&live->lists) : NULL);
	if (snapshot->has_requests)
		json_object_set_new(written, "keys", key_reports_to_json(&snapshot->keys));
	json_object_set_new(
		written, "sources",
		json_pack("{so so so}", "refused",
			  source_reports_to_json(&snapshot->refused_sources), "admitted",
			  source_reports_to_json(&snapshot->admitted_sources), "most_refused",
			  source_reports_to_json(&snapshot->most_refused_sources)));
}

json_t *snapshot_to_json(const struct snapshot *snapshot)
{
	json_t *services = json_object(), *budgets = json_object();

	vector_for_each(service, &snapshot->services)
		json_object_set_new(services, service->name, service_to_json(service));
	vector_for_each(budget, &snapshot->budgets)
		json_object_set_new(budgets, budget->name, counts_to_json(&budget->counts, NULL));

	json_t *written = counts_to_json(
		&snapshot->counts,
		json_pack("{so so so s{sI sI} sb so}", "services", services, "limits",
			  limits_to_json(&snapshot->limits), "budgets", budgets, "table",
			  "capacity", (json_int_t)snapshot->table_capacity, "evictions",
			  (json_int_t)snapshot->table_evictions, "dry_run", snapshot->dry_run,
			  "events", named_counts_to_json(&snapshot->events)));

	if (snapshot->has_requests)
		json_object_set_new(written, "requests", counts_to_json(&snapshot->requests, NULL));
	json_object_set_new(written, "system",
			    system_status_to_json(&snapshot->agent_status.system));
	if (snapshot->live)
		add_installation(written, snapshot);
	vector_for_each(contest, &snapshot->contests)
		json_object_set_new(json_object_at(written, "contests"), contest->path,
				    contest_to_json(contest));
	json_object_set_new(written, "bans", json_count(snapshot->bans));
	return written;
}
