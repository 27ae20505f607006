#include "supervisor/supervisor.h"

#include <sys/param.h>

#include "datapath/maps/agent_link.h"
#include "datapath/maps/switches.h"

#define DEFAULT_WINDOW_NS (10 * NS_PER_SECOND)
// A busy service reports about so many healthy calls a second, which counts them to 0.5% over the
// default window.
#define SAMPLED_CALLS_PER_SECOND 4000
// A shorter pause in shedding is not announced.
#define SHEDDING_PAUSE_NS (3 * NS_PER_SECOND)
// Each is a system call, and the agent's heartbeat cannot wait for more.
#define MAX_KEEPALIVES_PER_TICK 1024

uint64_t observed_window_ns(const struct observed *service)
{
	const struct breaker_rule *breaker = &service->judge->rule->breaker;

	return breaker->node ? breaker->window_ns : DEFAULT_WINDOW_NS;
}

static const char *cause_of(const struct breaker *breaker)
{
	if (breaker->state != BREAKER_OPEN)
		return "";
	if (breaker->by_reports)
		return ", on the application's reports";
	return breaker->unreachable_ns > breaker->misanswered_ns ? ", as calls did not reach it"
								 : ", as calls failed or were slow";
}

static void announce_change(struct supervisor *supervisor, const struct observed *service,
			    const struct circuit *circuit)
{
	char address[PREFIX_TEXT_BYTES] = "";

	if (circuit->kind != CIRCUIT_SERVICE) {
		struct prefix peer = circuit_peer(circuit);

		if (!throttle_admits(&supervisor->peer_throttle, supervisor->now_ns))
			return;

		prefix_format(&peer, address);
	}

	const char *state = breaker_phase_name(circuit->breaker.state);

	supervisor->announce(event_of(
		EVENT_TYPE_BREAKER,
		json_pack("{ss ss ss*}", "service", service->rule->name, "state", state, "address",
			  address[0] ? address : NULL),
		"the breaker of %s%s%s is %s%s%s", service->rule->name, address[0] ? " for " : "",
		address, state, cause_of(&circuit->breaker),
		service_dry_runs_breaker(supervisor->rules, service->rule) ? " (a dry run)" : ""));
}

static uint64_t peer_tag_of(const struct supervisor *supervisor, const struct observed *service,
			    const struct circuit *circuit)
{
	return peer_breaker_tag(supervisor->tables->salt, service->breaker_id,
				circuit->kind == CIRCUIT_SOURCE ? PEER_SOURCE : PEER_DESTINATION,
				circuit->family, &circuit->parties);
}

static void write_breaker_states(struct supervisor *supervisor, struct observed *service)
{
	struct call_tables *tables = supervisor->tables;

	vector_for_each(entry, &service->circuits.all) {
		struct circuit *circuit = *entry;
		struct breaker_state verdict =
			circuit_state_of(circuit, service->circuits.rule, supervisor->now_ns);
		bool has_changed = circuit->announced_state != circuit->breaker.state;
		bool refuses = breaker_state_refuses(verdict);
		bool grants_probes = circuit->written_grants != circuit->breaker.grants;
		uint64_t tag = peer_tag_of(supervisor, service, circuit);

		if (circuit->kind == CIRCUIT_SERVICE)
			breaker_state_write(call_tables_breaker(tables, service->breaker_id),
					    verdict, grants_probes);
		else if (refuses || has_changed)
			breaker_state_write(
				call_tables_peer_breaker(
					tables, tag,
					refuses ? supervisor->now_ns + HEARTBEAT_TIMEOUT_NS : 0),
				verdict, grants_probes);
		// A source's breaker also closes when the service's takes over from it.
		if (has_changed && supervisor->announce &&
		    (circuit->kind != CIRCUIT_SOURCE || refuses ||
		     circuits_state(&service->circuits) != BREAKER_OPEN))
			announce_change(supervisor, service, circuit);
		circuit->written_grants = circuit->breaker.grants;
		circuit->announced_state = circuit->breaker.state;
	}
	call_tables_breaker(tables, service->breaker_id)->has_source_records =
		service->circuits.source_count > 0 ||
		heavy_late(observed_heavy_sources(service)) > 0;
}

static bool is_reported_on(const struct observed *service, uint64_t now_ns)
{
	return service && service->reported_ns &&
	       now_ns - service->reported_ns < observed_window_ns(service);
}

