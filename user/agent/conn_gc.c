#include "agent/conn_gc.h"

#include <sys/param.h>

#include "datapath/maps/connections.h"

#define SWEEP_NS NS_PER_SECOND

// Well within the time for which a silent forwarded connection counts.
enum { KEEPALIVE_AFTER_S = 300 };

int conn_gc_follow(struct conn_gc *gc, struct state state, bool counts_connections,
		   struct error *error)
{
	if (!counts_connections) {
		conn_gc_close(gc);
		return 0;
	}
	close_pointed_to(&gc->program);
	if (gc->links < 0) {
		gc->links = link_monitor_open(error);
		gc->link_removed_ns = monotonic_ns();
	}
	if (gc->links >= 0)
		gc->program = state_open_program(state, SWEEP_PROGRAM, error);
	return gc->program < 0 ? -1 : 0;
}

// An interface goes with its container, so whatever has been silent since is in doubt.
void conn_gc_tick(struct conn_gc *gc, uint64_t now_ns)
{
	if (gc->program < 0 || now_ns - gc->swept_ns < SWEEP_NS)
		return;
	gc->swept_ns = now_ns;
	if (link_monitor_saw_removal(gc->links) || gc->link_removed_ns > now_ns)
		gc->link_removed_ns = now_ns;
	conn_gc_sweep_and_ask(
		gc->program,
		(uint32_t)MIN((now_ns - gc->link_removed_ns) / NS_PER_SECOND, KEEPALIVE_AFTER_S));
}

void conn_gc_close(struct conn_gc *gc)
{
	close_pointed_to(&gc->program);
	close_pointed_to(&gc->links);
}
