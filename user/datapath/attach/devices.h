// What lies under an interface: its driver, and the interfaces that it is stacked on.
#pragma once

#include "datapath/attach/netlink.h"

// Runs one of the commands of linux/ethtool.h, and returns whether the kernel took it.
bool device_ethtool(unsigned index, void *command);

bool device_is_bond(unsigned index);
bool device_is_bridge(unsigned index);
// Whether its driver hands an XDP program on to the cards under it, which may come and go.
bool device_hands_xdp_down(unsigned index);

// Whether a large MTU would have its driver give XDP frames whose first buffer is empty, as mlx5
// does. A program that takes only single buffers makes the driver refuse that MTU or native XDP.
bool device_may_hide_headers(unsigned index);

NAMED_VECTOR(ifindexes, unsigned);

// What a bond, a bridge, a VLAN device or a guest's card with a VF is stacked on, however far down,
// but not what carries a tunnel. `below` must start empty.
void device_list_below(unsigned index, struct ifindexes *below);
// Those that are stacked directly on it.
void device_list_uppers(unsigned index, struct ifindexes *uppers);
