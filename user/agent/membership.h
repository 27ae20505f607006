// The agent's part in a fleet. Five times a second it has one exchange with Redis, which leases its
// shares and passes bans and switches on. What needs a reload is left to fleet_subprocesses.h.
#pragma once

#include <event2/event.h>

#include "datapath/maps/state.h"
#include "datapath/store/manifest.h"
#include "report/status/agent_status.h"

struct membership;

// Starts, moves on or ends `*membership`, as the generation's rules say.
int membership_follow(struct membership **membership, struct event_base *loop, struct state state,
		      const struct manifest *manifest, struct error *error);

// Both take a membership that is null.
void membership_stop(struct membership **place);
// Also tells the fleet, if the loop goes on running, that this host takes no more of its budgets.
void membership_leave(struct membership **place);
// Its texts are the membership's own, and its vector is in the arena.
struct fleet_status membership_describe(const struct membership *membership, struct arena *arena);
