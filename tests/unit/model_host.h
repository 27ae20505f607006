// A host for the shedder to protect. One CPU serves calls in turn, even those whose clients have
// given up. Each call has a connection of its own, and they arrive at random however the server
// fares. Critical work goes to another server, which is always prompt.
#pragma once

#include "control/capacity.h"
#include "control/lateness.h"
#include "control/shed.h"

#define DEADLINE_S 1.0

struct model_call {
	double arrived_s;
	double answered_s;
};

struct model_host {
	// A test sets these, and may change them between runs.
	struct system_rule rule;
	double capacity;		// calls a second
	double offered[PRIORITY_COUNT]; // as multiples of the capacity
	double unsteadiness;		// the share by which a step's offered work may be off
	double waiting_s;		// that each call spends off the CPU
	double silent_share;		// of connections, which close without a request
	bool clients_reset;		// at the deadline, so that a late answer is never sent
	bool is_unframed;		// so a call that waits is not known to be one
	bool has_batch_job;		// which takes half of the CPU, and all that is spare

	struct shedder shedder;
	struct lateness lateness;
	struct capacity shown;
	VECTOR(struct model_call) calls;
	size_t first_unanswered;
	double now_s;
	double busy_until_s;
	double contended_until_s;
	double load;
};

struct spread {
	double mean;
	double least; // of any whole second
	double most;
};

struct model_results {
	struct spread goodput;	// answers within the deadline, as a share of the capacity
	struct spread admitted; // likewise, without critical work
	struct spread signals[SIGNAL_COUNT]; // as they truly are; `load` is the calls in flight
	struct spread shed[PRIORITY_COUNT];
};

// The test fails if a step sheds out of order, or too much of the highest class.
struct model_results model_host_run(struct model_host *host, unsigned seconds);
void model_host_free(struct model_host *host);
