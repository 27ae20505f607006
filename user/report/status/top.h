// One frame of the live view.
#pragma once

#include "report/status/snapshot.h"
#include "report/table.h"

// The rates between two snapshots of a running weir, and the state at the second.
struct top_frame {
	const struct snapshot *before;
	const struct snapshot *after;
	double seconds;
};

json_t *top_to_json(const struct top_frame *frame);
// Fits the frame into so many columns and lines. With 0 lines nothing is left out.
void top_write(const struct top_frame *frame, int columns, int lines, text_writer *write,
	       void *context);
