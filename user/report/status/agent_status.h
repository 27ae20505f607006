// What only the agent knows: calls, breakers, shedding and the fleet. It answers with this, as
// JSON, on status.sock.
#pragma once

#include "base/json_struct.h"
#include "control/window.h"
#include "rules/rules.h"

struct call_status {
	double window_s;
	struct tally recent; // within the window, as the latencies are
	struct tally total;
	uint64_t in_flight;
	double mean_ms; // NAN if no call was answered
	double own_ms;	// what a call takes with no queue; 0 if not known
	uint64_t histogram[LATENCY_BUCKETS];
	bool is_hidden;	  // HTTP/2 or QUIC hides some calls
	bool is_reported; // by the application
};

// A breaker that refuses something: the service's, or that of one source or destination.
struct circuit_status {
	const char *state;
	const char *source;	 // or null
	const char *destination; // or null
	uint64_t seconds_left;	 // until probes; 0 unless it is open
};

struct service_health {
	const char *name;
	bool is_observed;
	struct call_status calls;

	bool has_breaker;
	bool breaker_is_dry_run;
	enum breaker_phase breaker;
	uint64_t breaker_openings;
	VECTOR(struct circuit_status) circuits;

	bool has_priority; // it is inbound, under system protection
	enum priority priority;
	struct texts shed_first; // addresses
};

struct signal_status {
	double value;
	double threshold; // 0 if the rules do not watch it
	bool is_engaged;
	bool is_excused;
};

struct system_status {
	bool is_active;
	bool is_shedding;
	bool dry_run;
	double shed[PRIORITY_CRITICAL]; // shares of new work; critical work is never shed
	struct signal_status signals[SIGNAL_COUNT];
};

// This host's part of a fleet's budget. The rates are of `unit` a second.
struct budget_status {
	const char *path;
	const char *unit;
	double share;
	bool is_leased; // or else it is the fallback share
	uint64_t rate;
	uint64_t offered;
	uint64_t known;
	uint64_t admitted;
};

NAMED_VECTOR(budget_statuses, struct budget_status);

struct fleet_status {
	bool is_member;
	bool is_connected;
	uint64_t hosts;
	uint64_t revision;   // the fleet's latest
	const char *problem; // or null
	struct budget_statuses budgets;
};

// A zeroed one says nothing. The arena owns its vectors, and all texts of one that was read.
struct agent_status {
	struct arena arena;
	VECTOR(struct service_health) services;
	struct system_status system;
	struct fleet_status fleet;
};

// Whether an agent has the socket open, even one that is stuck.
bool agent_listens(void);
// Waits up to a second for the agent to answer, which it does once it has caught up with a change.
void agent_await(void);
// It says nothing if no agent answers within a second.
struct agent_status agent_status_ask(void);
void agent_status_free(struct agent_status *status);

// The share of the service's new work that is shed, or NAN if none ever is. Takes a null service.
double agent_status_shed(const struct agent_status *status, const struct service_health *service);

// The agent may be of an earlier version, so a member that is missing reads as zero.
struct agent_status agent_status_from_json(const json_t *answer);
json_t *agent_status_to_json(const struct agent_status *status);

// Its parts, which `status --json` has too. The last two return null if there is nothing to say.
json_t *service_health_to_json(const struct service_health *service);
json_t *budget_statuses_to_json(const struct budget_statuses *budgets);
json_t *system_status_to_json(const struct system_status *system);
json_t *fleet_status_to_json(const struct fleet_status *fleet);
