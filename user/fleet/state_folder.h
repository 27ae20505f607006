// The folder for what a host keeps across a reboot.
#pragma once

#include "base/error.h"
#include "fleet/bytes.h"

const char *state_folder(void);

// Makes the folder if need be. Returns an absolute path for the caller to free, or null.
char *state_folder_writable_path(const char *prefix, const char *name, struct error *error);

// Readers see all of the new file or all of the old. `flags` are added to those for open().
int state_folder_replace(const char *path, struct bytes content, int flags, struct error *error);
