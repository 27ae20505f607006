// A capture of all interfaces has a packet on both sides of the host's NAT. This finds the guests,
// which are the containers and other hosts behind it. Without their records, what remains is what
// the outer interface saw.
#pragma once

#include "base/hash.h"
#include "replay/link.h"

// It starts zeroed.
struct guests {
	struct arrival *arrivals;
	struct hash_index addresses;
};

// Takes each frame of a capture in turn. A guest shows only when its packet leaves, so this must
// run ahead of guests_include().
void guests_learn(struct guests *guests, const struct ethernet_frame *frame, bool is_copy);
// Whether it is from or to one.
bool guests_include(const struct guests *guests, const struct ethernet_frame *frame);
void guests_free(struct guests *guests);
