// One generation of the programs and their maps, as loader.h has loaded them.
#pragma once

#include <linux/bpf.h>

#include "datapath/load/layout.h"
#include "datapath/load/verifier.h"
#include "datapath/maps/map_table.h"

enum hook_kind { HOOK_KIND_EGRESS, HOOK_KIND_INGRESS, HOOK_KIND_XDP, HOOK_KIND_COUNT };
enum link_kind { LINK_KIND_ETHERNET, LINK_KIND_RAW_IP, LINK_KIND_COUNT };

#define RELEASE_PROGRAM "weir_release"
#define GUARD_PROGRAM "weir_guard"
#define ADOPT_PROGRAM "weir_adopt"
#define SWEEP_PROGRAM "weir_sweep"
#define CUT_PROGRAM "weir_cut"
#define CARRY_PROGRAM "weir_carry"
#define ASK_PROGRAM "weir_ask"
#define INSPECT_PROGRAM "weir_inspect"

struct program {
	struct weir_bpf *skeleton; // for the maps
	struct entry_points entries;
};

void program_free(struct program *program);

// Pins the loaded programs, and the maps that outlive this process's interest in them.
int program_pin(const struct program *program, const char *dir, struct error *error);

// Also the name of its pin.
const char *program_name(enum hook_kind hook, enum link_kind link);
// The program keeps ownership. These return -1 for one that was not loaded.
int program_entry(const struct program *program, const char *name);
int program_fd(const struct program *program, enum hook_kind hook, enum link_kind link);

// Of any loaded program. Returns 0 if the kernel does not say.
uint32_t program_id_of(int fd);

struct program_label {
	char name[BPF_OBJ_NAME_LEN]; // empty without CAP_SYS_ADMIN
	bool is_weirs;
};

struct program_label program_label_of(uint32_t id);

int program_map(const struct program *program, enum weir_map map);

bool plan_needs_hook(const struct plan *plan, enum hook_kind hook, bool is_in_tc_mode);

int program_add_counters(const struct program *program, struct packed *labels, struct error *error);
size_t program_memory_bytes(const struct program *program);
