#include "control/breaker.h"

#include <sys/param.h>

// Probes that have given no outcome by then are taken as lost, and others are let through.
#define PROBE_PATIENCE_NS (3 * NS_PER_SECOND)
// How long probes that have only got through are watched for an error.
#define REACH_PATIENCE_NS NS_PER_SECOND
// Callers that are stuck make too few calls for the default `min-calls`.
#define TELLING_TIMEOUTS 3
// Timeouts that are further apart than this, beyond their own length, are no run.
#define SILENCE_MEMORY_NS (60 * NS_PER_SECOND)
#define FIRST_RECOVERED_SHARE 0.1

const char *breaker_phase_name(enum breaker_phase state)
{
	static const char *const names[] = { [BREAKER_CLOSED] = "closed",
					     [BREAKER_OPEN] = "open",
					     [BREAKER_HALF_OPEN] = "half-open" };

	return names[state];
}

bool breaker_state_refuses(struct breaker_state breaker_state)
{
	return breaker_state.state != BREAKER_CLOSED || breaker_state.refused_share;
}

// A ratio such as 0.1 is a hair above a tenth.
static bool reaches(uint64_t part, uint64_t whole, double ratio)
{
	return ratio > 0 && (double)part >= ratio * (double)whole * (1 - 1e-12);
}

static bool is_silent(const struct breaker *breaker)
{
	return breaker->silence.timeouts >= TELLING_TIMEOUTS;
}

unsigned breaker_triggered(const struct breaker *breaker, const struct breaker_rule *rule)
{
	uint64_t timeouts = is_silent(breaker) ? breaker->silence.timeouts : 0;
	const struct tally *window = &breaker->window.total;
	struct tally total = { MAX(window->calls, timeouts), MAX(window->errors, timeouts),
			       MAX(window->slow, timeouts) };
	bool by_errors = reaches(total.errors, total.calls, rule->error_ratio) ||
			 (rule->error_count && total.errors >= rule->error_count);

	if (breaker->state != BREAKER_CLOSED || (total.calls < rule->min_calls && !timeouts))
		return 0;
	return (by_errors ? EVENT_ERROR : 0) |
	       (reaches(total.slow, total.calls, rule->slow_ratio) ? EVENT_SLOW : 0);
}

uint64_t breaker_evidence_ns(const struct breaker *breaker, const struct breaker_rule *rule,
			     uint64_t now_ns)
{
	uint64_t since_ns = now_ns - MIN(rule->window_ns, now_ns);

	return is_silent(breaker) ? MIN(since_ns, breaker->silence.first_ns) : since_ns;
}

void breaker_forget_calls(struct breaker *breaker)
{
	breaker->window = (struct tally_window){ 0 };
	breaker->silence.timeouts = 0;
}

// A call that hangs while a later one is answered tells nothing more of the service.
static void note_silence(struct silence *silence, const struct call_event *event, uint64_t now_ns)
{
	if (event->flags & (EVENT_TIMED | EVENT_REPORTED)) {
		silence->timeouts = 0;
		silence->answered_ns = MAX(silence->answered_ns, event->started_ns);
	} else if ((event->flags & EVENT_TIMEOUT) && event->started_ns >= silence->answered_ns) {
		silence->first_ns = silence->timeouts++ ? silence->first_ns : now_ns;
		silence->last_ns = now_ns;
	}
}

static void enter(struct breaker *breaker, enum breaker_phase state, uint64_t now_ns)
{
	breaker->state = state;
	breaker->since_ns = now_ns;
	breaker_forget_calls(breaker);
	breaker->successes = breaker->wire_successes = breaker->reached = 0;
}

void breaker_open(struct breaker *breaker, const struct breaker_rule *rule, uint64_t now_ns)
{
	breaker->open_ns =
		breaker->open_ns ? MIN(2 * breaker->open_ns, rule->max_open_ns) : rule->open_ns;
	enter(breaker, BREAKER_OPEN, now_ns);
}

static void close_breaker(struct breaker *breaker, const struct breaker_rule *rule, uint64_t now_ns)
{
	enter(breaker, BREAKER_CLOSED, now_ns);
	if (!rule->recover_ns)
		breaker->open_ns = 0;
}

void breaker_note_cause(struct breaker *breaker, unsigned flags, uint64_t now_ns)
{
	if (flags & EVENT_UNREACHABLE)
		breaker->unreachable_ns = now_ns;
	else
		breaker->misanswered_ns = now_ns;
	breaker->by_reports = flags & EVENT_REPORTED;
}

// An application cannot know which of its calls were probes, but only those can be new.
static bool is_probe(const struct breaker *breaker, const struct call_event *event)
{
	if (breaker->state != BREAKER_HALF_OPEN)
		return false;
	if (event->flags & EVENT_REPORTED)
		return breaker->by_reports &&
		       event->started_ns >= call_started_ns(breaker->since_ns);
	return event->probe == breaker->epoch;
}

bool breaker_fails_probe(const struct breaker *breaker, const struct breaker_rule *rule,
			 const struct call_event *event)
{
	bool counts_errors = rule->error_ratio > 0 || rule->error_count;

	// Under slow-ratio alone, an answer that is an error but prompt is as good as any.
	return is_probe(breaker, event) &&
	       ((event->flags & EVENT_SLOW) || ((event->flags & EVENT_ERROR) && counts_errors));
}

