// Reads what earlier layouts pinned:
//   1  has smaller counters, and no journal, table of sources or program to inspect with
//   2  has the rules as YAML, and labels and identities as JSON, all in the manifest itself
#pragma once

#include "base/error.h"
#include "base/json.h"

// Gives a manifest, or the record of a former generation, the members of today's layout.
int upgrade_record(json_t *record, struct error *error);
