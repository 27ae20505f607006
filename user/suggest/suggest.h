// Proposes rules from a capture, or from watching an interface.
#pragma once

#include "suggest/margins.h"
#include "suggest/proposal.h"

struct suggest_options {
	const char *source;    // a capture's path, "-" for standard input, or an interface
	uint64_t watch_ns;     // 0 for a capture
	struct prefixes local; // for a capture, guessed if empty; an interface adds the host's own
	struct margins margins;
};

// Traffic that breaks off fails, but still leaves a proposal from what came before. SIGINT and
// SIGTERM end a watch early.
int suggest(const struct suggest_options *options, struct proposal *proposal, struct error *error);
