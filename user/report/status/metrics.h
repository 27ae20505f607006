// A snapshot in Prometheus's text format. No label holds an address.
#pragma once

#include <stdio.h>

#include "base/json.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

// A null snapshot says that weir is not up.
void metrics_print(const json_t *snapshot, FILE *out);
