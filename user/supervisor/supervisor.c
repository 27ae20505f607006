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

uint64_t observed_window_ns(const struct observed *service)
{
	return service->rule->breaker.node ? service->rule->breaker.window_ns : DEFAULT_WINDOW_NS;
}

bool observed_offers_load(const struct supervisor *supervisor, const struct observed *service)
{
	return supervisor->rules->system.node && service->rule->direction == DIRECTION_IN;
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
		service->circuits.source_count > 0 || heavy_late(&service->heavy) > 0;
}

// While an application reports on its calls, the answers on the wire would count each one twice.
static bool is_superseded(const struct observed *service, const struct call_event *event,
			  uint64_t now_ns)
{
	return service->reported_ns &&
	       now_ns - service->reported_ns < observed_window_ns(service) &&
	       !(event->flags & (EVENT_REPORTED | EVENT_UNREACHABLE)) && !event->probe;
}

static void note_load(struct supervisor *supervisor, struct observed *service,
		      const struct call_event *event)
{
	// The source of a datagram could be forged.
	bool names_source = !(event->flags & (EVENT_DATAGRAM | EVENT_PROXIED | EVENT_REPORTED));
	uint64_t delay_ns = lateness_delay_ns(&service->lateness, event->latency_ns);

	// A server whose queue is full turns the surplus away at once.
	if ((event->flags & EVENT_ERROR) && event->latency_ns <= service->lateness.late_ns)
		return;
	if (!lateness_note_answer(&service->lateness, event->started_ns, event->latency_ns,
				  event->weight))
		return;
	supervisor->sample.answers += event->weight;
	supervisor->sample.answer_seconds += (double)(event->weight * delay_ns) / NS_PER_SECOND;
	if (delay_ns <= service->lateness.late_ns)
		return;
	if (names_source)
		heavy_note_late(&service->heavy, event->family, event->parties.source,
				event->weight);
	else
		heavy_note_late_of_many(&service->heavy, event->weight);
}

void supervisor_note(struct supervisor *supervisor, struct call_event event)
{
	struct observed *service = supervisor->by_breaker_id[event.breaker_id];
	uint64_t now_ns = supervisor->now_ns;

	if (!service)
		return;

	uint64_t slow_ns = service->rule->breaker.slow_ns;

	blame_note_answer(service, &event);
	if (event.flags & EVENT_HIDDEN) {
		service->hidden_ns = now_ns;
		// A probe that gets this far has shown all that it can.
		event.flags = EVENT_CALL;
		if (event.probe && service->breaks &&
		    circuits_note(&service->circuits, &event, now_ns))
			write_breaker_states(supervisor, service);
		return;
	}
	if (slow_ns && (event.flags & EVENT_CALL) && event.latency_ns >= slow_ns)
		event.flags |= EVENT_SLOW;
	if ((event.flags & EVENT_FIRST) && service->rule->direction == DIRECTION_IN)
		supervisor->sample.finished_work += event.weight;
	if (event.flags & EVENT_FIRST)
		pace_note_new_work(&service->lateness.pace);
	if (service->rule->ignores_calls || is_superseded(service, &event, now_ns))
		return;
	if (event.flags & EVENT_TIMED) {
		service->answers += event.weight;
		service->answer_ns += event.weight * event.latency_ns;
		if (observed_offers_load(supervisor, service))
			note_load(supervisor, service, &event);
	}
	tally_add(&service->totals, &event);
	tally_window_add(&service->outcomes, observed_window_ns(service), &event, now_ns);
	latency_window_add(&service->latencies, observed_window_ns(service), &event, now_ns);
	if (service->breaks && circuits_note(&service->circuits, &event, now_ns))
		write_breaker_states(supervisor, service);
}

