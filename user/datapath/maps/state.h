// Opens the state that the programs keep, in a loaded program or in a pinned generation.
#pragma once

#include "datapath/load/program.h"

// One of the two is set.
struct state {
	const struct program *program;
	const char *dir;
};

// These return a descriptor, for the caller to close.
int state_open(struct state state, enum weir_map map, struct error *error);
int state_open_program(struct state state, const char *name, struct error *error);
int state_map(struct state state, enum weir_map map, bool writable, struct mapping *mapping,
	      struct error *error);

// Returns the open connections by service id, for the caller to free; or null on failure.
uint32_t *state_count_connections(struct state state, struct error *error);

// The kernel memory that the tables have taken since they were made.
size_t state_grown_bytes(struct state state);

// A table that cannot be read has none.
struct open_diversions state_find_diversions(struct state state);
