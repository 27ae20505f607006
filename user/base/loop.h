#pragma once

#include <event2/event.h>
#include <unistd.h>

#include "base/memory.h"

static inline struct event_base *loop_new(void)
{
	struct event_config *config = must_exist(event_config_new());

	// Without these a queue's slots would be kept only to the nearest few milliseconds.
	event_config_set_flag(config,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);

	struct event_base *loop = must_exist(event_base_new_with_config(config));

	event_config_free(config);
	return loop;
}

// Calls back whenever the descriptor is readable.
static inline struct event *loop_watch(struct event_base *loop, int fd, event_callback_fn on_ready,
				       void *context)
{
	struct event *event =
		must_exist(event_new(loop, fd, EV_READ | EV_PERSIST, on_ready, context));

	event_add(event, NULL);
	return event;
}

// Frees the event and closes its descriptor, in that order: epoll would go on reporting a closed
// descriptor of which a child that is just starting has a copy.
static inline void event_close(struct event *event)
{
	int fd = event_get_fd(event);

	event_free(event);
	close(fd);
}
