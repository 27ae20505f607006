// A snapshot as `status` prints it for a person.
#pragma once

#include "report/status/snapshot.h"
#include "report/table.h"

void snapshot_print(const struct snapshot *snapshot, FILE *out);

// A limit's rule in words, for the caller to free.
char *limit_describe(const struct limit_report *limit);
// Adds four cells: the key, its limit, and its rates.
void table_add_key(struct table *table, const struct key_report *key);
// Adds two cells: the address, and the service and reason under which it was counted.
void table_add_source(struct table *table, const struct source_report *source);
