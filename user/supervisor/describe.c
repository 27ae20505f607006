// What the supervisor adds to a snapshot.
#include "supervisor/supervisor.h"

// A connection that hides its calls can last much longer than a window.
#define HIDDEN_MEMORY_NS NS_PER_HOUR

static double in_ms(uint64_t ns)
{
	return (double)ns / NS_PER_MS;
}

static json_t *describe_latencies(const struct latency_window *window)
{
	struct latencies total = latency_window_total(window);
	json_t *histogram = json_array();

	for (size_t i = 0; i < LATENCY_BUCKETS; i++)
		json_array_append_new(histogram,
				      json_pack("{so sI}", "up_to_ms",
						i + 1 < LATENCY_BUCKETS
							? json_real(in_ms(latency_bounds_ns[i]))
							: json_null(),
						"calls", (json_int_t)total.buckets[i]));
	return json_pack("{so so}", "mean_ms",
			 total.answers ? json_real(in_ms(total.sum_ns) / (double)total.answers)
				       : json_null(),
			 "histogram", histogram);
}

static json_t *describe_tally(const struct tally *tally)
{
	return json_pack("{sI sI sI}", "calls", (json_int_t)tally->calls, "errors",
			 (json_int_t)tally->errors, "slow", (json_int_t)tally->slow);
}

// Those that refuse anything.
static json_t *describe_circuits(const struct circuits *circuits, uint64_t now_ns)
{
	json_t *described = json_array();
	char address[PREFIX_TEXT_BYTES];

	vector_for_each(entry, &circuits->all) {
		const struct circuit *circuit = *entry;
		struct breaker_state breaker_state =
			breaker_state_of(&circuit->breaker, circuits->rule, now_ns);
		json_auto_t *one = json_pack("{ss}", "state",
					     breaker_state.refused_share
						     ? "recovering"
						     : breaker_phase_name(breaker_state.state));

		if (circuit->kind != CIRCUIT_SERVICE) {
			struct prefix peer = circuit_peer(circuit);

			json_object_set_new(
				one, circuit->kind == CIRCUIT_SOURCE ? "source" : "destination",
				json_string(prefix_format(&peer, address)));
		}
		if (breaker_state.state == BREAKER_OPEN)
			json_add_count(one, "seconds_left", breaker_state.retry_after_s);
		if (breaker_state_refuses(breaker_state))
			json_array_append(described, one);
	}
	return described;
}

// While their new work is shed.
static void add_heavy_sources(json_t *described, const struct observed *service, double share)
{
	char address[PREFIX_TEXT_BYTES];
	json_auto_t *sources = json_array();

	for (size_t i = 0; i < HEAVY_CANDIDATES && share > 0; i++) {
		const struct heavy_caller *heavy = &service->heavy.of[i];
		struct prefix source = source_prefix(heavy->family, heavy->source);

		if (heavy->heavy_for_s > 0)
			json_array_append_new(sources,
					      json_string(prefix_format(&source, address)));
	}
	if (json_array_size(sources))
		json_object_set(described, "shed_first", sources);
}

static json_t *describe_service(const struct supervisor *supervisor, struct observed *service,
				uint64_t now_ns)
{
	uint64_t window_ns = observed_window_ns(service);
	const struct service *rule = service->rule;

	tally_window_add(&service->outcomes, window_ns, NULL, now_ns);
	latency_window_add(&service->latencies, window_ns, NULL, now_ns);

	json_t *observed = describe_tally(&service->outcomes.total);

	json_object_update_new(
		observed,
		json_pack("{sf sI so sb sb so}", "window_s", (double)window_ns / NS_PER_SECOND,
			  "in_flight", (json_int_t)service->in_flight, "latency",
			  describe_latencies(&service->latencies), "hidden",
			  service->hidden_ns && now_ns - service->hidden_ns < HIDDEN_MEMORY_NS,
			  "reported",
			  service->reported_ns && now_ns - service->reported_ns < window_ns,
			  "total", describe_tally(&service->totals)));

	if (observed_offers_load(supervisor, service) && service->lateness.pace.own_s > 0)
		json_object_set_new(json_object_get(observed, "latency"), "own_ms",
				    json_real(1000 * service->lateness.pace.own_s));

	json_t *described = json_pack(
		"{ss so so sI}", "breaker", breaker_phase_name(circuits_state(&service->circuits)),
		"observed", observed, "breakers", describe_circuits(&service->circuits, now_ns),
		"breaker_openings", (json_int_t)service->circuits.opened);

	if (rule->breaker.node)
		json_object_set_new(described, "has_breaker", json_true());
	if (rule->ignores_calls)
		json_object_del(described, "observed");
	if (rule->breaker.node && service_dry_runs_breaker(supervisor->rules, rule))
		json_object_set_new(described, "breaker_dry_run", json_true());
	if (supervisor->rules->system.node && rule->direction == DIRECTION_IN)
		json_object_set_new(described, "priority",
				    json_string(priority_name(rule->priority)));
	add_heavy_sources(described, service, supervisor->shedder.heavy_shed[rule->priority]);
	return described;
}

static json_t *describe_system(const struct shedder *shedder, const struct rules *rules)
{
	const struct system_rule *rule = &rules->system;
	json_t *system = json_pack("{sb sb}", "shedding", shedder_is_shedding(shedder), "dry_run",
				   rules->dry_run || rule->dry_run);

	for (enum priority priority = 0; priority < PRIORITY_CRITICAL; priority++)
		json_object_set_new(json_object_at(system, "shed"), priority_name(priority),
				    json_real(shedder_share(shedder, priority)));
	for (enum signal signal = 0; signal < SIGNAL_COUNT; signal++) {
		const struct signal_state *state = &shedder->signals[signal];

		if (rule->thresholds[signal] > 0)
			json_object_set_new(json_object_at(system, "signals"), signal_name(signal),
					    json_pack("{sf sf sb sb}", "value", state->value,
						      "threshold", rule->thresholds[signal],
						      "engaged", state->is_engaged, "excused",
						      state->is_excused));
	}
	return system;
}

json_t *supervisor_describe(struct supervisor *supervisor, uint64_t now_ns)
{
	json_t *described = json_object();

	vector_for_each(service, &supervisor->services)
		json_object_set_new(json_object_at(described, "services"), (*service)->rule->name,
				    describe_service(supervisor, *service, now_ns));
	if (supervisor->shedder.has_samples)
		json_object_set_new(described, "system",
				    describe_system(&supervisor->shedder, supervisor->rules));
	return described;
}
