// A ban, the lifting of bans, or a switch, and the line of text that stores one:
//
//   CRC32 KIND ORIGIN STAMP MADE_NS MADE_UNIX_MS ENDS_NS FLEET_ENDS_MS PREFIX-or-POSITION TEXT
//
// Later releases must go on reading it.
#pragma once

#include "base/clock.h"
#include "base/memory.h"
#include "rules/address.h"
#include "weir/manual.h"

#define BAN_NEVER_ENDS UINT64_MAX
// For how long a fleet's lift still voids a ban that a host which was cut off brings back.
#define LIFT_MEMORY_NS (7 * NS_PER_DAY)

enum {
	MAX_MANUAL_BANS = 2000000,
	MAX_REASON_BYTES = 120,
	OP_TEXT_BYTES = 128,
	OP_LINE_BYTES = 384,
};

// An imposed ban is one that a limit has made.
enum op_kind { OP_BAN, OP_LIFT, OP_SWITCH, OP_IMPOSED, OP_KIND_COUNT };

// In a fleet, an op is pending until the agent has given it a stamp by the fleet's clock, and with
// that the last of these. One that is brought keeps the stamp that it has: it dates from before its
// host joined, or is one of the fleet's with a later end. The numbers are pinned.
enum op_origin { ORIGIN_HAND, ORIGIN_BROUGHT, ORIGIN_FLEET, ORIGIN_COUNT };

extern const char *const op_kind_names[OP_KIND_COUNT];
extern const char *const switch_position_names[SWITCH_POSITION_COUNT];

// It replaces any earlier op of its kind on the same prefix or service.
struct op {
	enum op_kind kind;
	enum op_origin origin;
	enum switch_position position;
	struct prefix prefix;
	const char *text; // a ban's reason, a switch's service, or the path of a limit; or null
	uint64_t stamp;
	// On CLOCK_MONOTONIC. A ban or a lift that has been ended has an ends_ns of 0.
	uint64_t made_ns;
	uint64_t ends_ns;
	uint64_t fleet_ends_ms; // on the fleet's clock; 0 if that is not known
	uint64_t made_unix_ms;	// 0 unless it was restored while the wall clock was behind that
};

// It starts zeroed.
struct ops {
	struct op *items;
	size_t count;
	size_t capacity;
	struct arena texts;
};

// Copies the op and its text. The address holds until the next is added.
struct op *ops_add(struct ops *ops, const struct op *op);
void ops_add_all(struct ops *ops, const struct ops *more);
void ops_sort_by_stamp(struct ops *ops);
// Leaves it zeroed.
void ops_free(struct ops *ops);

// The same moment on the monotonic clock and the wall clock.
struct clocks {
	uint64_t monotonic_ns;
	uint64_t unix_ms;
};

// Returns the length of the line, which ends in a newline.
size_t op_format(const struct op *op, struct clocks now, char line[OP_LINE_BYTES]);

// The op's text is left in `line`. Given `now`, the times are moved to that monotonic clock by way
// of the wall clock, as they must be after a reboot. Returns false for a damaged line.
bool op_parse(char *line, size_t bytes, const struct clocks *now, struct op *op);
// Much quicker, but it does not notice damage.
uint64_t op_peek_stamp(const char *line);
