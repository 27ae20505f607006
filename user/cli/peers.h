// Finds the hosts that no change may cut off.
#pragma once

#include "base/memory.h"
#include "rules/address.h"

struct peer {
	const char *role;
	struct prefix address;
	struct packet packet; // as it arrives
	bool or_next;	      // the next is another guess at the same connection
};

NAMED_VECTOR(peers, struct peer);

// The operator's SSH client. In tmux or the like, that may be any client that is logged in.
void peers_add_operator(struct peers *peers);
// That, and the host's resolvers.
void peers_find(struct peers *peers);
// Every client that is logged in.
void peers_add_logins(struct peers *peers);
