#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/bytes.h"
#include "base/error.h"

// Returns the file's bytes followed by a NUL, for the caller to free; null on failure.
char *file_read(const char *path, size_t max_bytes, size_t *bytes, struct error *error);

// Leaves the cause of a failure in errno.
bool file_write_all(int file, struct bytes content);
