// Asks the running programs how they stand towards a packet.
#pragma once

#include "datapath/store/store.h"
#include "weir/inquiry.h"

// Returns the descriptor of the program to ask.
int inspect_open(const struct store *store, struct error *error);
int inspect(int program, struct inquiry *inquiry, struct error *error);
