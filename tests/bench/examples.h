// A flood for each service of each file in examples/, enforced and as shipped.
#pragma once

#include "base/memory.h"
#include "cell.h"

struct examples {
	struct cell *items; // their floods have no family or sources yet
	size_t count;
	size_t capacity;
	struct arena arena;
};

// Ends the process if it cannot.
void examples_read(struct examples *examples, const char *dir);
void examples_free(struct examples *examples);
