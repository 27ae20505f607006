// Where a command's rules come from: a file, or options that stand for a small one.
#pragma once

#include "cli/command.h"
#include "rules/rules.h"

extern const struct option_spec rule_options[];

// Makes rules->document. `*path` names the file if it is not null already, and is left naming it.
int rule_source_parse(const struct arguments *arguments, const char **path, struct rules *rules,
		      struct error *error);

// Reads the document and its list files.
int rule_source_read(const char *path, struct rules *rules, struct error *error);
