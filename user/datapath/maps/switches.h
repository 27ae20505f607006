// Switches. The programs have a byte for each service, which says what is in force. The file keeps
// that across a reboot, with a fleet's stamps and its switches of services that this host lacks.
#pragma once

#include "datapath/maps/manual_table.h"
#include "datapath/store/manifest.h"
#include "datapath/store/op_file.h"

// One writer's turn. It starts zeroed.
struct switches {
	struct store_part_lock lock;
	struct mapping index;
	struct identities *identities;
	uint32_t fleet_id;
	struct ops ops; // one for each name
	bool must_save;
};

// By service id. A byte has a position, and changes each time that is set.
struct switch_bytes {
	uint8_t of[LIMIT_ID_COUNT];
};

// It reads any layout.
int switches_read(struct state state, const struct manifest *manifest, struct switch_bytes *bytes,
		  struct error *error);
enum switch_position switch_position_of(uint8_t byte);

// As manual_bans_open().
int switches_open(struct switches *switches, const struct store *store,
		  const struct manifest *manifest, bool waits, struct error *error);
void switches_close(struct switches *switches);

// Takes the op as it is. Returns whether it is news, and not this host's own with a new stamp.
bool switches_put(struct switches *switches, const struct op *op);
// They are in force even if it fails.
int switches_save(struct switches *switches, struct error *error);

// Sets the switches of the services that a new program has and `previous`, the running manifest or
// null, lacks. They get what `ops` give them, or else what the file does, where it is meant for
// them. `problem` says what could not be read.
int switches_restore(const struct program *program, const struct plan *plan,
		     const struct manifest *previous, const struct ops *ops, struct error *problem,
		     struct error *error);
// Marks, by their ids in the plan, the services that the file has switched off.
void switches_mark_stored_off(const struct plan *plan, bool *is_off);
