#include "report/status/snapshot.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "control/patterns.h"
#include "datapath/maps/budgets.h"
#include "datapath/maps/switches.h"
#include "report/bans.h"

const char *const measure_names[MEASURE_COUNT] = {
	[MEASURE_PASSED] = "passed",
	[MEASURE_REFUSED] = "refused",
	[MEASURE_WOULD_REFUSE] = "would_refuse",
	[MEASURE_PASSED_BYTES] = "passed_bytes",
	[MEASURE_REFUSED_BYTES] = "refused_bytes",
};

struct service_report *snapshot_service(const struct snapshot *snapshot, const char *name)
{
	uint32_t index;

	return name && hash_index_get(&snapshot->services_by_name, hash_text(0, name), &index)
		       ? &snapshot->services.items[index]
		       : NULL;
}

struct limit_report *limit_named(const struct limit_reports *limits, const char *name)
{
	vector_for_each(limit, limits)
		if (strcmp(limit->name, name) == 0)
			return limit;
	return NULL;
}

struct limit_report *snapshot_limit(const struct snapshot *snapshot, const char *path)
{
	const char *dot = strrchr(path, '.');

	if (!dot)
		return limit_named(&snapshot->limits, path);

	AUTO_FREE char *owner = must_exist(strndup(path, (size_t)(dot - path)));
	const struct service_report *service = snapshot_service(snapshot, owner);

	return service ? limit_named(&service->limits, dot + 1) : NULL;
}

struct contest_report *snapshot_contest(const struct snapshot *snapshot, const char *path)
{
	uint32_t index;

	return hash_index_get(&snapshot->contests_by_path, hash_text(0, path), &index)
		       ? &snapshot->contests.items[index]
		       : NULL;
}

uint64_t named_count(const struct named_counts *counts, const char *name)
{
	vector_for_each(named, counts)
		if (strcmp(named->name, name) == 0)
			return named->count;
	return 0;
}

int64_t requests_in_flight(const struct service_report *service)
{
	uint64_t in_flight = 0;

	if (!service->limits_in_flight && !(service->health && service->health->is_observed))
		return -1;
	for (const struct service_report *part = service; part <= service + service->route_count;
	     part++)
		in_flight += MAX(part->places, part->health ? part->health->calls.in_flight : 0);
	return (int64_t)in_flight;
}

// The rules

static const char *text_at(struct arena *arena, const struct node *map, const char *key)
{
	const struct node *value = node_get(map, key);

	return value ? arena_copy_text(arena, value->text) : NULL;
}

static struct texts words_at(struct arena *arena, const struct node *map, const char *key)
{
	struct node *value = node_get(map, key);
	struct texts words = { 0 };

	for (size_t i = 0; value && i < node_item_count(value); i++)
		texts_add(arena, &words, node_item(value, i)->text);
	return words;
}

static struct limit_reports report_limits(struct arena *arena, const struct limits *limits,
					  bool dry_run)
{
	struct limit_reports reports = { .items = arena_allocate(arena, limits->count,
								 sizeof(struct limit_report)) };

	vector_for_each(limit, limits)
		reports.items[reports.count++] = (struct limit_report){
			.name = arena_copy_text(arena, limit->name),
			.counts_requests = limit_counts_requests(limit),
			.dry_run = dry_run || limit->dry_run,
			.per = words_at(arena, limit->node, "per"),
			.rate = text_at(arena, limit->node, "rate"),
			.concurrent = text_at(arena, limit->node, "concurrent"),
			.algorithm = text_at(arena, limit->node, "algorithm"),
			.warm_up = text_at(arena, limit->node, "warm-up"),
			.queue = text_at(arena, limit->node, "queue"),
			.scope = text_at(arena, limit->node, "scope"),
		};
	return reports;
}

static struct texts match_of(struct arena *arena, const struct service *service)
{
	static const char *const route_keys[] = { "method", "host", "path", "type", "zone" };
	struct texts match = words_at(arena, service->node, "match");

	for (size_t i = 0; service->parent && i < ARRAY_LENGTH(route_keys); i++) {
		struct texts words = words_at(arena, service->node, route_keys[i]);

		vector_for_each(word, &words)
			texts_add(arena, &match, *word);
	}
	return match;
}

static bool limits_in_flight(const struct service *service)
{
	vector_for_each(limit, &service->limits)
		if (limit->algorithm == ALGORITHM_CONCURRENT && limit_counts_requests(limit))
			return true;
	return false;
}

