// The interfaces and cgroups that narrow services, and their numbers in a packet's origin.
#pragma once

#include "rules/model.h"

static inline bool rules_name_origins(const struct rules *rules)
{
	return rules->named_interfaces.count || rules->cgroups.count;
}

// Whether it is among the rules' `interfaces`.
bool rules_attach_to(const struct rules *rules, const char *interface);
// 0 unless a service names it.
uint32_t rules_interface_number(const struct rules *rules, const char *interface);

// Returns a copy without the slashes at its ends, or null if it cannot be a cgroup's path.
const char *cgroup_path_parse(const char *text, struct arena *arena, struct error *error);
// Whether the second is the first, or lies under it.
bool cgroup_contains(const char *outer, const char *inner);
// The same in any rules, and never 0.
uint32_t cgroup_number(const char *path);
// That of the innermost cgroup that a service names and that contains this one, or 0.
uint32_t rules_cgroup_number(const struct rules *rules, const char *path);
