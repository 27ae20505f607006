// A weir command that the agent runs again and again, in a process of its own: a reload can take
// longer than the agent's lease, so its loop never makes one itself. One runs at a time, and after
// a failure the next waits twice as long as the last.
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "base/json.h"

struct chore {
	struct event_base *loop;
	void (*on_new_failure)(void *context, const char *why);
	void *context;
	struct chore_run *run;
	struct error failure; // its text is printable ASCII, and empty unless the last one failed
	uint64_t pause_ns;
	uint64_t ready_ns;
};

bool chore_is_ready(const struct chore *chore, uint64_t now_ns);
// `words` follow "weir", and end with null. `input` becomes its standard input, unless it is null.
void chore_start(struct chore *chore, const char *const *words, const json_t *input);
// Cuts the wait after a failure down to the first one's.
void chore_hasten(struct chore *chore);
void chore_forget_failure(struct chore *chore);
// Lets a run that is under way finish unheard.
void chore_abandon(struct chore *chore);
