// A part that is flat has a table of its members, and any other a writer and then a reader.
#include "report/status/agent_status.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "control/breaker.h"
#include "report/run_dir.h"

static const struct json_member tally_members[] = {
	JSON_MEMBER(struct tally, calls, "calls"),
	JSON_MEMBER(struct tally, errors, "errors"),
	JSON_MEMBER(struct tally, slow, "slow"),
	{ 0 },
};

static const struct json_member circuit_members[] = {
	JSON_MEMBER(struct circuit_status, state, "state"),
	JSON_OPTIONAL(struct circuit_status, source, "source"),
	JSON_OPTIONAL(struct circuit_status, destination, "destination"),
	JSON_OPTIONAL(struct circuit_status, seconds_left, "seconds_left"),
	{ 0 },
};

static const struct json_member signal_members[] = {
	JSON_MEMBER(struct signal_status, value, "value"),
	JSON_MEMBER(struct signal_status, threshold, "threshold"),
	JSON_MEMBER(struct signal_status, is_engaged, "engaged"),
	JSON_MEMBER(struct signal_status, is_excused, "excused"),
	{ 0 },
};

static const struct json_member budget_members[] = {
	JSON_MEMBER(struct budget_status, unit, "unit"),
	JSON_MEMBER(struct budget_status, share, "share"),
	JSON_MEMBER(struct budget_status, is_leased, "leased"),
	JSON_MEMBER(struct budget_status, rate, "rate"),
	JSON_MEMBER(struct budget_status, offered, "offered"),
	JSON_MEMBER(struct budget_status, known, "known"),
	JSON_MEMBER(struct budget_status, admitted, "admitted"),
	{ 0 },
};

static bool has_text_at(const json_t *object, const char *key, const char *text)
{
	return json_text_at(object, key) && strcmp(json_text_at(object, key), text) == 0;
}

// json_real() has no value for NAN, and "o?" then writes null.
static json_t *calls_to_json(const struct call_status *calls)
{
	json_t *written = json_from_struct(tally_members, &calls->recent),
	       *histogram = json_array();

	for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
		double up_to_ms =
			i + 1 < LATENCY_BUCKETS ? (double)latency_bounds_ns[i] / NS_PER_MS : NAN;

		json_array_append_new(histogram,
				      json_pack("{so? sI}", "up_to_ms", json_real(up_to_ms),
						"calls", (json_int_t)calls->histogram[i]));
	}
	json_object_update_new(
		written, json_pack("{sf sI s{so? so so*} sb sb so}", "window_s", calls->window_s,
				   "in_flight", (json_int_t)calls->in_flight, "latency", "mean_ms",
				   json_real(calls->mean_ms), "histogram", histogram, "own_ms",
				   calls->own_ms > 0 ? json_real(calls->own_ms) : NULL, "hidden",
				   calls->is_hidden, "reported", calls->is_reported, "total",
				   json_from_struct(tally_members, &calls->total)));
	return written;
}

static struct call_status calls_from_json(const json_t *observed)
{
	const json_t *latency = json_object_get(observed, "latency");
	const json_t *mean_ms = json_object_get(latency, "mean_ms");
	struct call_status calls = {
		.window_s = json_real_at(observed, "window_s"),
		.in_flight = json_count_at(observed, "in_flight"),
		.mean_ms = json_is_number(mean_ms) ? json_number_value(mean_ms) : NAN,
		.own_ms = json_real_at(latency, "own_ms"),
		.is_hidden = json_flag_at(observed, "hidden"),
		.is_reported = json_flag_at(observed, "reported"),
	};

	json_to_struct(tally_members, observed, &calls.recent, NULL);
	json_to_struct(tally_members, json_object_get(observed, "total"), &calls.total, NULL);
	for (size_t i = 0; i < LATENCY_BUCKETS; i++)
		calls.histogram[i] = json_count_at(
			json_array_get(json_object_get(latency, "histogram"), i), "calls");
	return calls;
}

json_t *service_health_to_json(const struct service_health *service)
{
	json_t *circuits = json_array();

	vector_for_each(circuit, &service->circuits)
		json_array_append_new(circuits, json_from_struct(circuit_members, circuit));
	return json_pack(
		"{ss so* so sI so* so* ss* so*}", "breaker", breaker_phase_name(service->breaker),
		"observed", service->is_observed ? calls_to_json(&service->calls) : NULL,
		"breakers", circuits, "breaker_openings", (json_int_t)service->breaker_openings,
		"has_breaker", json_true_or_absent(service->has_breaker), "breaker_dry_run",
		json_true_or_absent(service->breaker_is_dry_run), "priority",
		service->has_priority ? priority_name(service->priority) : NULL, "shed_first",
		service->shed_first.count ? json_from_texts(&service->shed_first) : NULL);
}

static struct service_health service_health_from_json(struct arena *arena, const char *name,
						      const json_t *told)
{
	struct service_health service = {
		.name = arena_copy_text(arena, name),
		.is_observed = json_object_get(told, "observed"),
		.calls = calls_from_json(json_object_get(told, "observed")),
		.has_breaker = json_flag_at(told, "has_breaker"),
		.breaker_is_dry_run = json_flag_at(told, "breaker_dry_run"),
		.breaker_openings = json_count_at(told, "breaker_openings"),
		.has_priority = json_object_get(told, "priority"),
	};
	const json_t *item;
	size_t i;

	for (enum breaker_phase phase = BREAKER_CLOSED; phase <= BREAKER_HALF_OPEN; phase++)
		if (has_text_at(told, "breaker", breaker_phase_name(phase)))
			service.breaker = phase;
	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++)
		if (has_text_at(told, "priority", priority_name(priority)))
			service.priority = priority;
	json_array_foreach(json_object_get(told, "breakers"), i, item)
		json_to_struct(circuit_members, item, arena_append(arena, &service.circuits),
			       arena);
	json_to_texts(json_object_get(told, "shed_first"), &service.shed_first, arena);
	return service;
}

