// Finds what the packets of a flood have in common.
#pragma once

#include <stddef.h>

#include "weir/floods.h"

enum { MIN_PATTERN_SAMPLES = 32 };

// Returns how many patterns it wrote. Each is as narrow as its samples allow, so that as few real
// clients as can be fit it. `samples` is reordered.
size_t patterns_find(struct source *samples, size_t count, struct pattern patterns[MAX_PATTERNS]);

// Like "from 198.51.100.0/24, source port 123, 468 bytes, TTL 57", for the caller to free.
char *pattern_describe(const struct pattern *pattern);
