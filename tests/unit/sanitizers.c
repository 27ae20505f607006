#include <sanitizer/asan_interface.h>

// Leaks are found after a test has reported its result, when Criterion heeds only a signal.
const char *__asan_default_options(void) // NOLINT(readability-identifier-naming)
{
	return "abort_on_error=1";
}
