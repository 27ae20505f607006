// Finds the hosts that no change may cut off.
#pragma once

#include "rules/model.h"

struct peer {
	const char *role;
	struct prefix address;
	struct packet packet; // as it arrives
	bool or_next;	      // the next is another guess at the same connection
	struct prefix local;  // empty if it is not known
};

NAMED_VECTOR(peers, struct peer);

// The operator's SSH client. In tmux or the like, that may be any client that is logged in.
void peers_add_operator(struct peers *peers);
// That, and the host's resolvers.
void peers_find(struct peers *peers);
// Every client that is logged in.
void peers_add_logins(struct peers *peers);

// The cgroup of what this host sends to the peer, as rules_cgroup_number() has it.
uint32_t peer_cgroup_number(const struct peer *peer, const struct rules *rules);
