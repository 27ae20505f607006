// Keeps the last thousand events, from `up` to `down`.
#pragma once

#include "report/events/event.h"

// Needs no lock, and does nothing if weir is not up. The agent logs whatever anyone adds.
announcer journal_add;

// A zeroed cursor is before the oldest event.
struct journal_cursor {
	uint32_t journal_id;
	uint64_t last_number;
	bool has_waited;
};

// Returns the events past the cursor, oldest first, and moves it. There are none if weir is not up.
json_t *journal_read(struct journal_cursor *cursor);
// All that it holds.
json_t *journal_recent(void);
