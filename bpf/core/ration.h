// Work that is too dear for each packet of a flood. A CPU does each kind for so many packets in a
// tick, which takes a few percent of its time, and leaves it out for the rest.
#pragma once

#include "core/clock.h"

#define RATIONED_PER_SECOND 125000

enum rationed {
	RATIONED_LOOKUP,
	RATIONED_DRY_LOOKUP,
	RATIONED_LOAN,
	RATIONED_RESET,
	RATIONED_STRAIN,
	RATION_COUNT
};

struct ration {
	__u64 tick;
	__u64 spent;
};

static __always_inline bool ration_is_left(const struct ration *ration, const struct clock *clock)
{
	return ration->tick != clock->ticks ||
	       ration->spent * settings.ticks_per_second < RATIONED_PER_SECOND;
}

static __always_inline void ration_spend(struct ration *ration, const struct clock *clock)
{
	ration->spent = ration->tick == clock->ticks ? ration->spent + 1 : 1;
	ration->tick = clock->ticks;
}
