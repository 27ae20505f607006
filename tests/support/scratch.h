// A directory of the test's own. A suite that uses it names these two as its .init and .fini.
#pragma once

#include <stddef.h>

// Makes the directory, and makes it the current one.
void scratch_enter(void);
void scratch_remove(void);
// The directory that was current before, which is the top of the source tree.
const char *scratch_origin(void);

void scratch_write(const char *path, const char *text);
void scratch_write_bytes(const char *path, const void *data, size_t bytes);
