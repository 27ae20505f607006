// Brings the table of connections in line with the kernel's sockets. Both must run in the network
// namespace that weir protects.
#pragma once

#include "datapath/netlink.h"

// Forgets the connections that have ended unseen.
void tend_sweep(int program);

// Counts the connections that were open before their limit was, if they run over `interfaces`.
void tend_adopt(int program, const struct plan *plan, const struct interface *interfaces,
		size_t interface_count);
