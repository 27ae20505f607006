// The directory for what a host keeps across a reboot.
#pragma once

#include "base/bytes.h"
#include "base/error.h"

const char *state_dir(void);

// Makes the directory if need be. Returns an absolute path for the caller to free, or null.
char *state_dir_writable_path(const char *prefix, const char *name, struct error *error);

enum durability { OUTLASTS_KILL, OUTLASTS_POWER_CUT };

// Readers see all of the new file or all of the old.
int state_dir_replace(const char *path, struct bytes content, enum durability durability,
		      struct error *error);
// It need not exist, and does not come back after a power cut.
int state_dir_remove(const char *path, struct error *error);
