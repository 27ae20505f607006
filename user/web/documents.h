// The state of weir as the server last read it, and the documents made from it. However many ask,
// it is read at most twice a second, and less often if reading is slow.
#pragma once

#include "agent/sensors.h"

#define DOCUMENT_FORM (JSON_COMPACT | JSON_REAL_PRECISION(6))

enum document { DOCUMENT_METRICS, DOCUMENT_STATE, DOCUMENT_RULES, DOCUMENT_COUNT };

struct reading {
	json_t *snapshot; // null if weir is not up, or cannot be read
	struct error problem;
	uint64_t generation; // 0 if weir is not up
	uint64_t taken_ns;
	uint64_t stale_ns;
	double unix_seconds;
	json_t *documents[DOCUMENT_COUNT];
	struct sensors sensors;
};

// How long the server leaves weir alone after it has spent so long reading it.
uint64_t rest_ns_after(uint64_t work_ns);

void reading_open(struct reading *reading);

// Returns the text as a JSON string, so that those who still need it after the next call can share
// it by reference. Returns null on failure.
json_t *reading_document(struct reading *reading, enum document document, struct error *error);