static void add_service(struct snapshot *snapshot, const struct service *service)
{
	struct arena *arena = &snapshot->arena;
	const struct service *parent = service->parent;
	bool dry_run = snapshot->dry_run || service->dry_run;

	snapshot->has_requests |= service->protocol != APP_NONE;
	hash_index_set(&snapshot->services_by_name, hash_text(0, service->name),
		       (uint32_t)snapshot->services.count);
	*arena_append(arena, &snapshot->services) = (struct service_report){
		.name = arena_copy_text(arena, service->name),
		.parent = parent ? arena_copy_text(arena, parent->name) : NULL,
		.protocol = text_at(arena, (parent ? parent : service)->node, "protocol"),
		.route_count = service->route_count,
		.limits_in_flight =
			limits_in_flight(service) || (parent && limits_in_flight(parent)),
		.match = match_of(arena, service),
		.direction = service->direction,
		.dry_run = dry_run,
		.limits = report_limits(arena, &service->limits, dry_run),
	};
}

// The counters

static void add_to_reason(struct arena *arena, struct named_counts *counts,
			  const struct counter_label *counter)
{
	if (!counter->reason)
		return;
	vector_for_each(named, counts) {
		if (strcmp(named->name, counter->reason) == 0) {
			named->count += counter->packets;
			return;
		}
	}
	*arena_append(arena, counts) =
		(struct named_count){ arena_copy_text(arena, counter->reason), counter->packets };
}

static void add_to_counts(struct arena *arena, struct counts *counts,
			  const struct counter_label *counter, bool with_reason)
{
	counts->of[counter->kind] += counter->packets;
	if (counter->kind == KIND_PASSED)
		counts->of[MEASURE_PASSED_BYTES] += counter->bytes;
	if (counter->kind == KIND_REFUSED)
		counts->of[MEASURE_REFUSED_BYTES] += counter->bytes;
	if (with_reason && counter->packets)
		add_to_reason(arena,
			      counter->kind == KIND_REFUSED ? &counts->reasons
							    : &counts->would_refuse_reasons,
			      counter);
}

// Adds it if it is new.
static struct budget_report *budget_named(struct snapshot *snapshot, const char *name)
{
	vector_for_each(budget, &snapshot->budgets)
		if (strcmp(budget->name, name) == 0)
			return budget;

	struct budget_report *budget = arena_append(&snapshot->arena, &snapshot->budgets);

	budget->name = arena_copy_text(&snapshot->arena, name);
	return budget;
}

// Adds it if it is new.
static struct contest_report *contest_at(struct snapshot *snapshot, const char *path)
{
	if (!snapshot_contest(snapshot, path)) {
		hash_index_set(&snapshot->contests_by_path, hash_text(0, path),
			       (uint32_t)snapshot->contests.count);
		arena_append(&snapshot->arena, &snapshot->contests)->path =
			arena_copy_text(&snapshot->arena, path);
	}
	return snapshot_contest(snapshot, path);
}

static void add_to_tier(struct contest_report *contest, const struct counter_label *counter)
{
	uint64_t *packets = counter->kind == KIND_TIER_PASSED ? contest->passed : contest->refused;

	contest->has_counts = true;
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		if (strcmp(counter->reason, tier_names[tier]) == 0)
			packets[tier] += counter->packets;
}

static void add_traffic(struct snapshot *snapshot, const struct counter_label *counter)
{
	struct service_report *service = snapshot_service(snapshot, counter->service);
	bool is_of_top_level =
		!counter->service || (counter->limit && !strchr(counter->limit, '.'));

	add_to_counts(&snapshot->arena, &snapshot->counts, counter, is_of_top_level);
	if (service)
		add_to_counts(&snapshot->arena, &service->counts, counter, true);
	if (counter->budget)
		add_to_counts(&snapshot->arena, &budget_named(snapshot, counter->budget)->counts,
			      counter, true);
}

static void add_requests(struct snapshot *snapshot, const struct counter_label *counter)
{
	struct service_report *owner = snapshot_service(snapshot, counter->service);
	struct service_report *parent = owner ? snapshot_service(snapshot, owner->parent) : NULL;
	bool is_of_routes_limit =
		counter->limit && strchr(counter->limit, '.') != strrchr(counter->limit, '.');

	add_to_counts(&snapshot->arena, &snapshot->requests, counter, false);
	if (owner)
		add_to_counts(&snapshot->arena, &owner->requests, counter, true);
	if (parent)
		add_to_counts(&snapshot->arena, &parent->requests, counter, !is_of_routes_limit);
}

