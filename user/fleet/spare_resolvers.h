// Keeps another host's ban of a network from cutting this host off from its DNS resolvers.
#pragma once

#include "datapath/maps/manual_bans.h"

// Lifts each resolver out of the bans that have just been heard, which are those of `networks`.
// Returns how many it lifted, or -1.
int spare_resolvers(struct manual_bans *bans, struct prefix_set *networks, struct error *error);
