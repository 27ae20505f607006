// Runs weir, built with ASan and UBSan, from a line of bash as a user would type it. The test must
// be in a scratch folder, which also holds that weir's pins and state. $ROOT is the source tree.
#pragma once

#include "expect.h"

// The patterns are the shell's, with extglob. They must match all of the output but its last
// newline, and NULL matches anything. A failure must be explained in one line, unless `err` has
// several.
struct shell_case {
	const char *line;
	int exit_code;
	const char *out;
	const char *err;
};

// Returns the standard output, for the caller to free.
char *shell_run(const struct shell_case *shell_case);
// Returns the standard output as JSON.
json_t *shell_run_json(const struct shell_case *shell_case);
void shell_expect_each(const struct shell_case *cases, size_t count);

// Each takes the members of a shell_case.
#define shell_output(...) shell_run(&(struct shell_case){ .line = __VA_ARGS__ })
#define shell_json(...) shell_run_json(&(struct shell_case){ .line = __VA_ARGS__ })
#define expect_shell(...) free(shell_output(__VA_ARGS__))
#define expect_shell_cases(cases) shell_expect_each(cases, ARRAY_LENGTH(cases))
