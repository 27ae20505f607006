// What the supervisor adds to a snapshot.
#include <math.h>
#include <string.h>

#include "supervisor/supervisor.h"

// A connection that hides its calls can last much longer than a window.
#define HIDDEN_MEMORY_NS NS_PER_HOUR

static struct call_status describe_calls(const struct supervisor *supervisor,
					 struct observed *service, uint64_t now_ns)
{
	uint64_t window_ns = observed_window_ns(service);

	tally_window_add(&service->outcomes, window_ns, NULL, now_ns);
	latency_window_add(&service->latencies, window_ns, NULL, now_ns);

	struct latencies latencies = latency_window_total(&service->latencies);
	struct call_status calls = {
		.window_s = (double)window_ns / NS_PER_SECOND,
		.recent = service->outcomes.total,
		.total = service->totals,
		.in_flight = service->in_flight,
		.mean_ms = latencies.answers ? (double)latencies.sum_ns / NS_PER_MS /
						       (double)latencies.answers
					     : NAN,
		.own_ms = observed_offers_load(supervisor, service)
				  ? 1000 * service->load.lateness.pace.own_s
				  : 0,
		.is_hidden = service->hidden_ns && now_ns - service->hidden_ns < HIDDEN_MEMORY_NS,
		.is_reported = service->reported_ns && now_ns - service->reported_ns < window_ns,
	};

	memcpy(calls.histogram, latencies.buckets, sizeof(calls.histogram));
	return calls;
}

// Those that refuse anything.
static void add_circuits(struct service_health *health, struct arena *arena,
			 const struct circuits *circuits, uint64_t now_ns)
{
	vector_for_each(entry, &circuits->all) {
		const struct circuit *circuit = *entry;
		struct breaker_state state =
			breaker_state_of(&circuit->breaker, circuits->rule, now_ns);

		if (!breaker_state_refuses(state))
			continue;

		struct prefix peer = circuit_peer(circuit);
		const char *address =
			prefix_format(&peer, arena_allocate(arena, PREFIX_TEXT_BYTES, 1));

		*arena_append(arena, &health->circuits) = (struct circuit_status){
			.state = state.refused_share ? "recovering"
						     : breaker_phase_name(state.state),
			.source = circuit->kind == CIRCUIT_SOURCE ? address : NULL,
			.destination = circuit->kind == CIRCUIT_DESTINATION ? address : NULL,
			.seconds_left = state.state == BREAKER_OPEN ? state.retry_after_s : 0,
		};
	}
}

static void add_heavy_sources(struct texts *sources, struct arena *arena,
			      const struct heavy_callers *callers)
{
	char address[PREFIX_TEXT_BYTES];

	for (size_t i = 0; i < HEAVY_CANDIDATES; i++) {
		struct prefix source = source_prefix(callers->of[i].family, callers->of[i].source);

		if (callers->of[i].heavy_for_s > 0)
			texts_add(arena, sources, prefix_format(&source, address));
	}
}

static struct service_health describe_service(const struct supervisor *supervisor,
					      struct observed *service, struct arena *arena,
					      uint64_t now_ns)
{
	const struct service *rule = service->rule;
	struct service_health health = {
		.name = arena_copy_text(arena, rule->name),
		.is_observed = !rule->ignores_calls,
		.calls = describe_calls(supervisor, service, now_ns),
		.has_breaker = rule->breaker.node,
		.breaker_is_dry_run =
			rule->breaker.node && service_dry_runs_breaker(supervisor->rules, rule),
		.breaker = circuits_state(&service->circuits),
		.breaker_openings = service->circuits.opened,
		.has_priority = supervisor->rules->system.node && rule->direction == DIRECTION_IN,
		.priority = rule->priority,
	};

	add_circuits(&health, arena, &service->circuits, now_ns);
	if (!service->parent && supervisor->shedder.heavy_shed[rule->priority] > 0)
		add_heavy_sources(&health.shed_first, arena, observed_heavy_sources(service));
	return health;
}

static struct system_status describe_system(const struct shedder *shedder,
					    const struct rules *rules)
{
	struct system_status system = { .is_active = true,
					.is_shedding = shedder_is_shedding(shedder),
					.dry_run = rules->dry_run || rules->system.dry_run };

	for (enum priority priority = 0; priority < PRIORITY_CRITICAL; priority++)
		system.shed[priority] = shedder_share(shedder, priority);
	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++) {
		const struct signal_state *state = &shedder->signals[signal];

		system.signals[signal] =
			(struct signal_status){ state->value, rules->system.thresholds[signal],
						state->is_engaged, state->is_excused };
	}
	return system;
}

struct agent_status supervisor_describe(struct supervisor *supervisor, uint64_t now_ns)
{
	struct agent_status status = { 0 };

	vector_for_each(service, &supervisor->services)
		*arena_append(&status.arena, &status.services) =
			describe_service(supervisor, *service, &status.arena, now_ns);
	if (supervisor->shedder.has_samples)
		status.system = describe_system(&supervisor->shedder, supervisor->rules);
	return status;
}
