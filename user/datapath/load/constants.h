// Works out all that follows from the read-only variables and from other numbers.
#pragma once

#include "datapath/load/code.h"

// Makes numbers of the results, and plain jumps or nothing of the tests. Returns 0 or a negative
// errno.
int constants_fold(struct code *code);
