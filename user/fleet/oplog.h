// The ops that a host knows of. Hosts that have seen the same ops hold the same ones, in whatever
// order they saw them: the later of two with one key stands, and a lift voids the earlier bans that
// it covers. A ban that loses to a shorter one is issued again under that one's stamp, unless it is
// void. Pure: no I/O, no clock.
#pragma once

#include "base/json.h"
#include "plan/ops.h"
#include "rules/model.h"

#define FLEET_OP_NEVER_ENDS_MS 99999999999999ULL

// How far an op's stamp may be ahead of Redis's clock, which can have been set back. Without a
// bound, one stamp could leave no room for any after it.
#define MAX_STAMP_LEAD_MS (NS_PER_DAY / NS_PER_MS)

enum {
	FLEET_OP_TIME_DIGITS = 14,
	FLEET_OP_TERMS_BYTES = 64 + 3 * MAX_REASON_BYTES,
	FLEET_OP_NAME_BYTES = 2 * (MAX_NAME_LENGTH + 1),
	FLEET_OP_KEY_BYTES = sizeof("imposed ") + PREFIX_TEXT_BYTES + FLEET_OP_NAME_BYTES,
};

// A ban, the lifting of bans, or a switch, as hosts tell each other of it. Its times in
// milliseconds are on Redis's clock.
struct fleet_op {
	enum op_kind kind;
	struct prefix prefix;
	char name[FLEET_OP_NAME_BYTES]; // a ban's reason, a switch's service or an imposed ban's
					// limit
	enum switch_position position;
	uint64_t stamp_ms;
	uint64_t ends_ms;
	// What only this host knows, on its monotonic clock.
	uint64_t ends_ns;
	uint64_t learned_ns;
	bool is_unsent;
	bool is_fresh; // new or changed since the last oplog_settle()
};

NAMED_VECTOR(fleet_ops, struct fleet_op);

// The same moment on both clocks.
struct moment {
	uint64_t redis_ms;
	uint64_t local_ns;
};

// BAN_NEVER_ENDS becomes FLEET_OP_NEVER_ENDS_MS.
uint64_t moment_redis_ms(struct moment moment, uint64_t local_ns);

// An op's key is its kind, its prefix and perhaps its name.
bool fleet_op_has_name_in_key(const struct fleet_op *op);
// The result borrows the name.
struct op fleet_op_to_local(const struct fleet_op *op);

enum {
	// Past this many ops, other hosts' bans by hand are left out. A host's own never are.
	MAX_FLEET_OPS_FOR_BANS = 400000,
	// The rest of the room is for switches, and for the lifts that can make more.
	MAX_FLEET_OPS = 450000,
	// Past this many ops, bans that limits impose stay on their own host.
	MAX_FLEET_OPS_FOR_IMPOSED = 131072,
};

struct displaced_ban {
	struct fleet_op ban;
	uint64_t by_stamp_ms; // of the shorter one
};

struct oplog {
	VECTOR(struct displaced_ban) displaced;
	struct fleet_ops ops;
	json_t *places; // a hash table, safe for strangers' addresses, of each key's index
	uint64_t newest_stamp_ms;
	uint64_t newest_lift_stamp_ms;
	uint64_t last_lift_ns;
	uint64_t soonest_end_ns;
	size_t last_unsent;	 // the index of the last that was listed
	struct fleet_ops voided; // bans that Redis may still hold
	bool is_unsettled;
	bool has_more_to_hear; // set by the caller: Redis has more, which may void a displaced ban
	bool may_have_unsent;
	bool has_left_out; // an op by hand did not fit; the caller clears it
};

void oplog_open(struct oplog *oplog);
void oplog_close(struct oplog *oplog);

// Takes in an op from Redis.
void oplog_hear(struct oplog *oplog, struct fleet_op op, struct moment now);
// Takes in this host's own ops, sorted by stamp. Those made by hand get a stamp by Redis's clock.
void oplog_add_ops(struct oplog *oplog, const struct ops *ops, struct moment now);
// Makes an op of a ban that a limit on this host has imposed, unless it has one.
void oplog_add_imposed(struct oplog *oplog, const struct prefix *prefix, const char *limit_path,
		       uint64_t began_ns, uint64_t ends_ns, struct moment now);

// Drops what has ended or is void, and tells of each op that is new or has become void.
typedef void fleet_op_handler(void *context, const struct fleet_op *op, bool stands);
void oplog_settle(struct oplog *oplog, uint64_t now_ns, fleet_op_handler *handler, void *context);

// Whether enough has gone that it is worth hearing again what was left out.
bool oplog_has_room_again(const struct oplog *oplog);

// Makes the next oplog_settle() report every imposed ban again.
void oplog_tell_imposed_again(struct oplog *oplog);

// For when Redis may have lost them. Those that it then turns out to hold are not sent.
void oplog_mark_all_unsent(struct oplog *oplog);
// Returns copies of up to `most`, for the caller to free.
struct fleet_ops oplog_list_unsent(struct oplog *oplog, size_t most);
void oplog_mark_sent(struct oplog *oplog, const struct fleet_ops *sent);
