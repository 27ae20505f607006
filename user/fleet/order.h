// A ban, the lifting of bans, or a switch, as hosts tell each other of it. In Redis an order is a
// key and its terms:
//
//   ban PREFIX | lift PREFIX | switch SERVICE | imposed PREFIX LIMIT      STAMP ENDS POSITION
//
// A ban's terms may end in its reason, percent-encoded.
//
// The times are milliseconds on Redis's clock, in 14 digits, so that of two orders with one key the
// one whose terms sort last stands.
#pragma once

#include "plan/overrides.h"

#define ORDER_NEVER_ENDS_MS 99999999999999ULL

// How far an order's stamp may be ahead of Redis's clock, which can have been set back. Without a
// bound, one stamp could leave no room for any after it.
#define MAX_STAMP_LEAD_MS (NS_PER_DAY / NS_PER_MS)

enum {
	ORDER_TIME_DIGITS = 14,
	ORDER_TERMS_BYTES = 64 + 3 * MAX_REASON_BYTES,
	ORDER_NAME_BYTES = 2 * (MAX_NAME_LENGTH + 1),
	ORDER_KEY_BYTES = sizeof("imposed ") + PREFIX_TEXT_BYTES + ORDER_NAME_BYTES,
};

struct order {
	enum op_kind kind;
	struct prefix prefix;
	char name[ORDER_NAME_BYTES]; // as the text of a struct op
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

bool order_has_name_in_key(const struct order *order);
const char *order_key(const struct order *order, char key[ORDER_KEY_BYTES]);
int order_compare_terms(const struct order *a, const struct order *b);

// The op borrows the order's name.
struct op order_to_op(const struct order *order);
// It is yet to be sent. An op that lacks its end on the fleet's clock gets it by `now`.
struct order order_of_op(const struct op *op, struct moment now);

// Returns [KEY, TERMS].
json_t *order_encode(const struct order *order);
// Returns false unless `pair` starts with exactly what order_encode() would make.
bool order_decode(const json_t *pair, struct order *order);
