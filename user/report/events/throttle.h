// Lets a few events through at once and then one a second, so that a flood of them does not flood
// the log.
#pragma once

#include "report/events/event.h"

// A zeroed one is open.
struct throttle {
	uint64_t open_at_ns;
	uint64_t withheld;
	uint64_t first_withheld_ns;
};

// Counts the event as withheld if it may not pass.
bool throttle_admits(struct throttle *throttle, uint64_t now_ns);
// Every few seconds at most, says how many `things` were withheld.
void throttle_sum_up(struct throttle *throttle, enum event_type type, const char *things,
		     announcer *announce, uint64_t now_ns);
