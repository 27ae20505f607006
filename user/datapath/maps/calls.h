// The agent's side of the tables of calls and breaker states.
#pragma once

#include "datapath/maps/state.h"
#include "weir/agent.h"
#include "weir/records.h"

typedef void call_event_handler(void *context, const struct call_event *event);
// May change the call's state, by call_exchange_state().
typedef void pending_call_handler(void *context, struct call *call, uint64_t state);

// Of the inbound connections in the sets that their table has grown by.
struct grown_count {
	int map;
	__u32 cursor; // the kernel's, which is 0 at the start of a pass
	size_t so_far;
	size_t last_pass;
};

struct call_tables {
	struct ring_buffer *events;
	int events_map;
	int new_work_map;
	int cut_program; // or -1
	struct mapping calls;
	struct mapping return_paths;
	struct mapping busy_sets;
	struct mapping breakers;
	struct mapping peer_breakers;
	struct mapping connection_tags;
	struct grown_count grown;
	uint64_t salt;
	call_event_handler *on_event;
	size_t events_left; // of those that one drain takes
	void *context;
};

// Returns null on failure.
struct call_tables *call_tables_open(struct state state, uint64_t salt,
				     call_event_handler *on_event, void *context,
				     struct error *error);
// Takes null.
void call_tables_close(struct call_tables *tables);

// Forgets the calls and verdicts that an earlier agent left, but not which flows have been
// answered.
void call_tables_clear(struct call_tables *tables);

void call_tables_drain_events(struct call_tables *tables);
// Also visits those that have timed out and still hang.
void call_tables_visit_pending(struct call_tables *tables, pending_call_handler *visit);
// Fails if the programs have changed the state since it was read.
bool call_exchange_state(struct call *call, uint64_t state, uint64_t new_state);
// For a call that is CALL_CUT; see bpf/calls/cut.h.
void call_tables_send_keepalive(const struct call_tables *tables, const struct call *call);

// Where the programs read a service's breaker state, or a peer's, which lapses unless it is asked
// for again.
struct breaker_state *call_tables_breaker(struct call_tables *tables, uint16_t breaker_id);
struct breaker_state *call_tables_peer_breaker(struct call_tables *tables, uint64_t tag,
					       uint64_t lapses_ns);

// Leaves the probes that remain as they are, unless it is to `grant` those of `verdict`.
void breaker_state_write(struct breaker_state *breaker_state, struct breaker_state verdict,
			 bool grant);

// Since the programs were first loaded.
void call_tables_read_new_work(const struct call_tables *tables,
			       struct new_work work[NEW_WORK_ROWS]);
// Where their table has grown by many sets, the count of those is several calls old.
size_t call_tables_count_inbound_connections(struct call_tables *tables);
