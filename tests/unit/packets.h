// Asks a plan's trees about a packet, as the programs do.
#pragma once

#include "../support/matching.h"
#include "plan/plan.h"

struct packet packet_of(const struct probe *probe);

// The test fails if the tree is deeper than `depth`, where the programs would stop.
uint32_t look_up_within(const struct plan *plan, uint32_t reference, uint32_t depth,
			const struct packet *packet);
