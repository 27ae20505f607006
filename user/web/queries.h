// The documents that depend on what a client asks, and so cannot be shared among clients. Each kind
// may take a fifth of the server's time, so that no client can keep the others, or a writer that
// waits for the store, from their turn.
#pragma once

#include "base/error.h"
#include "base/json.h"

enum query { QUERY_BANS, QUERY_HISTORY, QUERY_COUNT };

// It starts zeroed.
struct queries {
	uint64_t rested_ns[QUERY_COUNT]; // when the work so far will have been made up for
};

bool queries_must_wait(const struct queries *queries, enum query query);

// `parameters` is the query of a URL, or null. Returns the text as a JSON string, or null on
// failure.
json_t *queries_answer(struct queries *queries, enum query query, const char *parameters,
		       struct error *error);
