// Frames as a capture of each link type holds them.
#pragma once

#include "frame.h"

enum { MAX_LINK_HEADER_BYTES = 20, LINK_LAYER_COUNT = 6 };

// The link types that carry both families, as DLT_ values.
extern const int link_layers[LINK_LAYER_COUNT];

// Writes what stands in place of the frame's Ethernet header, and returns its length.
size_t link_header_write(int datalink, const struct frame *frame,
			 uint8_t header[MAX_LINK_HEADER_BYTES]);
