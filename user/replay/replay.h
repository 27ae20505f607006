// Runs a capture through the real programs, on the capture's own clock.
#pragma once

#include "report/status/snapshot.h"

struct replay_options {
	const char *capture_path; // "-" is standard input
	const char *passed_path;  // where to save what passed, or null
	struct prefixes local;
	uint64_t origin; // of every packet; see origin_of()
};

// Progress and notes go to standard error. A capture that is damaged part of the way through
// fails, but still leaves a snapshot of what came before.
int replay(const struct rules *rules, const struct replay_options *options,
	   struct snapshot **snapshot, struct error *error);
