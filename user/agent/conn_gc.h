// Keeps the counts of `concurrent` true while no packet comes to do so.
#pragma once

#include "datapath/maps/state.h"

struct conn_gc {
	int program;
	int links;
	uint64_t swept_ns;
	uint64_t link_removed_ns; // or when `links` was opened, since one may have been just before
};

#define CONN_GC_CLOSED ((struct conn_gc){ .program = -1, .links = -1 })

int conn_gc_follow(struct conn_gc *gc, struct state state, bool counts_connections,
		   struct error *error);
void conn_gc_tick(struct conn_gc *gc, uint64_t now_ns);
void conn_gc_close(struct conn_gc *gc);
