// One circuit breaker: closed, open or half-open. It does not open by itself; its owner asks what
// has been triggered, and decides whom to open it for.
#pragma once

#include "control/window.h"
#include "rules/rules.h"

// A zeroed one is closed.
struct breaker {
	enum breaker_phase state;
	uint64_t since_ns; // when it entered that state
	uint64_t open_ns;  // how long it stayed open last; 0 once it has recovered
	struct tally_window window;
	uint64_t unreachable_ns; // the last such error
	uint64_t misanswered_ns; // the last error or slow call of any other kind
	bool by_reports;	 // an application's reports opened it
	// Of timeouts with no answer between them, however far apart.
	struct silence {
		uint64_t timeouts;
		uint64_t first_ns;
		uint64_t last_ns;
		uint64_t answered_ns; // when the newest call that was answered began
	} silence;

	// While it is half-open.
	uint32_t epoch;
	uint32_t grants; // raised to ask for the breaker state's probes to be topped up
	uint64_t granted_ns;
	uint64_t successes;
	uint64_t wire_successes; // of probes that reports have yet to confirm, or of other calls
	uint64_t reached;
	uint64_t reached_ns;
};

// Returns the flags (EVENT_ERROR, EVENT_SLOW) of the triggers that have been reached.
unsigned breaker_triggered(const struct breaker *breaker, const struct breaker_rule *rule);

// The time from which the failures behind a trigger count.
uint64_t breaker_evidence_ns(const struct breaker *breaker, const struct breaker_rule *rule,
			     uint64_t now_ns);
void breaker_forget_calls(struct breaker *breaker);

void breaker_open(struct breaker *breaker, const struct breaker_rule *rule, uint64_t now_ns);

// Remembers what kind of failure the last was, from its flags.
void breaker_note_cause(struct breaker *breaker, unsigned flags, uint64_t now_ns);

// Returns whether the event counted towards the triggers.
bool breaker_note(struct breaker *breaker, const struct breaker_rule *rule,
		  const struct call_event *event, uint64_t now_ns);

// Whether noting the event would open it again.
bool breaker_fails_probe(const struct breaker *breaker, const struct breaker_rule *rule,
			 const struct call_event *event);
// Tops them up to as many as have yet to succeed.
void breaker_grant_probes(struct breaker *breaker, uint64_t now_ns);

// `epoch` is used if it becomes half-open; it must be new, and not 0.
void breaker_tick(struct breaker *breaker, const struct breaker_rule *rule, uint32_t epoch,
		  uint64_t now_ns);

// Its probes_left is how many are due.
struct breaker_state breaker_state_of(const struct breaker *breaker,
				      const struct breaker_rule *rule, uint64_t now_ns);

// Whether it refuses anything.
bool breaker_state_refuses(struct breaker_state breaker_state);

const char *breaker_phase_name(enum breaker_phase state);
