// Runs frames through the real programs, attached to nothing, on a clock that the caller sets.
#pragma once

#include "datapath/load/program.h"

struct simulator {
	struct plan plan;
	struct program program;
	// These may be set before it starts. The last two are of a plan whose state it takes on.
	bool ignores_sources;
	bool is_in_tc_mode;
	const struct identities *previous_identities;
	const char *previous_dir;
};

enum { SIMULATOR_MAX_FRAME_BYTES = 3072 };

struct simulated_outcome {
	uint64_t wait_ns;    // for which a queue would hold it
	size_t answer_bytes; // 0 unless it was answered
	uint8_t answer[SIMULATOR_MAX_FRAME_BYTES];
};

struct simulated_frame {
	const void *data; // Ethernet
	size_t held_bytes;
	size_t full_bytes; // what is not held reads as zeros
	enum direction direction;
	uint64_t origin; // see origin_of()
	uint64_t time_ns;
	uint32_t segments; // of an aggregate at tc
	uint32_t segment_bytes;
	struct simulated_outcome *outcome; // filled in unless it is null
};

// A `tick_ns` of 1 makes both clocks exact. The simulator must be freed even after a failure.
int simulator_start(struct simulator *simulator, const struct rules *rules, uint64_t tick_ns,
		    struct error *error);
void simulator_free(struct simulator *simulator);

// Returns 1 if the frame passes, 0 if it is refused, and -1 on failure. Threads may run frames
// at once if those have the same time and length.
int simulator_run(struct simulator *simulator, const struct simulated_frame *frame,
		  struct error *error);

// Returns the labels with their counts, or null on failure.
struct packed *simulator_counters(const struct simulator *simulator, struct error *error);

// Forgets the connections that have been idle too long, by the clock of the last frame.
void simulator_sweep(const struct simulator *simulator);
