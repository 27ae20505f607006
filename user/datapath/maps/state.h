// Opens the state that the programs keep, in a loaded program or in a pinned generation.
#pragma once

#include "datapath/load/program.h"

// One of the two is set.
struct state {
	const struct program *program;
	const char *dir;
};

// Returns a descriptor of the map or program.
int state_open(struct state state, const char *name, struct error *error);
int state_map(struct state state, const char *name, bool writable, struct mapping *mapping,
	      struct error *error);

// Returns each service's name with its open connections, or null on failure.
json_t *state_count_connections(struct state state, const json_t *identities, struct error *error);

// The kernel memory that the tables have taken since they were made.
size_t state_grown_bytes(struct state state);

// A table that cannot be read has none.
struct open_diversions state_find_diversions(struct state state);