static void on_event(void *context, const struct call_event *event)
{
	struct supervisor *supervisor = context;
	struct observed *service = supervisor->by_breaker_id[event->breaker_id];

	if (service &&
	    (!(event->flags & EVENT_UNREACHABLE) || blame_for_refusal(supervisor, service, event)))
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

static void sample_service(struct supervisor *supervisor, struct observed *service)
{
	struct load_sample *sample = &supervisor->sample;
	double seconds = (double)(supervisor->now_ns - supervisor->ticked_ns) / NS_PER_SECOND;

	if (observed_offers_load(supervisor, service)) {
		capacity_note(&service->capacity, service->answers, service->answer_ns,
			      supervisor->now_ns);
		sample->was_in_vain |= lateness_step(&service->lateness, seconds);
		heavy_step(&service->heavy, seconds);
		sample->carried += capacity_in_flight(&service->capacity);
		sample->late[service->rule->priority] += service->heavy.late;
		sample->heavy_late[service->rule->priority] += heavy_late(&service->heavy);
	}
	service->answers = service->answer_ns = 0;
}

static void set_lateness(const struct supervisor *supervisor, struct observed *service)
{
	service->lateness.is_shed = shedder_is_shedding(&supervisor->shedder);
	service->lateness.late_ns =
		(uint64_t)(shedder_late_s(&supervisor->shedder, &supervisor->rules->system) *
			   NS_PER_SECOND);
}

static void write_heavy_sources(struct supervisor *supervisor, const struct observed *service)
{
	double share = supervisor->shedder.heavy_shed[service->rule->priority];

	for (size_t i = 0; i < HEAVY_CANDIDATES; i++) {
		const struct heavy_caller *heavy = &service->heavy.of[i];

		if (!(heavy->heavy_for_s > 0))
			continue;

		uint64_t tag = peer_breaker_tag(supervisor->tables->salt, service->breaker_id,
						PEER_HEAVY_SOURCE, heavy->family,
						&(struct parties){ .source = heavy->source });

		call_tables_peer_breaker(supervisor->tables, tag,
					 supervisor->now_ns + HEARTBEAT_TIMEOUT_NS)
			->refused_share = (uint16_t)MIN(share * WHOLE_SHARE, UINT16_MAX);
	}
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
		set_lateness(supervisor, *service);
		write_heavy_sources(supervisor, *service);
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
	call_tables_visit_pending(supervisor->tables, supervisor_judge_pending);
	vector_for_each(entry, &supervisor->services) {
		struct observed *service = *entry;

		// A replay has the time to be exact.
		if (host)
			thin_reports(supervisor, service);
		sample_service(supervisor, service);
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

static void add_service(struct supervisor *supervisor, const struct supervised *generation,
			const struct service *rule, struct observed **previous)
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
	service->breaker_id = breaker_id;
	service->breaker_salt = breaker_salt;
	service->breaks = rule->breaker.node && is_automatic;
	service->circuits.rule = &rule->breaker;
	service->circuits.inbound = rule->direction == DIRECTION_IN;
	set_lateness(supervisor, service);
	if (!observed_offers_load(supervisor, service))
		service->heavy = (struct heavy_callers){ 0 };
	if (!service->circuits.all.count)
		*call_tables_breaker(supervisor->tables, breaker_id) = (struct breaker_state){ 0 };
	if (rule->direction == DIRECTION_IN && is_automatic && rule->priority != PRIORITY_CRITICAL)
		supervisor->highest_sheddable = MAX(supervisor->highest_sheddable, rule->priority);
	*vector_append(&supervisor->services) = supervisor->by_breaker_id[breaker_id] = service;
}

int supervisor_follow(struct supervisor *supervisor, const struct supervised *generation,
		      uint64_t now_ns, struct error *error)
{
	struct call_tables *tables = call_tables_open(generation->state, generation->flow_salt,
						      on_event, supervisor, error);
	struct observed **previous = supervisor->by_breaker_id;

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
	vector_for_each(rule, &generation->rules->services)
		if (service_is_observed(generation->rules, rule))
			add_service(supervisor, generation, rule, previous);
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
	call_tables_close(supervisor->tables);
	*supervisor = (struct supervisor){ .announce = supervisor->announce };
}
