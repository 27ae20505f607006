// Declines rules that would cut the operator or the host off.
#pragma once

#include "cli/command.h"
#include "datapath/install.h"

extern const struct option_spec lockout_options[];

install_guard check_lockout;