// While an application reports on its calls, the answers on the wire would count each one twice.
static bool is_superseded(const struct observed *service, const struct call_event *event,
			  uint64_t now_ns)
{
	return (is_reported_on(service, now_ns) || is_reported_on(service->parent, now_ns)) &&
	       !(event->flags & (EVENT_REPORTED | EVENT_UNREACHABLE)) && !event->probe;
}

void supervisor_note_for_breaker(struct supervisor *supervisor, struct observed *service,
				 const struct call_event *event)
{
	struct observed *judge = service->judge;

	if (judge->breaks && !is_superseded(service, event, supervisor->now_ns) &&
	    circuits_note(&judge->circuits, event, supervisor->now_ns))
		write_breaker_states(supervisor, judge);
}

static void add_to_figures(struct observed *service, const struct call_event *event,
			   uint64_t now_ns)
{
	tally_add(&service->totals, event);
	tally_window_add(&service->outcomes, observed_window_ns(service), event, now_ns);
	latency_window_add(&service->latencies, observed_window_ns(service), event, now_ns);
}

void supervisor_note(struct supervisor *supervisor, struct call_event event)
{
	struct observed *service = supervisor->by_breaker_id[event.breaker_id];
	uint64_t now_ns = supervisor->now_ns;

	if (!service)
		return;

	uint64_t slow_ns = service->judge->rule->breaker.slow_ns;

	blame_note_answer(service->parent ? service->parent : service, &event);
	if (event.flags & EVENT_HIDDEN) {
		service->hidden_ns = now_ns;
		// A probe that gets this far has shown all that it can.
		event.flags = EVENT_CALL;
		if (event.probe)
			supervisor_note_for_breaker(supervisor, service, &event);
		return;
	}
	// Inside TLS the wire shows no routes, so their calls are seen there as the service's own.
	if ((event.flags & EVENT_REPORTED) && service->parent &&
	    service->parent->rule->protocol == APP_HTTPS)
		service->parent->reported_ns = now_ns;
	if (slow_ns && (event.flags & EVENT_CALL) && event.latency_ns >= slow_ns)
		event.flags |= EVENT_SLOW;
	if ((event.flags & EVENT_FIRST) && service->rule->direction == DIRECTION_IN)
		supervisor->sample.finished_work += event.weight;
	if ((event.flags & (EVENT_FIRST | EVENT_KEPT)) == EVENT_FIRST)
		lateness_note_newcomer(&observed_load(service)->lateness, true);
	if (service->rule->ignores_calls || is_superseded(service, &event, now_ns))
		return;
	if (event.flags & EVENT_TIMED) {
		service->answers += event.weight;
		if (observed_offers_load(supervisor, service))
			load_note_answer(supervisor, service, &event);
	}
	add_to_figures(service, &event, now_ns);
	if (service->parent)
		add_to_figures(service->parent, &event, now_ns);
	supervisor_note_for_breaker(supervisor, service, &event);
}

static void on_event(void *context, const struct call_event *event)
{
	struct supervisor *supervisor = context;
	struct observed *service = supervisor->by_breaker_id[event->breaker_id];

	if (!service)
		return;
	if (event->flags & EVENT_SHED)
		load_note_request(service, event);
	else if (!(event->flags & EVENT_UNREACHABLE) ||
		 blame_for_refusal(supervisor, service->parent ? service->parent : service, event))
		supervisor_note(supervisor, *event);
}

void supervisor_drain(struct supervisor *supervisor, uint64_t now_ns)
{
	supervisor->now_ns = now_ns;
	call_tables_drain_events(supervisor->tables);
}

// Eases off over a few ticks, so that it lasts from one burst to the next.
static void thin_reports(const struct supervisor *supervisor, const struct observed *service)
{
	struct breaker_state *breaker_state =
		call_tables_breaker(supervisor->tables, service->breaker_id);
	uint64_t elapsed_ns = MAX(supervisor->now_ns - supervisor->ticked_ns, SUPERVISOR_TICK_NS);
	uint64_t every = service->answers * NS_PER_SECOND / elapsed_ns / SAMPLED_CALLS_PER_SECOND;

	breaker_state->sample_every =
		(uint8_t)MIN(MAX(every, breaker_state->sample_every * 3U / 4), UINT8_MAX);
}

