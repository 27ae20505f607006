// The breakers of one service: its own or one for each destination, and, inbound, those of the
// sources whose failures tell of themselves and not of the service.
#pragma once

#include "control/breaker.h"

enum {
	RECENT_FAILURES = 64,
	RECENT_SUCCESSES = 256,
	MAX_DESTINATION_CIRCUITS = 1024,
	MAX_SOURCE_CIRCUITS = 1024
};

enum circuit_kind { CIRCUIT_SERVICE, CIRCUIT_DESTINATION, CIRCUIT_SOURCE };

struct failure {
	uint64_t source;
	uint64_t at_ns;
	uint16_t flags;
	uint8_t family;
};

struct circuit {
	enum circuit_kind kind;
	enum family family;
	struct parties parties; // of which only those that its kind names are set
	struct breaker breaker;
	struct failure failures[RECENT_FAILURES]; // a ring
	size_t failure_count;
	uint8_t answered_families;   // a bit for each
	struct failure failed_probe; // the last
	uint64_t served_ns;	     // when the newest call that succeeded began
	// While it is not closed: since when it has served some sources and failed others, or 0.
	uint64_t partial_since_ns;
	unsigned excused_probes; // since one succeeded

	// What its owner has written to the kernel, and announced.
	uint32_t written_grants;
	enum breaker_phase announced_state;
};

struct circuits {
	const struct breaker_rule *rule;
	bool inbound;
	VECTOR(struct circuit *) all; // in a fixed order, for searching
	size_t source_count;
	// A source gives up its slot to the next that hashes there.
	struct success {
		uint64_t source_hash;
		uint64_t started_ns;
	} successes[RECENT_SUCCESSES];
	uint64_t opened;
};

// Returns whether a breaker changed state.
bool circuits_note(struct circuits *circuits, const struct call_event *event, uint64_t now_ns);

// `last_epoch` is raised for each breaker that becomes half-open.
void circuits_tick(struct circuits *circuits, uint32_t *last_epoch, uint64_t now_ns);

// Forgets those that are closed and have nothing to remember. Call it after writing their breaker
// states.
void circuits_prune(struct circuits *circuits);

// Its probes_left is how many are due.
struct breaker_state circuit_state_of(const struct circuit *circuit,
				      const struct breaker_rule *rule, uint64_t now_ns);

// That of the service's breaker, or of the worst of its destinations'.
enum breaker_phase circuits_state(const struct circuits *circuits);

// For the source of a struct parties.
struct prefix source_prefix(enum family family, uint64_t source);
// The address that a circuit is for, which must not be CIRCUIT_SERVICE.
struct prefix circuit_peer(const struct circuit *circuit);

void circuits_free(struct circuits *circuits);
