// The last good entries of each list file, in the state directory. A copy is a line of JSON,
//
//   {"format": 1, "path": PATH, "modified_s": N, "digest": N, "crc32": N}
//
// and then the entries, each as a struct list_entry.
#pragma once

#include "rules/rules.h"

// For rules that have just been loaded. Warns of a copy that cannot be written.
void list_copies_keep(const struct rules *rules);

// Fills in the file's content. Returns false if there is no copy, or it is damaged.
bool list_copy_read(struct list_file *file);
