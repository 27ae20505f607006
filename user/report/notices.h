// What several commands tell a person about the running weir: its interfaces, its agent, a trial,
// and changes of its rules.
#pragma once

#include <stdio.h>

#include "base/json.h"

void interfaces_print(const json_t *interfaces, FILE *out);
void unprotected_print(const json_t *interfaces, FILE *out);
// Those of rules_differences().
void differences_print(const json_t *lines, FILE *out);
// Prints nothing unless rules are inactive for want of an agent.
void agent_print(const json_t *agent, FILE *out);
// Returns a sentence for the caller to free. Negative seconds mean no trial, and return null.
char *trial_describe(int64_t confirm_within_s);
// Prints that, if there is one.
void trial_print(int64_t confirm_within_s, FILE *out);
// Prints nothing unless a command was interrupted.
void interruption_print(bool is_interrupted, FILE *out);
