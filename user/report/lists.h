// The list files of the running rules, and how each has fared. Of their entries, only the number
// is read.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "rules/list_files.h"

// How long ago the entries in force were written. Negative if that is not known.
int64_t list_age_s(const struct list_file *file);

// Returns {USE: {PATH: {entries, age_s, declined, incomplete, problem}}}, where USE is a
// listing_key().
json_t *lists_to_json(const struct list_files *files);
void lists_print(const struct list_files *files, FILE *out);
void lists_print_problems(const struct list_files *files, FILE *out);
