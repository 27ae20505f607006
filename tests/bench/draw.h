// Random rules, as people write them, and a random flood for their service.
#pragma once

#include "flood.h"

#define DRAWN_SERVICE "app"

// A seed and a number always give the same. Returns the rules, for the caller to free.
char *draw_case(uint32_t seed, uint32_t number, struct flood *flood);
