// The orders that a host knows of. Hosts that have seen the same orders hold the same ones, in
// whatever sequence they saw them: the later of two with one key stands, and a lift voids the
// earlier bans that it covers. A ban that loses to a shorter one is issued again under that one's
// stamp, unless it is void. Pure: no I/O, no clock.
#pragma once

#include "fleet/order.h"

enum {
	// Past this many orders, other hosts' bans by hand are left out. A host's own never are.
	MAX_ORDERS_FOR_BANS = 400000,
	// The rest of the room is for switches, and for the lifts that can make more.
	MAX_ORDERS = 450000,
	// Past this many orders, bans that limits impose stay on their own host.
	MAX_ORDERS_FOR_IMPOSED = 131072,
};

struct displaced_ban {
	struct order ban;
	uint64_t by_stamp_ms; // of the shorter one
};

struct ledger {
	VECTOR(struct displaced_ban) displaced;
	VECTOR(struct order) orders;
	json_t *places; // each key's index
	uint64_t newest_stamp_ms;
	uint64_t newest_lift_stamp_ms;
	uint64_t last_lift_ns;
	uint64_t soonest_end_ns;
	size_t last_unsent; // the index of the last that was listed
	json_t *voided;	    // encoded bans that Redis may still hold
	bool is_unsettled;
	bool has_more_to_hear; // which may void a displaced ban; its user sets it
	bool may_have_unsent;
	bool has_left_out; // an order by hand, for want of room; its user clears it
};

void ledger_open(struct ledger *ledger);
void ledger_close(struct ledger *ledger);

// Takes in an order from Redis.
void ledger_hear(struct ledger *ledger, struct order order, struct moment now);
// Takes in ops of this host's, in order of their stamps. It gives those that are pending the
// fleet's.
void ledger_add_ops(struct ledger *ledger, const struct ops *ops, struct moment now);
// Makes an order of a ban that a limit on this host has imposed, unless it has one.
void ledger_add_imposed(struct ledger *ledger, const struct prefix *prefix, const char *limit_path,
			uint64_t began_ns, uint64_t ends_ns, struct moment now);

// Drops what has ended or is void, and tells of each order that is new or has become void.
typedef void order_handler(void *context, const struct order *order, bool stands);
void ledger_settle(struct ledger *ledger, uint64_t now_ns, order_handler *handler, void *context);

// Whether enough has gone that it is worth hearing again what was left out.
bool ledger_has_room_again(const struct ledger *ledger);

// Has the next settling tell of every imposed ban.
void ledger_tell_imposed_again(struct ledger *ledger);

// For when Redis may have lost them. Those that it then turns out to hold are not sent.
void ledger_mark_all_unsent(struct ledger *ledger);
// Returns up to `most`, encoded.
json_t *ledger_list_unsent(struct ledger *ledger, size_t most);
void ledger_mark_sent(struct ledger *ledger, const json_t *encoded_orders);
