// Things that wait for their time. Those due at the same time leave in the order that they came.
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct appointment {
	uint64_t due_ns;
	uint64_t arrival;
	void *item;
};

struct schedule {
	VECTOR(struct appointment) heap;
	uint64_t arrivals;
};

void schedule_add(struct schedule *schedule, uint64_t due_ns, void *item);

// UINT64_MAX if nothing waits.
uint64_t schedule_next_ns(const struct schedule *schedule);

// Takes the earliest item if it is due by `now_ns`; otherwise returns null.
void *schedule_take(struct schedule *schedule, uint64_t now_ns);

// Takes a late item from a schedule that is not empty. Straight after schedule_add(), that is the
// one added or one that is due after it.
void *schedule_take_late(struct schedule *schedule);

// Frees the items that still wait, too.
void schedule_free(struct schedule *schedule);
