// A flood for each service of each file in examples/, enforced and as shipped.
#pragma once

#include "base/memory.h"
#include "cell.h"

struct example {
	const char *name;
	struct cell cell; // its flood has no family or sources yet
};

struct examples {
	struct example *items;
	size_t count;
	size_t capacity;
	struct arena arena;
};

// Ends the process if it cannot.
void examples_read(struct examples *examples, const char *folder);
void examples_free(struct examples *examples);
