// Removes what a program never reaches, and what it works out and never uses.
#pragma once

#include "datapath/load/code.h"

void dead_code_remove(struct code *code);
