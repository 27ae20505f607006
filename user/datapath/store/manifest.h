// Pins a JSON object that has packed tables in it: a manifest, or a rollback record.
// Each table gets a pin of its own, beside that of the rest.
#pragma once

#include "base/json.h"
#include "datapath/store/store.h"

// What stands in a table's place in the pinned JSON. Given to manifest_write(), it says that the
// caller sees to that table's pin.
#define MANIFEST_PINNED_TABLE json_true()

// Returns null on failure.
json_t *manifest_read(const char *dir, const char *pin, struct error *error);
int manifest_write(const char *dir, const char *pin, const json_t *manifest, struct error *error);

// From current/ to next/, if it is there.
int manifest_carry(const struct store *store, const char *pin, struct error *error);
int manifest_remove(const char *dir, const char *pin, struct error *error);
