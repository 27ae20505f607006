#pragma once

#include <stddef.h>

#include "base/error.h"

// Returns the file's bytes followed by a NUL, for the caller to free; null on failure.
char *file_read(const char *path, size_t max_bytes, size_t *bytes, struct error *error);
