// The host's cgroups, of version 2, and the table by which the programs know those of the rules.
#pragma once

#include "rules/origins.h"

// Returns null if there is none.
const char *cgroups_mount(void);
// Returns 0 if it does not exist.
uint64_t cgroup_id(const char *path);
// As rules_cgroup_number(), for the cgroup with this id.
uint32_t cgroup_number_of_id(const struct rules *rules, uint64_t id);
// Whether it has processes, and they are all seen to be in other network namespaces.
bool cgroup_has_own_network(const char *path);

// Gives the table the ids that the rules' cgroups have now.
int cgroups_enter(int map, const struct rules *rules, struct error *error);
// Has an inotify descriptor tell when the next of them is made, or a cgroup on the way to one.
void cgroups_watch(int inotify, const struct rules *rules);
