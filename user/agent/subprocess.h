// A weir command that the agent runs again and again, in a process of its own: a reload can take
// longer than the agent's heartbeat, so its loop never makes one itself. One runs at a time, and
// after a failure the next waits twice as long as the last.
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "base/json.h"

struct subprocess {
	struct event_base *loop;
	void (*on_new_failure)(void *context, const char *why);
	void *context;
	struct subprocess_run *run;
	struct error failure; // its text is printable ASCII, and empty unless the last one failed
	uint64_t pause_ns;
	uint64_t ready_ns;
};

bool subprocess_is_ready(const struct subprocess *subprocess, uint64_t now_ns);
// `words` follow "weir", and end with null. `input` becomes its standard input, unless it is null.
void subprocess_start(struct subprocess *subprocess, const char *const *words, const json_t *input);
// Cuts the wait after a failure down to the first one's.
void subprocess_run_soon(struct subprocess *subprocess);
void subprocess_forget_failure(struct subprocess *subprocess);
// Lets a run that is under way finish, and ignores its result.
void subprocess_abandon(struct subprocess *subprocess);
