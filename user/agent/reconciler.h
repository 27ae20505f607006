// Runs `weir reattach` when an interface has appeared or lost a hook, or a command was killed
// midway, and `weir rollback` when a trial has run out and its own timer process is gone.
#pragma once

#include <event2/event.h>

#include "base/error.h"

// Returns null on failure.
struct reconciler *reconciler_start(struct event_base *loop, struct error *error);
void reconciler_stop(struct reconciler *reconciler);

// Has the next tick compare what runs with what should, as it must after each reload.
void reconciler_mark_stale(struct reconciler *reconciler);
void reconciler_tick(struct reconciler *reconciler, uint64_t now_ns);
