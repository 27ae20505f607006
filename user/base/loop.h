#pragma once

#include <event2/event.h>
#include <unistd.h>

// Frees the event and closes its descriptor, in that order: epoll would go on reporting a closed
// descriptor of which a child that is just starting has a copy.
static inline void event_close(struct event *event)
{
	int fd = event_get_fd(event);

	event_free(event);
	close(fd);
}
