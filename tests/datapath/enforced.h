#pragma once

// Returns the rules less their top-level dry run, for the caller to free. The test fails if they
// have none.
char *without_dry_run(const char *rules);