json_t *system_status_to_json(const struct system_status *system)
{
	if (!system->is_active)
		return NULL;

	json_t *written =
		json_pack("{sb sb}", "shedding", system->is_shedding, "dry_run", system->dry_run);

	for (enum priority priority = 0; priority < PRIORITY_CRITICAL; priority++)
		json_object_set_new(json_object_at(written, "shed"), priority_name(priority),
				    json_real(system->shed[priority]));
	for (enum signal i = 0; i < SIGNAL_COUNT; i++)
		if (system->signals[i].threshold > 0)
			json_object_set_new(json_object_at(written, "signals"), signal_name(i),
					    json_from_struct(signal_members, &system->signals[i]));
	return written;
}

static struct system_status system_status_from_json(const json_t *told)
{
	struct system_status system = { .is_active = told,
					.is_shedding = json_flag_at(told, "shedding"),
					.dry_run = json_flag_at(told, "dry_run") };

	for (enum priority priority = 0; priority < PRIORITY_CRITICAL; priority++)
		system.shed[priority] =
			json_real_at(json_object_get(told, "shed"), priority_name(priority));
	for (enum signal i = 0; i < SIGNAL_COUNT; i++)
		json_to_struct(signal_members,
			       json_object_get(json_object_get(told, "signals"), signal_name(i)),
			       &system.signals[i], NULL);
	return system;
}

json_t *budget_statuses_to_json(const struct budget_statuses *budgets)
{
	json_t *written = json_object();

	vector_for_each(budget, budgets)
		json_object_set_new(written, budget->path,
				    json_from_struct(budget_members, budget));
	return written;
}

json_t *fleet_status_to_json(const struct fleet_status *fleet)
{
	if (!fleet->is_member)
		return NULL;
	return json_pack("{sb sI sI ss? so}", "connected", fleet->is_connected, "hosts",
			 (json_int_t)fleet->hosts, "fleet_revision", (json_int_t)fleet->revision,
			 "problem", fleet->problem, "budgets",
			 budget_statuses_to_json(&fleet->budgets));
}

static struct fleet_status fleet_status_from_json(struct arena *arena, const json_t *told)
{
	struct fleet_status fleet = {
		.is_member = told,
		.is_connected = json_flag_at(told, "connected"),
		.hosts = json_count_at(told, "hosts"),
		.revision = json_count_at(told, "fleet_revision"),
		.problem = arena_copy_text(arena, json_text_at(told, "problem")),
	};
	const char *path;
	json_t *item;

	json_object_foreach(json_object_get(told, "budgets"), path, item) {
		struct budget_status *budget = arena_append(arena, &fleet.budgets);

		budget->path = arena_copy_text(arena, path);
		json_to_struct(budget_members, item, budget, arena);
	}
	return fleet;
}

json_t *agent_status_to_json(const struct agent_status *status)
{
	json_t *services = json_object();

	vector_for_each(service, &status->services)
		json_object_set_new(services, service->name, service_health_to_json(service));
	return json_pack("{so so* so*}", "services", services, "system",
			 system_status_to_json(&status->system), "fleet",
			 fleet_status_to_json(&status->fleet));
}

struct agent_status agent_status_from_json(const json_t *answer)
{
	struct agent_status status = { 0 };
	const char *name;
	json_t *service;

	json_object_foreach(json_object_get(answer, "services"), name, service)
		*arena_append(&status.arena, &status.services) =
			service_health_from_json(&status.arena, name, service);
	status.system = system_status_from_json(json_object_get(answer, "system"));
	status.fleet = fleet_status_from_json(&status.arena, json_object_get(answer, "fleet"));
	return status;
}

bool agent_listens(void)
{
	struct sockaddr_un address = run_dir_socket(STATUS_SOCKET);
	AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	// An agent that is stuck accepts nothing, so its backlog may be full.
	return connection >= 0 &&
	       (connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0 ||
		errno == EAGAIN);
}

// Returns null if no agent answers within a second.
static json_t *ask(void)
{
	struct sockaddr_un address = run_dir_socket(STATUS_SOCKET);
	struct timeval patience = { .tv_sec = 1 };
	AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (connection < 0 ||
	    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    connect(connection, (struct sockaddr *)&address, sizeof(address)))
		return NULL;

	FILE *stream = must_exist(fdopen(take_fd(&connection), "r"));
	json_t *status = json_loadf(stream, 0, NULL);

	fclose(stream);
	return status;
}

void agent_await(void)
{
	json_decref(ask());
}

struct agent_status agent_status_ask(void)
{
	json_auto_t *answer = ask();

	return agent_status_from_json(answer);
}

void agent_status_free(struct agent_status *status)
{
	arena_free(&status->arena);
}

double agent_status_shed(const struct agent_status *status, const struct service_health *service)
{
	bool can_be_shed = service && service->has_priority &&
			   service->priority < PRIORITY_CRITICAL && status->system.is_active;

	return can_be_shed ? status->system.shed[service->priority] : NAN;
}
