// Judges the calls that are still waiting for an answer.
#include <sys/param.h>

#include "supervisor/supervisor.h"

// When the initiator's own kernel takes its SYN for lost.
#define SYN_PATIENCE_NS NS_PER_SECOND
// A connection can end without a packet, and leave its call pending.
#define CALL_PATIENCE_NS (600 * NS_PER_SECOND)
// Linux answers a keep-alive at most twice a second.
#define KEEPALIVE_GAP_NS (600 * NS_PER_MS)
#define KEEPALIVE_PATIENCE_NS (10 * NS_PER_SECOND)

static const struct breaker_rule *breaker_of(const struct observed *service)
{
	return &service->judge->rule->breaker;
}

// How long the call may wait before it is an error; 0 for ever.
static uint64_t timeout_of(const struct observed *service, uint64_t state)
{
	uint64_t timeout_ns = breaker_of(service)->timeout_ns;

	if (state & CALL_CONNECTING)
		return timeout_ns ? MIN(timeout_ns, SYN_PATIENCE_NS) : SYN_PATIENCE_NS;
	return timeout_ns;
}

// Silence after bytes that weir cannot frame starts no shedding, unless the rules say how long an
// answer may take. Once late answers have started it, the silence may be a queue that has outgrown
// its callers' patience.
static bool is_owed_an_answer(struct observed *service, uint64_t state)
{
	const struct breaker_rule *breaker = breaker_of(service);

	return !(state & CALL_UNFRAMED) ||
	       (!(state & CALL_DATAGRAM) && (breaker->timeout_ns || breaker->slow_ns ||
					     observed_load(service)->lateness.is_shed));
}

static void count_in_flight(struct observed *service)
{
	service->in_flight++;
	if (service->parent)
		service->parent->in_flight++;
}

static void note_in_flight(struct supervisor *supervisor, struct observed *service,
			   const struct call *call, uint64_t state, uint64_t age_ns)
{
	// Nobody waits on a call that was given up, or on a service that never answers datagrams.
	if ((state & CALL_ABANDONED) || ((state & CALL_DATAGRAM) && !service->totals.calls))
		return;
	count_in_flight(service);
	if (!observed_offers_load(supervisor, service))
		return;

	struct load_sample *sample = &supervisor->sample;
	struct lateness *lateness = &observed_load(service)->lateness;
	uint64_t started_ns = call_started_ns(state);

	if (!(call->flags & (CALL_FLAG_ANSWERED | CALL_FLAG_KEPT)))
		lateness_note_newcomer(lateness, false);
	sample->backlog++;
	if (!lateness_note_waiting(lateness, started_ns, age_ns, observed_may_be_slow(service)))
		return;
	sample->in_flight++;
	if (!is_owed_an_answer(service, state) || lateness_is_overtaken(lateness, started_ns))
		return;
	sample->stalled++;
	sample->stalled_seconds += (double)lateness_delay_ns(lateness, age_ns) / NS_PER_SECOND;
}

// Returns false if the call has moved on meanwhile.
static bool stop_waiting(struct call *call, uint64_t state)
{
	return call_exchange_state(call, state,
				   CALL_FAILED | (state & (CALL_CONNECTING | CALL_DATAGRAM)));
}

// Whether a call of this age has come to a multiple of the period since the last tick.
static bool has_just_passed(const struct supervisor *supervisor, uint64_t age_ns,
			    uint64_t period_ns)
{
	return age_ns % period_ns < supervisor->now_ns - supervisor->ticked_ns;
}

// For a call that has outlasted its timeout. An initiator that has been told may not have heard, so
// the keep-alives go on until it closes.
static void cut(struct supervisor *supervisor, struct call *call, uint64_t state, uint64_t late_ns)
{
	bool is_due = (state & CALL_CUT) != CALL_CUT ||
		      (late_ns < KEEPALIVE_PATIENCE_NS && late_ns >= KEEPALIVE_GAP_NS &&
		       has_just_passed(supervisor, late_ns, KEEPALIVE_GAP_NS));

	if (!is_due || !supervisor->keepalives_left ||
	    !call_exchange_state(call, state, state | CALL_CUT))
		return;
	supervisor->keepalives_left--;
	call_tables_send_keepalive(supervisor->tables, call);
	if (state & CALL_CONNECTING)
		stop_waiting(call, state | CALL_CUT);
}

// A connection that is being made can be given up without a packet, so it is not taken to hang.
static void judge_hanging(struct supervisor *supervisor, struct observed *service,
			  struct call *call, uint64_t state, struct call_event event)
{
	uint64_t timeout_ns = breaker_of(service)->timeout_ns, age_ns = event.latency_ns;
	bool is_awaited = !(state & (CALL_CONNECTING | CALL_ABANDONED | CALL_UNTIMED));

	if (!timeout_ns ||
	    (!is_awaited && (!service->cuts || age_ns > timeout_ns + KEEPALIVE_PATIENCE_NS))) {
		stop_waiting(call, state);
		return;
	}
	if (service->cuts && age_ns >= timeout_ns)
		cut(supervisor, call, state, age_ns - timeout_ns);
	if (!is_awaited)
		return;
	count_in_flight(service);
	if (age_ns < 2 * timeout_ns || !has_just_passed(supervisor, age_ns, timeout_ns))
		return;
	event.flags = EVENT_TIMEOUT;
	event.probe = 0;
	supervisor_note_for_breaker(supervisor, service, &event);
}

static void time_out(struct supervisor *supervisor, struct observed *service, struct call *call,
		     uint64_t state, struct call_event event)
{
	uint64_t failed = CALL_FAILED | (state & (CALL_CONNECTING | CALL_DATAGRAM));

	if (!(state & CALL_DATAGRAM))
		failed |= call_started_ns(state) | (state & CALL_ABANDONED);
	if (!(state & CALL_DATAGRAM) && breaker_of(service)->timeout_ns)
		event.flags |= EVENT_TIMEOUT;
	event.flags |= EVENT_ERROR | (state & CALL_CONNECTING ? EVENT_UNREACHABLE : 0);
	if (breaker_of(service)->slow_ns && !(state & CALL_COUNTED))
		event.flags |= EVENT_SLOW;
	if ((state & CALL_DATAGRAM) && !(state & CALL_COUNTED))
		event.weight = (uint16_t)MAX(call->outstanding, 1);
	// What may be junk is left for the programs to report, if a reply shows that it was not.
	if (!blame_for_silence(supervisor, service, &event)) {
		call_exchange_state(call, state,
				    (state ^ CALL_PENDING) | CALL_FAILED | CALL_UNTIMED);
	} else if (call_exchange_state(call, state, failed)) {
		supervisor_note(supervisor, event);
		if (call_hangs(failed))
			judge_hanging(supervisor, service, call, failed, event);
	}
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
	uint64_t timeout_ns = timeout_of(service, state), slow_ns = breaker_of(service)->slow_ns;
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
	} else if (call_hangs(state)) {
		judge_hanging(supervisor, service, call, state, event);
	} else if (is_excused || (state & CALL_UNTIMED)) {
		return;
	} else if (timeout_ns && age_ns >= timeout_ns) {
		time_out(supervisor, service, call, state, event);
	} else {
		note_in_flight(supervisor, service, call, state, age_ns);
		if (slow_ns && age_ns >= slow_ns && !(state & CALL_COUNTED) &&
		    blame_for_silence(supervisor, service, &event) &&
		    call_exchange_state(call, state, state | CALL_COUNTED))
			supervisor_note(supervisor, event);
	}
}
