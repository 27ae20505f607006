// One generation of the programs and their maps, loaded from a plan.
#pragma once

#include "datapath/load/layout.h"
#include "datapath/load/verifier.h"
#include "datapath/maps/map_table.h"

enum hook_kind { HOOK_KIND_EGRESS, HOOK_KIND_INGRESS, HOOK_KIND_XDP, HOOK_KIND_COUNT };
enum link_kind { LINK_KIND_ETHERNET, LINK_KIND_RAW_IP, LINK_KIND_COUNT };

#define RELEASE_PROGRAM "weir_release"
#define GUARD_PROGRAM "weir_guard"
#define ADOPT_PROGRAM "weir_adopt"
#define SWEEP_PROGRAM "weir_sweep"
#define CARRY_PROGRAM "weir_carry"
#define INSPECT_PROGRAM "weir_inspect"

struct program_options {
	bool wanted[HOOK_KIND_COUNT][LINK_KIND_COUNT];
	bool adopts; // connections that are open already, where any are counted or spared
	bool simulated;
	bool takes_single_buffers; // at XDP, which rules out a large MTU in native mode
	bool ignores_sources;	   // takes no samples of them
	struct bridge_port bridge_ports[MAX_INTERFACES]; // ended by an index of 0
	// Whose pinned state this generation shares, or null. It has passed program_check_pins().
	const char *previous_dir;
};

struct program {
	struct weir_bpf *skeleton; // for the maps
	struct entry_points entries;
};

// Fails unless each map that is carried over can be used as a generation of `layout` has pinned it.
int program_check_pins(const char *dir, uint64_t layout, struct error *error);

// The program must be freed even after a failure.
int program_load(struct program *program, const struct plan *plan,
		 const struct program_options *options, struct error *error);
void program_free(struct program *program);

// Pins the loaded programs, and the maps that outlive this process's interest in them.
int program_pin(const struct program *program, const char *dir, struct error *error);

// plan_shape(), but also different for another build of the programs.
uint64_t program_shape(const struct plan *plan);
// Fills the buckets of the plan's new limits.
int shared_buckets_start(int map, const struct plan *plan, struct error *error);

// Also the name of its pin.
const char *program_name(enum hook_kind hook, enum link_kind link);
// The program keeps ownership. These return -1 for one that was not loaded.
int program_entry(const struct program *program, const char *name);
int program_fd(const struct program *program, enum hook_kind hook, enum link_kind link);

int program_map(const struct program *program, enum weir_map map);

bool plan_needs_hook(const struct plan *plan, enum hook_kind hook);

int program_add_counters(const struct program *program, struct packed *labels, struct error *error);
size_t program_memory_bytes(const struct program *program);
