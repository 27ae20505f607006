// What a fleet asks of a host that takes a reload, and so is left to subprocesses.
#pragma once

#include "agent/subprocess.h"
#include "datapath/store/manifest.h"
#include "fleet/bundle.h"

struct fleet_subprocesses {
	const struct fleet_rule *fleet;
	struct revision_id running;
	struct revision_id current; // the fleet's
	struct manifest *manifest;  // of the running generation

	struct subprocess pulling;
	struct subprocess reloading;
};

// The rule must outlive them, and they must not move.
void fleet_subprocesses_open(struct fleet_subprocesses *subprocesses, struct event_base *loop,
			     const struct fleet_rule *fleet);
// May be called twice.
void fleet_subprocesses_close(struct fleet_subprocesses *subprocesses);

// Call it for each new generation, and before the functions below.
void fleet_subprocesses_follow(struct fleet_subprocesses *subprocesses,
			       const struct manifest *manifest);

// Brings this host and Redis to the same revision.
void fleet_subprocesses_pull(struct fleet_subprocesses *subprocesses, struct revision_id current,
			     uint64_t now_ns);
// Reloads if that `is_needed`, or so that the plan spares the addresses that Redis's name leads to.
// It needs no answer from Redis, which the rules may be keeping out.
void fleet_subprocesses_reload(struct fleet_subprocesses *subprocesses,
			       const struct texts *addresses, bool is_needed, uint64_t now_ns);

// Returns null if there is none.
const char *fleet_subprocesses_problem(const struct fleet_subprocesses *subprocesses);
