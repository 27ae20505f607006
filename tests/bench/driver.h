// Floods a program in BPF_PROG_TEST_RUN, through a driver that varies the frame's source and
// restores a frame that was answered. Each of these ends the process if it fails.
#pragma once

#include "flood.h"

struct driver {
	struct peers_bpf *peers;
	int tap;
	unsigned tap_index;
};

// Moves the calling thread to a network namespace of its own.
struct driver driver_open(void);
void driver_close(struct driver *driver);

// These return programs. A floor only drops at XDP, and does nothing at tc.
int driver_floor(const struct driver *driver, enum direction direction);
int driver_textbook(const struct driver *driver);

struct volley {
	int program; // of XDP for an inbound flood, and of tc for an outbound one
	struct flood flood;
	uint32_t packets;
	uint32_t turn;	      // each run goes on from the last one's
	bool always_restores; // as if every frame were answered
};

// Returns the nanoseconds of CPU time that each packet took.
double driver_run(const struct driver *driver, struct volley *volley);
