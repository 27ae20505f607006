// What a fleet asks of a host that takes a reload, and so is left to chores.
#pragma once

#include "agent/chore.h"
#include "fleet/bundle.h"
#include "fleet/ledger.h"

struct fleet_chores {
	const struct fleet_rule *fleet;
	struct revision_id running;
	struct revision_id current; // the fleet's
	json_t *spared;		    // the addresses of Redis in the running generation

	struct chore pulling;
	struct chore enforcing;
	struct chore sparing;
};

// The rule must outlive them, and they must not move.
void fleet_chores_open(struct fleet_chores *chores, struct event_base *loop,
		       const struct fleet_rule *fleet);
// May be called twice.
void fleet_chores_close(struct fleet_chores *chores);

// `overrides` are those of a new generation.
void fleet_chores_follow(struct fleet_chores *chores, const json_t *overrides);

// Brings this host and Redis to the same revision.
void fleet_chores_pull(struct fleet_chores *chores, struct revision_id current, uint64_t now_ns);
// Puts the ledger's bans by hand and its switches in force.
void fleet_chores_enforce(struct fleet_chores *chores, struct ledger *ledger, uint64_t now_ns);
// Has the plan spare the addresses that Redis's name leads to. It needs no answer from Redis, which
// the rules may be keeping out.
void fleet_chores_spare(struct fleet_chores *chores, json_t *addresses, uint64_t now_ns);

// Returns null if there is none.
const char *fleet_chores_problem(const struct fleet_chores *chores);
