// Declines rules that would cut the operator or the host off.
#pragma once

#include "cli/command.h"
#include "datapath/install.h"

// How its complaints end.
#define LOCKOUT_OVERRULING "pass --force"

extern const struct option_spec lockout_options[];

install_guard check_lockout;
// For a command that cannot know whose it is: also guards every client that is logged in.
install_guard check_lockout_of_anyone;
