// Reads and writes the programs' table of bans by hand and lifts (weir/manual.h). Packets may read
// it at any time, but it takes one writer at a time.
#pragma once

#include "datapath/maps/state.h"
#include "plan/ops.h"

#define MANUAL_TABLE_PIN "manual_bans"

// It starts zeroed.
struct manual_table {
	struct state state;
	struct manual_index *index;
	struct mapping index_mapping;
	struct mapping sets; // empty before the first ban
	int map;	     // of the sets
	uint64_t used_slots;
	bool is_private;
	bool is_published; // the programs read these sets
};

// Maps the index alone, which is enough for switches.
int manual_index_open(struct state state, bool writable, struct mapping *mapping,
		      struct error *error);

// The table must be closed even after a failure.
int manual_table_open(struct manual_table *table, struct state state, bool writable,
		      struct error *error);
// An empty table that no program reads.
void manual_table_open_private(struct manual_table *table);
void manual_table_close(struct manual_table *table);

// These give what the table has of an op: its kind, origin, prefix, stamp and end.
size_t manual_table_slot_count(const struct manual_table *table);
// Returns false unless the slot has one that is in force.
bool manual_table_read(const struct manual_table *table, size_t slot, uint64_t now_ns,
		       struct op *op);
// The same for that of a kind on a prefix. `slot` may be null.
bool manual_table_find(const struct manual_table *table, enum op_kind kind,
		       const struct prefix *prefix, uint64_t now_ns, struct op *op, size_t *slot);
size_t manual_table_count(const struct manual_table *table, enum op_kind kind, uint64_t now_ns);

// Lists the bans in force on the prefix and around it, longest first, but for those that it has
// been lifted out of.
void manual_table_list_covering(const struct manual_table *table, const struct prefix *prefix,
				uint64_t now_ns, struct ops *bans);

// Lists the wider bans in force that are older than the lift.
void manual_table_list_lifted_out_of(const struct manual_table *table, const struct op *lift,
				     uint64_t now_ns, struct ops *bans);

// This may move everything to new sets, which the programs read only once they are published.
int manual_table_write(struct manual_table *table, const struct op *op, uint64_t now_ns,
		       struct error *error);
// Spares packets the search for entries that have ended, and gives back the room of many.
int manual_table_tidy(struct manual_table *table, uint64_t now_ns, struct error *error);
// Pins the sets too, unless the state is a program's.
int manual_table_publish(struct manual_table *table, struct error *error);
