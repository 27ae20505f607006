// Brings the tables of connections and callers in line with what began before them, or ended
// unseen. Those of connections must run in the network namespace that weir protects.
#pragma once

#include "datapath/attach/netlink.h"
#include "datapath/maps/state.h"

// Forgets the connections that have ended unseen.
void conn_gc_sweep(int program);
// It also sends a keep-alive to each forwarded one that has been silent for so long, and forgets
// those that answered none in the last two calls. Call it about once a second.
void conn_gc_sweep_and_ask(int program, uint32_t silence_s);

// Enters the connections that are open already in `map`, the table of open flows.
int connections_add_open_flows(int map, const struct plan *plan, struct error *error);

// Counts the connections that were open before their limit was, if they run over `interfaces`, and
// spares the replies to those that this host opened.
void connections_adopt(int program, const struct plan *plan, const struct interface *interfaces,
		       size_t interface_count);

// For before an interface gains its hooks, since the table of callers lacks that one's.
void callers_invalidate(struct state state);
// For when the hooks are attached. If the table of callers is new or in doubt, it waits a moment
// for that to fill, and then has the programs believe it.
void callers_refill(struct state state);
