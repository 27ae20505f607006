// Feeds what the programs observe to the controllers, and writes their verdicts back. The agent
// runs it on the real clock, and replay on a capture's.
#pragma once

#include "control/capacity.h"
#include "control/circuits.h"
#include "control/demand.h"
#include "control/lateness.h"
#include "control/shed.h"
#include "datapath/maps/calls.h"
#include "datapath/ports.h"
#include "report/events/throttle.h"
#include "report/status/agent_status.h"

#define SUPERVISOR_TICK_NS (100 * NS_PER_MS)

enum { ANSWERED_SLOTS = 1024 };

// A set that forgets a member when another takes its slot.
struct answered {
	uint16_t fingerprints[ANSWERED_SLOTS];
};

// What system protection knows of a service and its routes.
struct service_load {
	struct lateness lateness;
	struct capacity capacity;
	struct heavy_callers heavy;	 // unless its requests are shed
	struct demand demand;		 // if they are
	double requests[PRIORITY_COUNT]; // fading
	double shed_s;			 // since shedding began

	// Since the last tick.
	uint64_t answers;
	uint64_t answer_ns;
};

// What is known of one service or route whose calls are observed. A service's figures include its
// routes'.
struct observed {
	const struct service *rule;
	struct observed *parent; // null unless it is a route
	struct observed *judge;	 // whose breaker its calls feed: itself or its parent
	uint16_t id;
	uint16_t breaker_id;
	uint64_t breaker_salt;
	uint64_t switch_byte;
	bool breaks; // it has a breaker, and no switch overrides it
	bool cuts;   // its calls are ended when they time out
	struct circuits circuits;
	struct tally_window outcomes;
	struct latency_window latencies;
	struct tally totals;
	uint64_t hidden_ns;   // when a connection last turned out to hide its calls
	uint64_t reported_ns; // when an application last reported on one
	uint64_t in_flight;
	uint64_t answers; // of its own, since the last tick
	bool has_been_prompt;

	// Unless it is a route.
	struct service_load load;
	uint8_t priorities; // a bit for its own, and for each of its routes'

	// Of an inbound breaker: where it has answered, and whose datagrams.
	struct answered endpoints;
	struct answered senders;
	uint64_t answered_datagram_ns; // when the newest that was answered came
	bool has_served;
	uint64_t ports_checked_ns;
	bool listens;
};

// The state of the host, as far as it is known.
struct host_sample {
	double cpu;
	double pressure;
	double load;
	struct host_ports *ports; // or null
};

struct supervisor {
	const struct rules *rules;
	struct call_tables *tables;
	announcer *announce; // of changes of breakers and of shedding, or null
	struct throttle peer_throttle;
	struct observed **by_breaker_id;
	json_t *breaker_ids;	   // by name in lower case; null until a report needs it
	struct prefix_set proxies; // those written in the rules; filled with `breaker_ids`
	VECTOR(struct observed *) services;
	enum priority highest_sheddable;
	struct shedder shedder;
	uint64_t shed_ns; // when it last shed; 0 once the end has been announced
	struct new_work work_before[NEW_WORK_ROWS];
	struct load_sample sample; // being gathered
	bool listeners_overflow;
	size_t keepalives_left; // in this tick
	struct host_ports *ports;
	uint32_t last_epoch;
	uint64_t now_ns;
	uint64_t ticked_ns;
};

// What a generation gives the supervisor. The rules must last until it follows another.
struct supervised {
	const struct rules *rules;
	struct state state;
	const struct identities *identities;
	const struct switch_bytes *switches; // or null
	uint64_t flow_salt;
};

// Starts on a generation, or moves on to the next, in which a service that keeps its breaker state
// keeps its breakers. The supervisor starts zeroed, and must be freed even after a failure.
int supervisor_follow(struct supervisor *supervisor, const struct supervised *generation,
		      uint64_t now_ns, struct error *error);
void supervisor_free(struct supervisor *supervisor);

// Takes in the outcomes so far, and opens and closes breakers by them.
void supervisor_drain(struct supervisor *supervisor, uint64_t now_ns);
// Also times out the calls that wait, and moves every controller on. Without `host` nothing is
// shed. A firewall or a forger also leaves inbound SYNs unanswered, so those are errors only while
// `listeners_overflow`.
void supervisor_tick(struct supervisor *supervisor, const struct host_sample *host,
		     bool listeners_overflow, uint64_t now_ns);
// Whether time alone could change anything.
bool supervisor_is_waiting(const struct supervisor *supervisor);

// Takes an application's line, which may follow a syslog header:
// SERVICE ok|error|STATUS [LATENCY] [ADDRESS].
int supervisor_report(struct supervisor *supervisor, char *line, uint64_t now_ns,
		      struct error *error);

// All but the fleet. The caller frees it.
struct agent_status supervisor_describe(struct supervisor *supervisor, uint64_t now_ns);

// For the files of this directory.
void supervisor_note(struct supervisor *supervisor, struct call_event event);
// For the breaker alone.
void supervisor_note_for_breaker(struct supervisor *supervisor, struct observed *service,
				 const struct call_event *event);
pending_call_handler supervisor_judge_pending;
uint64_t observed_window_ns(const struct observed *service);
// Whether its calls bear on system protection.
bool observed_offers_load(const struct supervisor *supervisor, const struct observed *service);
struct service_load *observed_load(struct observed *service);
const struct heavy_callers *observed_heavy_sources(struct observed *service);
// Whether its requests may all be long polls.
bool observed_may_be_slow(const struct observed *service);
// For one that was answered or shed.
void load_note_request(struct observed *service, const struct call_event *event);
void load_note_answer(struct supervisor *supervisor, struct observed *service,
		      const struct call_event *event);
void load_sample_service(struct supervisor *supervisor, struct observed *service);
void load_follow_shedder(const struct supervisor *supervisor, struct observed *service);
void load_write_heavy_sources(struct supervisor *supervisor, struct observed *service);
void blame_note_answer(struct observed *service, const struct call_event *event);
bool blame_for_refusal(const struct supervisor *supervisor, struct observed *service,
		       const struct call_event *event);
bool blame_for_silence(const struct supervisor *supervisor, const struct observed *service,
		       const struct call_event *event);
