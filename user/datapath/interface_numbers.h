// Which of the interfaces that services name a packet is on, by the numbers of origin_of().
#pragma once

#include "datapath/attach/attach_points.h"

// Tells the programs, whose options then have `interface_numbers` to free.
void interface_numbers_want(const struct attach_points *points, const struct rules *rules,
			    struct program_options *options);

NAMED_VECTOR(interface_numbers, uint32_t);

// Each that any packet may have.
void interface_numbers_list(const struct rules *rules, struct interface_numbers *numbers);
// Each that the packets between two hosts may have, by this host's routes. `local` may be empty.
void interface_numbers_toward(const struct rules *rules, const struct prefix *remote,
			      const struct prefix *local, struct interface_numbers *numbers);

// The index of the interface that leads to the first address of `remote`, or 0.
unsigned interface_toward(const struct prefix *remote, const struct prefix *local);
