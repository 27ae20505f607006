// The events that bans by hand and switches make, whether they come from a command or the fleet.
#pragma once

#include "plan/ops.h"
#include "report/events/throttle.h"

json_t *lifted_ban_event(const struct prefix *prefix);

// It starts zeroed.
struct change_throttles {
	struct throttle banned;
	struct throttle lifted;
};

// A ban with an ends_ns of 0 has been lifted. A lift is told of only where it is out of a wider
// ban.
void changes_announce(struct change_throttles *throttles, const struct op *op, uint64_t now_ns);
// Says how many were withheld, if that is due. It is at UINT64_MAX.
void changes_sum_up(struct change_throttles *throttles, uint64_t now_ns);
