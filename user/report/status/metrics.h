// A snapshot in Prometheus's text format. No label holds an address, or any text of a client's.
#pragma once

#include <stdio.h>

#include "report/status/snapshot.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

// The snapshot is of a running weir. A null one says that weir is not up.
void metrics_print(const struct snapshot *snapshot, FILE *out);
