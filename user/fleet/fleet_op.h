// A ban, the lifting of bans, or a switch, as hosts tell each other of it. In Redis an op is a
// key and its terms:
//
//   ban PREFIX | lift PREFIX | switch SERVICE | imposed PREFIX LIMIT      STAMP ENDS POSITION
//
// A ban's terms may end in its reason, percent-encoded.
//
// The times are milliseconds on Redis's clock, in 14 digits, so that of two ops with one key the
// one whose terms sort last stands.
#pragma once

#include "plan/overrides.h"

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

struct fleet_op {
	enum op_kind kind;
	struct prefix prefix;
	char name[FLEET_OP_NAME_BYTES]; // as the text of a struct op
	enum switch_position position;
	uint64_t stamp_ms;
	uint64_t ends_ms;
	// What only this host knows, on its monotonic clock.
	uint64_t ends_ns;
	uint64_t learned_ns;
	bool is_unsent;
	bool is_fresh;
};

// The same moment on both clocks.
struct moment {
	uint64_t redis_ms;
	uint64_t local_ns;
};

// Each takes "never" to the other clock's "never".
uint64_t moment_redis_ms(struct moment moment, uint64_t local_ns);
uint64_t moment_local_ns(struct moment moment, uint64_t redis_ms);

bool fleet_op_has_name_in_key(const struct fleet_op *fleet_op);
const char *fleet_op_key(const struct fleet_op *fleet_op, char key[FLEET_OP_KEY_BYTES]);
int fleet_op_compare_terms(const struct fleet_op *a, const struct fleet_op *b);

// The op borrows the op's name.
struct op fleet_op_to_local(const struct fleet_op *fleet_op);
// It is yet to be sent. An op that lacks its end on the fleet's clock gets it by `now`.
struct fleet_op fleet_op_from_local(const struct op *op, struct moment now);

// Returns [KEY, TERMS].
json_t *fleet_op_encode(const struct fleet_op *fleet_op);
// Returns false unless `pair` starts with exactly what fleet_op_encode() would make.
bool fleet_op_decode(const json_t *pair, struct fleet_op *fleet_op);
