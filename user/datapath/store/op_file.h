// The files in the state directory that keep bans and switches across a reboot. Each has the line
// "weir VERSION FLEET_ID", and then a line for each op (plan/ops.h).
#pragma once

#include "base/hash.h"
#include "base/state_dir.h"
#include "plan/ops.h"

enum op_file_name {
	FILE_OF_BANS,
	FILE_OF_SWITCHES,
	FILE_OF_IMPOSED,
	// These exist only while there is doubt; see op_file_doubt().
	FILE_OF_DOUBTED_BANS,
	FILE_OF_DOUBTED_IMPOSED,
	FILE_OF_FREED,
	OP_FILE_COUNT
};

// The wall clock may move by so much without having been set.
enum { CLOCK_TOLERANCE_MS = 5000 };

// A file, and how far it went. Both are 0 if there was none.
struct op_file_place {
	uint64_t id;
	uint64_t bytes;
};

// The op's text lasts only for the call.
typedef void op_handler(void *context, const struct op *op);

struct op_reading {
	op_handler *handler;
	void *context;
	// Its ops are from before weir was started, so their times are brought up to date.
	bool is_from_before;
	const struct hash_index *stamps; // unless it is null, it reads only ops whose key is there
	struct op_file_place place; // from which to read, if it is still that file; then its end
	uint32_t fleet_id;
	size_t damaged_lines;
	struct error problem; // the text is empty unless some or all of it could not be read
};

uint64_t op_stamp_key(uint64_t stamp);

// Hands over every op that is intact.
void op_file_read(enum op_file_name name, struct op_reading *reading);
// For after a reading that had a problem. It keeps a copy, and completes the problem's text.
void op_file_set_aside(enum op_file_name name, struct op_reading *reading);

struct op_file_place op_file_end(enum op_file_name name);
// When the host booted, by the wall clock that dates new lines. It moves when that clock is set.
uint64_t op_file_boot_ms(void);

// Readers see all of the new file or all of the old, even after a power cut.
int op_file_replace(enum op_file_name name, uint32_t fleet_id, const struct ops *ops,
		    struct error *error);
int op_file_append(enum op_file_name name, const struct ops *ops, enum durability durability,
		   struct error *error);
// It need not exist.
int op_file_remove(enum op_file_name name, struct error *error);

// For before a file of bans is written anew by the wall clock. If that is not synchronised, it may
// be ahead, so the file is kept as it is, unless an earlier one still is.
void op_file_doubt(enum op_file_name name);
// While there is doubt, notes prefixes whose bans must not come back.
void op_file_note_freed(const struct ops *freed, enum durability durability);
int op_file_end_doubt(struct error *error);