static json_t *shedding_event(const struct shedder *shedder, const struct rules *rules)
{
	enum signal cause = 0;

	if (!shedder_is_shedding(shedder))
		return event_of(EVENT_TYPE_SHEDDING, event_state("ended"),
				"no longer shedding load");
	while (cause + 1 < SIGNAL_COUNT && !shedder->signals[cause].is_engaged)
		cause++;
	return event_of(EVENT_TYPE_SHEDDING,
			json_pack("{ss ss}", "state", "begun", "signal", signal_name(cause)),
			"shedding load, as %s is over its threshold%s", signal_name(cause),
			rules->dry_run || rules->system.dry_run ? " (a dry run)" : "");
}

static void announce_shedding(struct supervisor *supervisor)
{
	bool was_shedding = supervisor->shed_ns;

	if (shedder_is_shedding(&supervisor->shedder))
		supervisor->shed_ns = supervisor->now_ns;
	else if (supervisor->now_ns - supervisor->shed_ns >= SHEDDING_PAUSE_NS)
		supervisor->shed_ns = 0;
	if (was_shedding != (supervisor->shed_ns > 0))
		supervisor->announce(shedding_event(&supervisor->shedder, supervisor->rules));
}

static void protect_system(struct supervisor *supervisor, const struct host_sample *host)
{
	struct load_sample *sample = &supervisor->sample;
	struct new_work work[NEW_WORK_ROWS];

	call_tables_read_new_work(supervisor->tables, work);
	for (int i = 0; i < NEW_WORK_ROWS; i++) {
		const struct new_work *before = &supervisor->work_before[i];

		sample->work[i] = (struct new_work){ work[i].shed - before->shed,
						     work[i].admitted - before->admitted,
						     work[i].admitted_connections -
							     before->admitted_connections };
		supervisor->work_before[i] = work[i];
	}
	sample->seconds = (double)(supervisor->now_ns - supervisor->ticked_ns) / NS_PER_SECOND;
	sample->cpu = host->cpu;
	sample->pressure = host->pressure;
	sample->load = host->load;
	sample->connections = (double)call_tables_count_inbound_connections(supervisor->tables);
	shedder_step(&supervisor->shedder, &supervisor->rules->system,
		     supervisor->highest_sheddable, sample);
	vector_for_each(service, &supervisor->services) {
		load_follow_shedder(supervisor, *service);
		load_write_heavy_sources(supervisor, *service);
	}
}

void supervisor_tick(struct supervisor *supervisor, const struct host_sample *host,
		     bool listeners_overflow, uint64_t now_ns)
{
	supervisor->ports = host ? host->ports : NULL;
	supervisor_drain(supervisor, now_ns);
	supervisor->listeners_overflow = listeners_overflow;
	vector_for_each(service, &supervisor->services)
		(*service)->in_flight = 0;
	supervisor->keepalives_left = MAX_KEEPALIVES_PER_TICK;
	call_tables_visit_pending(supervisor->tables, supervisor_judge_pending);
	vector_for_each(entry, &supervisor->services) {
		struct observed *service = *entry;

		// A replay has the time to be exact.
		if (host)
			thin_reports(supervisor, service);
		service->answers = 0;
		load_sample_service(supervisor, service);
		circuits_tick(&service->circuits, &supervisor->last_epoch, now_ns);
		write_breaker_states(supervisor, service);
		circuits_prune(&service->circuits);
	}
	if (host && supervisor->rules->system.node && now_ns > supervisor->ticked_ns)
		protect_system(supervisor, host);
	if (supervisor->announce) {
		announce_shedding(supervisor);
		throttle_sum_up(&supervisor->peer_throttle, EVENT_TYPE_BREAKER,
				"changes of single peers' breakers", supervisor->announce, now_ns);
	}
	supervisor->sample = (struct load_sample){ 0 };
	supervisor->ticked_ns = now_ns;
}

bool supervisor_is_waiting(const struct supervisor *supervisor)
{
	vector_for_each(service, &supervisor->services) {
		if ((*service)->in_flight)
			return true;
		vector_for_each(circuit, &(*service)->circuits.all)
			if ((*circuit)->breaker.state == BREAKER_OPEN)
				return true;
	}
	return false;
}

static void free_service(struct observed *service)
{
	if (service)
		circuits_free(&service->circuits);
	free(service);
}

static void start_breaker_afresh(struct supervisor *supervisor, struct observed *service)
{
	vector_for_each(entry, &service->circuits.all)
		if ((*entry)->kind != CIRCUIT_SERVICE &&
		    (*entry)->announced_state != BREAKER_CLOSED)
			*call_tables_peer_breaker(supervisor->tables,
						  peer_tag_of(supervisor, service, *entry), 0) =
				(struct breaker_state){ 0 };
	circuits_free(&service->circuits);
	service->circuits = (struct circuits){ 0 };
}

