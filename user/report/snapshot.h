// One snapshot of the state. It is a JSON object, from which the text report is made too.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "rules/rules.h"

// `counters` is an array of the plan's labels, with their counts.
json_t *snapshot_of(const struct rules *rules, const json_t *counters);

// Prints "interfaces" and "memory_bytes" too, if the caller has added them.
void snapshot_print(const json_t *snapshot, FILE *out);
void interfaces_print(const json_t *interfaces, FILE *out);
