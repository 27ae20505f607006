// The actions of `weir fleet` that have files of their own.
#pragma once

#include "cli/command.h"

typedef int fleet_action(const struct arguments *arguments, struct error *error);

fleet_action run_fleet_status, run_fleet_history;

// Each publishes a revision.
fleet_action run_fleet_push, run_fleet_restore;

// Brings a host and its Redis to the newer of their revisions.
fleet_action run_fleet_pull;

// The agent has the running rules loaded again by this. Its input is {fleet: fleet_identity()},
// with the "redis_addresses" to spare if it knows them.
fleet_action run_fleet_reload;
