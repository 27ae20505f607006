// The agent's directory, and the two Unix sockets in it: report.sock takes applications' outcomes
// as datagrams, and status.sock answers each connection with JSON.
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "base/json.h"

struct socket_handlers {
	int (*on_report)(void *context, char *line, struct error *error);
	json_t *(*describe)(void *context);
	void *context;
};

// Fails if another agent has the directory. `report_group` may be null. Returns null on failure.
struct agent_sockets *agent_sockets_open(struct event_base *loop, struct socket_handlers handlers,
					 const char *report_group, struct error *error);
void agent_sockets_close(struct agent_sockets *sockets);
