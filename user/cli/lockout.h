// Declines rules, bans and switches that would cut the operator or the host off.
#pragma once

#include "cli/command.h"
#include "datapath/install.h"
#include "datapath/store/veto.h"

extern const struct option_spec lockout_options[];

// The operator's SSH client and the host's resolvers.
struct guarded_peers {
	struct guarded_peer *items;
	size_t count;
	size_t capacity;
};

void guarded_peers_find(struct guarded_peers *peers);
void guarded_peers_free(struct guarded_peers *peers);

// Whether the running rules, with that ban or with that service switched off, would cut one off.
int lockout_check_ban(const struct guarded_peers *peers, const struct store *store,
		      const struct prefix *prefix, struct error *error);
int lockout_check_switch(const struct store *store, const char *service, struct error *error);

// These count the bans and switches in force, but not against a peer whom those cut off already.
// While weir is down, the first counts the stored ones.
install_guard check_lockout;
// For a command that cannot know whose it is: also guards every client that is logged in.
install_guard check_lockout_of_anyone;
