// Sends frames from every CPU at once.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fixture.h"

enum { RACE_MAX_KEYS = 4000 };

// CPUs draw tickets from one counter, which keeps them on the same key without waiting for each
// other, however loaded the machine is.
struct race {
	struct frame (*frame_of_key)(unsigned key);
	struct frame frame; // of every key, if there is no frame_of_key
	unsigned keys;
	unsigned packets_per_key;
	pthread_barrier_t start;
	atomic_uint next_ticket;
	atomic_uint passed;
	atomic_uint passed_by_key[RACE_MAX_KEYS];
};

// Where there is one CPU, two threads take turns on it.
unsigned runner_count(void);
void run_race(struct race *race);
unsigned passed_of_racing(unsigned copies, struct frame frame);
