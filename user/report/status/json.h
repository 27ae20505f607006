// A snapshot as `status --json` prints it, and as the dashboard gets it.
#pragma once

#include "report/status/snapshot.h"

json_t *snapshot_to_json(const struct snapshot *snapshot);
json_t *key_reports_to_json(const struct key_reports *keys);
json_t *source_reports_to_json(const struct source_reports *sources);
