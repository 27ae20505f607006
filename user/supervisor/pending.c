// Judges the calls that are still waiting for an answer.
#include <sys/param.h>

#include "supervisor/supervisor.h"

// When the initiator's own kernel takes its SYN for lost.
#define SYN_PATIENCE_NS NS_PER_SECOND
// A connection can end without a packet, and leave its call pending.
#define CALL_PATIENCE_NS (600 * NS_PER_SECOND)

// How long the call may wait before it is an error; 0 for ever.
static uint64_t timeout_of(const struct observed *service, uint64_t state)
{
	uint64_t timeout_ns = service->rule->breaker.timeout_ns;

	if (state & CALL_CONNECTING)
		return timeout_ns ? MIN(timeout_ns, SYN_PATIENCE_NS) : SYN_PATIENCE_NS;
	return timeout_ns;
}

// Silence after bytes that weir cannot frame starts no shedding, unless the rules say how long an
// answer may take. Once late answers have started it, the silence may be a queue that has outgrown
// its callers' patience.
static bool is_owed_an_answer(const struct observed *service, uint64_t state)
{
	const struct breaker_rule *breaker = &service->rule->breaker;

	return !(state & CALL_UNFRAMED) ||
	       (!(state & CALL_DATAGRAM) &&
		(breaker->timeout_ns || breaker->slow_ns || service->lateness.is_shed));
}

static void note_in_flight(struct supervisor *supervisor, struct observed *service, uint64_t state,
			   uint64_t age_ns)
{
	// Nobody waits on a call that was given up, or on a service that never answers datagrams.
	if ((state & CALL_ABANDONED) || ((state & CALL_DATAGRAM) && !service->totals.calls))
		return;
	service->in_flight++;
	if (!observed_offers_load(supervisor, service))
		return;

	struct load_sample *sample = &supervisor->sample;
	uint64_t started_ns = call_started_ns(state);

	sample->backlog++;
	if (!lateness_note_waiting(&service->lateness, started_ns, age_ns))
		return;
	sample->in_flight++;
	if (!is_owed_an_answer(service, state) ||
	    lateness_is_overtaken(&service->lateness, started_ns))
		return;
	sample->stalled++;
	sample->stalled_seconds +=
		(double)lateness_delay_ns(&service->lateness, age_ns) / NS_PER_SECOND;
}

// Returns false if the call has moved on meanwhile.
static bool stop_waiting(struct call *call, uint64_t state)
{
	return call_exchange_state(call, state,
				   CALL_FAILED | (state & (CALL_CONNECTING | CALL_DATAGRAM)));
}

static void time_out(struct supervisor *supervisor, const struct observed *service,
		     struct call *call, uint64_t state, struct call_event event)
{
	event.flags |= EVENT_ERROR | (state & CALL_CONNECTING ? EVENT_UNREACHABLE : 0);
	if (service->rule->breaker.slow_ns && !(state & CALL_COUNTED))
		event.flags |= EVENT_SLOW;
	if ((state & CALL_DATAGRAM) && !(state & CALL_COUNTED))
		event.weight = (uint16_t)MAX(call->outstanding, 1);
	// What may be junk is left for the programs to report, if a reply shows that it was not.
	if (!blame_for_silence(supervisor, service, &event))
		call_exchange_state(call, state,
				    (state ^ CALL_PENDING) | CALL_FAILED | CALL_UNTIMED);
	else if (stop_waiting(call, state))
		supervisor_note(supervisor, event);
}

void supervisor_judge_pending(void *context, struct call *call, uint64_t state)
{
	struct supervisor *supervisor = context;
	struct observed *service = supervisor->by_breaker_id[call->breaker_id];

	if (!service || service->rule->ignores_calls) {
		stop_waiting(call, state);
		return;
	}

	uint64_t started_ns = call_started_ns(state);
	uint64_t age_ns = supervisor->now_ns - MIN(started_ns, supervisor->now_ns);
	uint64_t timeout_ns = timeout_of(service, state), slow_ns = service->rule->breaker.slow_ns;
	uint64_t patience_ns = MAX(state & CALL_DATAGRAM ? DATAGRAM_PATIENCE_NS : CALL_PATIENCE_NS,
				   2 * MAX(timeout_ns, slow_ns));
	bool is_excused = (state & CALL_CONNECTING) && service->rule->direction == DIRECTION_IN &&
			  !supervisor->listeners_overflow;
	struct call_event event = {
		.started_ns = started_ns,
		.latency_ns = age_ns,
		.parties = call->parties,
		.probe = call->probe,
		.breaker_id = call->breaker_id,
		.flags = (state & CALL_COUNTED ? 0 : EVENT_CALL) |
			 (state & CALL_DATAGRAM ? EVENT_DATAGRAM : 0),
		.weight = 1,
		.family = call->family,
		.port = state & CALL_DATAGRAM ? (uint16_t)call->request_end : 0,
	};

	if (age_ns > patience_ns || (is_excused && age_ns >= timeout_ns)) {
		stop_waiting(call, state);
	} else if (is_excused || (state & CALL_UNTIMED)) {
		return;
	} else if (timeout_ns && age_ns >= timeout_ns) {
		time_out(supervisor, service, call, state, event);
	} else {
		note_in_flight(supervisor, service, state, age_ns);
		if (slow_ns && age_ns >= slow_ns && !(state & CALL_COUNTED) &&
		    blame_for_silence(supervisor, service, &event) &&
		    call_exchange_state(call, state, state | CALL_COUNTED))
			supervisor_note(supervisor, event);
	}
}
