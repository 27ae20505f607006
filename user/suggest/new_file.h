// Writes a file that must not exist yet, whole or not at all.
#pragma once

#include "base/error.h"

// Fails if writing it is bound to. Changes nothing.
int new_file_check(const char *path, struct error *error);
// Makes the directories that are missing.
int new_file_write(const char *path, const char *text, struct error *error);
