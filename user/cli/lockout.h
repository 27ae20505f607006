// Declines rules, bans and switches that would cut the operator or the host off.
#pragma once

#include "cli/command.h"
#include "cli/peers.h"
#include "datapath/install.h"

extern const struct option_spec lockout_options[];

// Whether the running rules, with that ban or with that service switched off, would cut one off.
int lockout_check_ban(const struct peers *peers, const struct store *store,
		      const struct prefix *prefix, struct error *error);
int lockout_check_switch(const struct store *store, const char *service, struct error *error);

// Whether a plan that is for other hosts too would cut one of these off.
int lockout_check_peers(const struct peers *peers, const struct plan *plan, struct error *error);

// These count the bans and switches in force, but not against a peer whom those cut off already.
// While weir is down, the first counts the stored ones.
install_guard check_lockout;
// For a command that cannot know whose it is: also guards every client that is logged in.
install_guard check_lockout_of_anyone;
