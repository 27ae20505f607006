// Loads the programs for a plan: chooses them, sizes and fills their maps, and shares the state of
// the generation before.
#pragma once

#include "datapath/load/program.h"

struct program_options {
	bool wanted[HOOK_KIND_COUNT][LINK_KIND_COUNT];
	bool adopts; // connections that are open already, where any are counted or spared
	bool simulated;
	bool takes_single_buffers; // at XDP, which rules out a large MTU in native mode
	bool ignores_sources;	   // takes no samples of them
	struct tc_mode tc_mode;
	struct bridge_port bridge_ports[MAX_INTERFACES];   // ended by an index of 0
	VECTOR(struct interface_number) interface_numbers; // up to half of INTERFACE_SLOTS
	uint32_t new_interface_number;			   // of any other
	// Whose pinned state this generation shares, or null. It has passed program_check_pins().
	const char *previous_dir;
};

// Fails unless each map that is carried over can be used as a generation of `layout` has pinned it.
int program_check_pins(const char *dir, uint64_t layout, struct error *error);

// The program must be freed even after a failure.
int program_load(struct program *program, const struct plan *plan,
		 const struct program_options *options, struct error *error);

// plan_shape(), but also different for another build of the programs.
uint64_t program_shape(const struct plan *plan);
// Fills the buckets of the plan's new limits.
int shared_buckets_start(int map, const struct plan *plan, struct error *error);
