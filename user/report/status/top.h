// One frame of the live view.
#pragma once

#include "base/json.h"
#include "report/table.h"

// Returns the rates between two snapshots, and the state at the second.
json_t *top_frame(const json_t *before, const json_t *after, double seconds);

// Fits the frame into so many columns and lines. With 0 lines nothing is left out.
void top_write(const json_t *frame, int columns, int lines, text_writer *write, void *context);