static void add_counter(struct snapshot *snapshot, const struct counter_label *counter)
{
	struct limit_report *limit =
		counter->limit ? snapshot_limit(snapshot, counter->limit) : NULL;

	if (limit) {
		limit->refused += counter->kind == KIND_REFUSED ? counter->packets : 0;
		limit->would_refuse += counter->kind == KIND_WOULD_REFUSE ? counter->packets : 0;
		limit->evicted += counter->kind == KIND_EVICTED ? counter->packets : 0;
	}
	if (counter->kind <= KIND_WOULD_REFUSE && counter->is_of_requests)
		add_requests(snapshot, counter);
	else if (counter->kind <= KIND_WOULD_REFUSE)
		add_traffic(snapshot, counter);
	else if (counter->kind == KIND_EVICTED)
		snapshot->table_evictions += counter->packets;
	else if (counter->kind == KIND_EVENT)
		add_to_reason(&snapshot->arena, &snapshot->events, counter);
	else if (counter->limit)
		add_to_tier(contest_at(snapshot, counter->limit), counter);
}

struct snapshot *snapshot_of(const struct rules *rules, const struct packed *counters)
{
	struct snapshot *snapshot = allocate_zeroed(1, sizeof(*snapshot));

	snapshot->dry_run = rules->dry_run;
	snapshot->table_capacity = rules->capacity;
	snapshot->limits = report_limits(&snapshot->arena, &rules->limits, rules->dry_run);
	vector_for_each(service, &rules->services)
		add_service(snapshot, service);
	for (size_t i = 0; i < counter_labels_count(counters); i++) {
		struct counter_label counter = counter_label_at(counters, i);

		// Budgets and events are listed even before they have counted anything.
		if (counter.kind < KIND_COUNT &&
		    (counter.packets || counter.budget || counter.kind == KIND_EVENT))
			add_counter(snapshot, &counter);
	}
	return snapshot;
}

// The programs' tables

static void add_contest(struct snapshot *snapshot, const char *path, const struct budget *budget,
			uint64_t now_ns)
{
	const struct limit_report *limit = snapshot_limit(snapshot, path);
	struct contest_report *contest = contest_at(snapshot, path);

	contest->is_contested = budget->contested_until_ns > now_ns;
	contest->is_flooded = budget->flooded_until_ns > now_ns;
	contest->dry_run = limit && limit->dry_run;
	for (size_t i = 0; contest->is_contested && i < budget->pattern_count && i < MAX_PATTERNS;
	     i++) {
		AUTO_FREE char *pattern = pattern_describe(&budget->patterns[i]);

		texts_add(&snapshot->arena, &contest->patterns, pattern);
	}
}

static int add_contests(struct snapshot *snapshot, struct state state, const struct texts *paths,
			uint64_t now_ns, struct error *error)
{
	AUTO_FREE struct budget_rows budgets = { 0 };

	if (paths->count && budgets_read(state, &budgets, error))
		return -1;
	if (budgets.count < paths->count)
		return fail(error, DAMAGED_STATE);
	for (size_t i = 0; i < paths->count; i++)
		add_contest(snapshot, paths->items[i], &budgets.items[i], now_ns);
	return 0;
}

int snapshot_add_state(struct snapshot *snapshot, struct state state,
		       const struct manifest *manifest, uint64_t now_ns, struct error *error)
{
	if (add_contests(snapshot, state, &manifest->contest_paths, now_ns, error))
		return -1;

	AUTO_FREE uint32_t *connections = state_count_connections(state, error);
	struct switch_bytes switches;

	if (!connections || switches_read(state, manifest, &switches, error))
		return -1;
	vector_for_each(identity, &manifest->identities->services) {
		bool is_of_streams = text_starts_with(identity->name, STREAMS_PREFIX);
		struct service_report *service = snapshot_service(
			snapshot, identity->name + (is_of_streams ? strlen(STREAMS_PREFIX) : 0));

		if (!service)
			continue;
		if (is_of_streams || service->parent)
			service->places = connections[identity->id];
		else
			service->connections = connections[identity->id];
		if (!is_of_streams)
			service->position = switch_position_of(switches.of[identity->id]);
	}
	return bans_count(state, manifest, now_ns, &snapshot->bans, error);
}

void snapshot_add_agent_status(struct snapshot *snapshot, struct agent_status status)
{
	snapshot->agent_status = status;
	vector_for_each(health, &status.services) {
		struct service_report *service = snapshot_service(snapshot, health->name);

		if (service)
			service->health = health;
	}
}

void snapshot_free(struct snapshot **snapshot)
{
	if (!*snapshot)
		return;
	agent_status_free(&(*snapshot)->agent_status);
	hash_index_free(&(*snapshot)->services_by_name);
	hash_index_free(&(*snapshot)->contests_by_path);
	arena_free(&(*snapshot)->arena);
	free(*snapshot);
	*snapshot = NULL;
}
