// Gathers what system protection knows of each service, and writes whom it sheds first. A route
// waits in the same queue as the rest of its service, so its load is the service's.
#include <math.h>
#include <sys/param.h>

#include "datapath/maps/agent_link.h"
#include "supervisor/supervisor.h"

#define PRIORITY_FADING_S 1.0
// Clients take about so long to show themselves heavy.
#define ONSET_S 1.0

struct service_load *observed_load(struct observed *service)
{
	return service->parent ? &service->parent->load : &service->load;
}

bool observed_offers_load(const struct supervisor *supervisor, const struct observed *service)
{
	return supervisor->rules->system.node && service->rule->direction == DIRECTION_IN;
}

static bool sheds_requests(const struct observed *service)
{
	return (service->parent ? service->parent : service)->rule->protocol == APP_HTTP;
}

bool observed_may_be_slow(const struct observed *service)
{
	return sheds_requests(service) && !service->has_been_prompt;
}

const struct heavy_callers *observed_heavy_sources(struct observed *service)
{
	const struct service_load *load = observed_load(service);

	return sheds_requests(service) ? &load->demand.clients : &load->heavy;
}

// The source of a datagram could be forged. A report's is the one that the programs shed by only
// where the reporter has asked them about the request.
static void blame_source(const struct observed *service, struct heavy_callers *sources,
			 const struct call_event *event)
{
	if ((event->flags & (EVENT_DATAGRAM | EVENT_PROXIED | EVENT_ANONYMOUS)) ||
	    ((event->flags & EVENT_REPORTED) && service->rule->protocol != APP_HTTPS))
		heavy_note_late_of_many(sources, event->weight);
	else
		heavy_note_late(sources, event->family, event->parties.source, event->weight);
}

void load_note_request(struct observed *service, const struct call_event *event)
{
	struct service_load *load = observed_load(service);

	if (!sheds_requests(service))
		return;
	blame_source(service, &load->demand.clients, event);
	load->requests[service->rule->priority] += event->weight;
}

void load_note_answer(struct supervisor *supervisor, struct observed *service,
		      const struct call_event *event)
{
	struct service_load *load = observed_load(service);
	uint64_t delay_ns = lateness_delay_ns(&load->lateness, event->latency_ns);

	load->answers += event->weight;
	load->answer_ns += event->weight * event->latency_ns;
	load_note_request(service, event);
	demand_note_answer(&load->demand, event->weight);
	// A server whose queue is full turns the surplus away at once.
	if ((event->flags & EVENT_ERROR) && event->latency_ns <= load->lateness.late_ns)
		return;
	service->has_been_prompt |= delay_ns <= load->lateness.late_ns;
	if (!lateness_note_answer(&load->lateness, event->started_ns, event->latency_ns,
				  event->weight, observed_may_be_slow(service)))
		return;
	supervisor->sample.answers += event->weight;
	supervisor->sample.answer_seconds += (double)(event->weight * delay_ns) / NS_PER_SECOND;
	if (delay_ns > load->lateness.late_ns && !sheds_requests(service))
		blame_source(service, &load->heavy, event);
}

// The blame goes to the priority that most of the requests have.
static void sample_demand(struct load_sample *sample, struct observed *service, double seconds)
{
	struct service_load *load = &service->load;
	enum priority busiest = 0;

	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++)
		if (load->requests[priority] > load->requests[busiest])
			busiest = priority;
	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++)
		load->requests[priority] *= exp(-seconds / PRIORITY_FADING_S);
	demand_step(&load->demand, seconds);
	load->shed_s = load->lateness.is_shed ? load->shed_s + seconds : 0;

	// So few requests wait that they may all be heavy clients', and there is time to find out.
	bool spares_light = load->demand.light_fit ||
			    (load->shed_s < ONSET_S && service->in_flight <= HEAVY_CANDIDATES);

	sample->has_requests = true;
	sample->late[busiest] += load->demand.clients.late;
	sample->heavy_late[busiest] += spares_light ? load->demand.clients.late : 0;
}

void load_sample_service(struct supervisor *supervisor, struct observed *service)
{
	struct load_sample *sample = &supervisor->sample;
	struct service_load *load = &service->load;
	double seconds = (double)(supervisor->now_ns - supervisor->ticked_ns) / NS_PER_SECOND;

	if (service->parent || !observed_offers_load(supervisor, service))
		return;
	capacity_note(&load->capacity, load->answers, load->answer_ns, supervisor->now_ns);
	load->answers = load->answer_ns = 0;
	sample->was_in_vain |= lateness_step(&load->lateness, seconds);
	sample->carried += capacity_in_flight(&load->capacity);
	if (sheds_requests(service)) {
		sample_demand(sample, service, seconds);
		return;
	}
	heavy_step(&load->heavy, seconds);
	sample->late[service->rule->priority] += load->heavy.late;
	sample->heavy_late[service->rule->priority] += heavy_late(&load->heavy);
}

void load_follow_shedder(const struct supervisor *supervisor, struct observed *service)
{
	struct service_load *load = &service->load;

	load->lateness.is_shed = shedder_is_shedding(&supervisor->shedder);
	load->lateness.sheds_requests = sheds_requests(service);
	load->lateness.late_ns =
		(uint64_t)(shedder_late_s(&supervisor->shedder, &supervisor->rules->system) *
			   NS_PER_SECOND);
	if (!observed_offers_load(supervisor, service)) {
		load->heavy = (struct heavy_callers){ 0 };
		load->demand = (struct demand){ 0 };
	}
}

static void write_heavy_sources(struct supervisor *supervisor, struct observed *service,
				enum priority priority)
{
	double share = supervisor->shedder.heavy_shed[priority];
	uint32_t id = service->rule->protocol ? heavy_clients_id(service->id, priority)
					      : service->breaker_id;

	for_each_heavy_candidate(heavy, observed_heavy_sources(service)) {
		if (!(heavy->heavy_for_s > 0))
			continue;

		uint64_t tag = peer_breaker_tag(supervisor->tables->salt, id, PEER_HEAVY_SOURCE,
						heavy->family,
						&(struct parties){ .source = heavy->source });

		call_tables_peer_breaker(supervisor->tables, tag,
					 supervisor->now_ns + 3 * SUPERVISOR_TICK_NS)
			->refused_share = (uint16_t)MIN(share * WHOLE_SHARE, UINT16_MAX);
	}
}

void load_write_heavy_sources(struct supervisor *supervisor, struct observed *service)
{
	for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++)
		if (service->priorities >> priority & 1)
			write_heavy_sources(supervisor, service, priority);
}
