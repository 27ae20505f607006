// A capture of all interfaces has a packet once for each that it crosses: a bridge's port and then
// the bridge, or the way in and the way out. This tells those copies from packets that only look
// alike, as a flood's do. There have been as many such packets as the busiest place has seen.
#pragma once

#include "replay/link.h"

// It starts zeroed.
struct copies {
	struct recent_packet *recent;
	uint64_t count;
	// Records that came from one place so soon after their like that they may be copies too.
	uint64_t doubtful;
};

// Takes each frame of a capture in turn.
bool copies_include(struct copies *copies, const struct ethernet_frame *frame, uint64_t time_ns);
void copies_free(struct copies *copies);
