// An index of the lifts among some ops, to find the bans that they void.
#pragma once

#include "fleet/fleet_op.h"

enum { MAX_PREFIX_LENGTH = 128 };

struct lift {
	struct prefix prefix;
	uint64_t stamp_ms;
	bool is_unsent;
};

struct lifts {
	VECTOR(struct lift) sorted;
	bool has_length[MAX_PREFIX_LENGTH + 1];
	bool has_fresh;
};

// It holds copies, so the ops may change afterwards.
struct lifts lifts_among(const struct fleet_op *fleet_ops, size_t count);
void lifts_free(struct lifts *lifts);

// Returns null if the ban stands. As with `weir unban` on one host, a lift also ends an imposed ban
// that lies around it.
const struct lift *lifts_find_voiding(const struct lifts *lifts, const struct fleet_op *ban);