static void note_probe(struct breaker *breaker, const struct breaker_rule *rule,
		       const struct call_event *event, uint64_t now_ns)
{
	if (breaker_fails_probe(breaker, rule, event)) {
		breaker_note_cause(breaker, event->flags, now_ns);
		breaker_open(breaker, rule, now_ns);
	} else if (event->flags & EVENT_REACHED) {
		// Inbound datagrams come without number, and must not put the verdict off.
		if (++breaker->reached <= rule->probes)
			breaker->reached_ns = now_ns;
	} else if (!(event->flags & EVENT_CALL)) {
		return;
	} else if (breaker->by_reports && !(event->flags & EVENT_REPORTED)) {
		breaker->wire_successes++;
	} else if (++breaker->successes >= rule->probes) {
		close_breaker(breaker, rule, now_ns);
	}
}

bool breaker_note(struct breaker *breaker, const struct breaker_rule *rule,
		  const struct call_event *event, uint64_t now_ns)
{
	bool is_current = event->started_ns >= call_started_ns(breaker->since_ns);

	if (is_probe(breaker, event)) {
		note_probe(breaker, rule, event, now_ns);
		return false;
	}
	if (breaker->state == BREAKER_HALF_OPEN && is_current && (event->flags & EVENT_CALL) &&
	    !(event->flags & EVENT_REPORTED))
		breaker->wire_successes =
			event->flags & (EVENT_ERROR | EVENT_SLOW) ? 0 : breaker->wire_successes + 1;
	if (breaker->state != BREAKER_CLOSED || !is_current || (event->flags & EVENT_REACHED))
		return false;
	if (event->flags & (EVENT_ERROR | EVENT_SLOW))
		breaker_note_cause(breaker, event->flags, now_ns);
	if (!rule->sets_min_calls)
		note_silence(&breaker->silence, event, now_ns);
	tally_window_add(&breaker->window, rule->window_ns, event, now_ns);
	return true;
}

void breaker_grant_probes(struct breaker *breaker, uint64_t now_ns)
{
	breaker->grants++;
	breaker->granted_ns = now_ns;
}

static void tick_half_open(struct breaker *breaker, const struct breaker_rule *rule,
			   uint64_t now_ns)
{
	uint64_t longest_wait_ns = MAX(rule->slow_ns, rule->timeout_ns);
	// One-way datagrams and bare connections are never answered. If all that was wrong was that
	// nothing took them, it is enough that something does.
	bool was_unreachable = breaker->unreachable_ns > breaker->misanswered_ns;

	if (was_unreachable && breaker->reached >= rule->probes &&
	    now_ns >= breaker->reached_ns + longest_wait_ns + REACH_PATIENCE_NS) {
		close_breaker(breaker, rule, now_ns);
	} else if (now_ns >= MAX(breaker->granted_ns, breaker->reached_ns) + longest_wait_ns +
				     PROBE_PATIENCE_NS) {
		// The application may have stopped reporting, or have all the connections it needs.
		breaker->successes = MAX(breaker->successes, breaker->wire_successes);
		if (breaker->successes >= rule->probes)
			close_breaker(breaker, rule, now_ns);
		else
			breaker_grant_probes(breaker, now_ns);
	}
}

void breaker_tick(struct breaker *breaker, const struct breaker_rule *rule, uint32_t epoch,
		  uint64_t now_ns)
{
	if (breaker->state == BREAKER_HALF_OPEN) {
		tick_half_open(breaker, rule, now_ns);
	} else if (breaker->state == BREAKER_OPEN &&
		   now_ns >= breaker->since_ns + breaker->open_ns) {
		enter(breaker, BREAKER_HALF_OPEN, now_ns);
		breaker->epoch = epoch;
		breaker_grant_probes(breaker, now_ns);
	} else if (breaker->state == BREAKER_CLOSED) {
		tally_window_add(&breaker->window, rule->window_ns, NULL, now_ns);
		if (now_ns > breaker->silence.last_ns + rule->timeout_ns + SILENCE_MEMORY_NS)
			breaker->silence.timeouts = 0;
		if (now_ns >= breaker->since_ns + rule->recover_ns)
			breaker->open_ns = 0;
	}
}

struct breaker_state breaker_state_of(const struct breaker *breaker,
				      const struct breaker_rule *rule, uint64_t now_ns)
{
	struct breaker_state breaker_state = { .state = (uint8_t)breaker->state,
					       .retry_after_s = 1 };
	uint64_t age_ns = now_ns - breaker->since_ns;

	if (breaker->state == BREAKER_HALF_OPEN) {
		breaker_state.epoch = breaker->epoch;
		breaker_state.probes_left = (int32_t)(rule->probes - breaker->successes);
	} else if (breaker->state == BREAKER_OPEN && age_ns < breaker->open_ns) {
		breaker_state.retry_after_s =
			(uint16_t)MIN(whole_seconds_until(breaker->open_ns, age_ns), UINT16_MAX);
	} else if (breaker->state == BREAKER_CLOSED && breaker->open_ns) {
		double left = 1 - (double)age_ns / (double)rule->recover_ns;

		// Only a tick ends the recovery, since only then does the kernel hear of it.
		breaker_state.refused_share =
			(uint16_t)MAX(WHOLE_SHARE * (1 - FIRST_RECOVERED_SHARE) * left, 1);
	}
	return breaker_state;
}