// `parent` is the last that was added of those that are no routes.
static struct observed *add_service(struct supervisor *supervisor,
				    const struct supervised *generation, const struct service *rule,
				    struct observed *parent, struct observed **previous)
{
	const struct named_identity *identity =
		identity_of_breaker(generation->identities, rule->name);
	uint16_t breaker_id = identity ? identity->id : 0;
	uint64_t breaker_salt = identity ? identity->salt : 0;
	const struct named_identity *of_service =
		identity_of_service(generation->identities, rule->name);
	uint8_t switch_byte =
		generation->switches && of_service ? generation->switches->of[of_service->id] : 0;
	bool is_automatic = switch_position_of(switch_byte) == SWITCH_AUTO;
	struct observed *service = previous ? previous[breaker_id] : NULL;

	// Two reloads in quick succession can hand an id to another breaker state.
	if (service && service->breaker_salt == breaker_salt)
		previous[breaker_id] = NULL;
	else
		service = allocate_zeroed(1, sizeof(*service));
	if (service->switch_byte != switch_byte)
		start_breaker_afresh(supervisor, service);
	service->switch_byte = switch_byte;
	service->rule = rule;
	service->id = of_service ? of_service->id : 0;
	service->breaker_id = breaker_id;
	service->breaker_salt = breaker_salt;
	service->breaks = rule->breaker.node && is_automatic;
	service->circuits.rule = &rule->breaker;
	service->circuits.inbound = rule->direction == DIRECTION_IN;
	service->parent = rule->parent ? parent : NULL;
	service->judge = service->parent && !rule->breaker.node ? parent : service;
	service->cuts = service_cuts_calls(generation->rules, rule) && is_automatic &&
			service->judge->breaks && supervisor->tables->cut_program >= 0;
	service->priorities = 0;
	(service->parent ? parent : service)->priorities |= (uint8_t)(1 << rule->priority);
	load_follow_shedder(supervisor, service);
	if (!service->circuits.all.count)
		*call_tables_breaker(supervisor->tables, breaker_id) = (struct breaker_state){ 0 };
	if (rule->direction == DIRECTION_IN && is_automatic && rule->priority != PRIORITY_CRITICAL)
		supervisor->highest_sheddable = MAX(supervisor->highest_sheddable, rule->priority);
	*vector_append(&supervisor->services) = supervisor->by_breaker_id[breaker_id] = service;
	return service;
}

int supervisor_follow(struct supervisor *supervisor, const struct supervised *generation,
		      uint64_t now_ns, struct error *error)
{
	struct call_tables *tables = call_tables_open(generation->state, generation->flow_salt,
						      on_event, supervisor, error);
	struct observed **previous = supervisor->by_breaker_id, *parent = NULL;

	if (!tables)
		return -1;
	if (!supervisor->tables) {
		call_tables_clear(tables);
		supervisor->last_epoch = (uint32_t)(now_ns / NS_PER_MS);
	}
	call_tables_close(supervisor->tables);
	call_tables_read_new_work(tables, supervisor->work_before);
	supervisor->tables = tables;
	supervisor->rules = generation->rules;
	supervisor->now_ns = supervisor->ticked_ns = now_ns;
	supervisor->by_breaker_id =
		(struct observed **)allocate_zeroed(LIMIT_ID_COUNT, sizeof(*previous));
	supervisor->services.count = 0;
	json_decref(supervisor->breaker_ids);
	supervisor->breaker_ids = NULL;
	supervisor->highest_sheddable = PRIORITY_LOW;
	if (!generation->rules->system.node)
		supervisor->shedder = (struct shedder){ 0 };
	vector_for_each(rule, &generation->rules->services) {
		if (!service_is_observed(generation->rules, rule))
			continue;

		struct observed *added =
			add_service(supervisor, generation, rule, parent, previous);

		if (!rule->parent)
			parent = added;
	}
	for (size_t id = 0; previous && id < LIMIT_ID_COUNT; id++)
		free_service(previous[id]);
	free((void *)previous);
	return 0;
}

void supervisor_free(struct supervisor *supervisor)
{
	vector_for_each(service, &supervisor->services)
		free_service(*service);
	free((void *)supervisor->services.items);
	free((void *)supervisor->by_breaker_id);
	json_decref(supervisor->breaker_ids);
	free(supervisor->proxies.items);
	call_tables_close(supervisor->tables);
	*supervisor = (struct supervisor){ .announce = supervisor->announce };
}
