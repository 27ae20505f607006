// A unit that restarts gets a new cgroup of the old name, and the programs know a cgroup only by
// its id. So a generation whose services name cgroups has a process that enters each new id, and
// that ends with the generation.
#pragma once

#include "datapath/store/store.h"

#define FOLLOWER_OPTION "follow-cgroups"

// Whether the running generation needs one, and has none.
bool cgroup_follower_is_missing(const struct store *store);
// Does nothing unless it is missing. The store is open for writing.
int cgroup_follower_start(const struct store *store, struct error *error);
// Is that process.
int cgroup_follower_run(struct error *error);
