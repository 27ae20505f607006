// Random input that is the same in every run, unless $WEIR_SEED names another sequence.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define RANDOM_ITEM(array) ((array)[random_below(ARRAY_LENGTH(array))])

uint64_t random_next(void);
uint64_t random_below(uint64_t bound);
// Both ends are included.
unsigned random_between(unsigned least, unsigned most);
bool random_one_in(uint64_t odds);
