// Findings about the address itself: its lists and bans.
#pragma once

#include "report/why/search.h"

// Names the entry that gives the address its listing.
void addresses_add_listing(const struct search *search);
// A ban is of a packet's source, which under an outbound limit is the local address. If the
// question has none, the address itself may be one.
int addresses_add_bans(const struct search *search, enum direction direction, struct error *error);
