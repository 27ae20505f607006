#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/memory.h"

// Returns the file's bytes followed by a NUL, for the caller to free; null on failure.
char *file_read(const char *path, size_t max_bytes, size_t *bytes, struct error *error);

// For a file of text that may be absent, such as one under /proc.
char *file_peek(const char *path);
// It is "" if the kernel does not say. The caller frees it.
char *boot_id(void);

#define AUTO_DIR CLEANUP(dir_close) DIR

// Both take null for a directory that is empty. Names that start with a dot are left out.
const char *dir_next(DIR *dir);
void dir_close(DIR **dir);

// Leaves the cause of a failure in errno.
bool file_write_all(int file, struct bytes content);
