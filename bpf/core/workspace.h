#pragma once

#include "core/maps.h"

// A packet is too large for the stack that its stages share. One hook can interrupt another on a
// CPU, but not itself, since each runs with soft interrupts off. So each has its own.
enum workspace {
	WORKSPACE_XDP,
	WORKSPACE_INGRESS,
	WORKSPACE_EGRESS,
	WORKSPACE_ADOPT,
	WORKSPACE_COUNT
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WORKSPACE_COUNT);
	__type(key, __u32);
	__type(value, struct packet);
} workspaces SEC(".maps");
