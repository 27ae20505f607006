// The names of the interfaces that are in tc mode, a line for each in the state directory. At boot
// weir may start before the program that is to hold their XDP, and must leave that hook free.
#pragma once

#include <stdbool.h>

#include "base/memory.h"

bool tc_interfaces_include(const char *name);
// No fault of the disk fails a reload, so it does what it can. With no names, there is no file.
void tc_interfaces_keep(const struct texts *names);
