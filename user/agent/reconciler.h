// Makes the changes that fall due by themselves: for an interface that has appeared or lost a hook,
// after a command that was killed, and for a trial that has run out after its own process was.
#pragma once

#include <event2/event.h>

#include "base/error.h"

// Returns null on failure.
struct reconciler *reconciler_start(struct event_base *loop, struct error *error);
void reconciler_stop(struct reconciler *reconciler);

// Has it look again, as it must after each reload.
void reconciler_alert(struct reconciler *reconciler);
void reconciler_tick(struct reconciler *reconciler, uint64_t now_ns);
