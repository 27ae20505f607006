// Runs a server in processes of its own, so that no client can make the agent's loop wait, or use
// up its descriptors or memory:
//
//   NAME-keeper     the supervisor, which starts the other two again when either dies
//     NAME          speaks HTTP, as a user who can open neither the pins nor the agent's files
//     NAME-reader   reads weir's state for it, as the agent's user but with no capabilities
#pragma once

#include "web/http_endpoint.h"

enum supervised_server_number {
	SUPERVISED_WEB_SERVER,
	SUPERVISED_ADMIT_SERVER,
	SUPERVISED_SERVER_COUNT
};

struct supervised_server {
	enum supervised_server_number number;
	const char *process_name; // of at most eight bytes
	// For the log.
	const char *name;
	const char *option;
	const char *loss; // what follows if it does not run
	// The pause before a restart doubles, until a server has lived for as long as this.
	unsigned longest_pause_s;

	void (*prepare)(void); // in the server's process, while it is still the agent's user
	// These two never return. `channel` joins them.
	void (*serve)(const struct http_endpoint *endpoint, int channel);
	void (*read)(int channel);
};

// If not, it logs why. The controllers must not stop for want of a server.
bool supervisor_is_possible(const struct supervised_server *server);
// Forks the supervisor, which dies with this process. The caller then closes the endpoint, so that
// its sockets are the supervisor's alone.
int supervisor_start(const struct supervised_server *server, const struct http_endpoint *endpoint,
		     struct error *error);

// Gives up those that only supervisor_start() needs, whether or not it was called.
void supervisors_drop_capabilities(void);
// Returns once their sockets are closed.
void supervisors_stop(void);
