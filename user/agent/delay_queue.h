// Holds each queued packet until the release time that the programs gave it.
#pragma once

#include <event2/event.h>

#include "datapath/maps/state.h"

// Returns null on failure.
struct delay_queue *delay_queue_start(struct event_base *loop, struct state state,
				      struct error *error);
// False once someone has deleted its tap, or set it down.
bool delay_queue_is_sound(const struct delay_queue *delay_queue);
bool delay_queue_serves(const struct delay_queue *delay_queue, struct state state);
// Releases at once what is still held. Takes null.
void delay_queue_stop(struct delay_queue *delay_queue);
