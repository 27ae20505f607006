// The offloads of a card that are in the way of native XDP. Those of a bond are its members'.
#pragma once

#include <stdbool.h>

enum offload {
	OFFLOAD_LRO = 1 << 0,
	OFFLOAD_HARDWARE_GRO = 1 << 1,
	OFFLOAD_VLAN_STRIPPING = 1 << 2,
	OFFLOAD_OUTER_VLAN_STRIPPING = 1 << 3, // of 802.1ad
};

#define OFFLOADS_THAT_MERGE (OFFLOAD_LRO | OFFLOAD_HARDWARE_GRO)
#define OFFLOADS_THAT_STRIP (OFFLOAD_VLAN_STRIPPING | OFFLOAD_OUTER_VLAN_STRIPPING)

// Returns the set of those that are on and can be turned off.
unsigned offloads_in_use(unsigned index);
// As far as the driver allows.
void offloads_set(unsigned index, unsigned offloads, bool is_on);
