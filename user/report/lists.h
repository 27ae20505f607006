// The list files of the running rules, and how each has fared.
#pragma once

#include <stdio.h>

#include "rules/rules.h"

// Returns {USE: {PATH: {entries, age_s, declined, incomplete, problem}}}, where USE is a
// listing_key().
json_t *lists_describe(const struct rules *rules);

// Each takes a report that has those as its "lists".
void lists_print(const json_t *report, FILE *out);
void lists_print_problems(const json_t *report, FILE *out);
