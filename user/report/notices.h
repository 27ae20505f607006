// A snapshot, and parts of one, as a person reads them.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "report/table.h"

// Prints "interfaces", "agent" and "memory_bytes" too, if the caller has added them.
void snapshot_print(const json_t *snapshot, FILE *out);
void interfaces_print(const json_t *interfaces, FILE *out);
void unprotected_print(const json_t *interfaces, FILE *out);
// Those of rules_differences().
void differences_print(const json_t *lines, FILE *out);
// Prints nothing unless rules are inactive for want of an agent.
void agent_print(const json_t *agent, FILE *out);
// Returns a sentence for the caller to free, or null unless the report has "confirm_within_s".
char *trial_describe(const json_t *report);
// Prints that, if there is one.
void trial_print(const json_t *report, FILE *out);
// Prints nothing unless the report is "interrupted".
void interruption_print(const json_t *report, FILE *out);
void protection_print(const json_t *snapshot, FILE *out);
void contests_print(const json_t *snapshot, FILE *out);
void sources_print(const json_t *snapshot, FILE *out);
// One of a snapshot's limits in words, for the caller to free. Empty for anything else.
char *limit_describe(const json_t *limit);
// The service and the reason of one of the snapshot's sources.
void table_add_rule_of_source(struct table *table, const json_t *source);
