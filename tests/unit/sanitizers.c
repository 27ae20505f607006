// Leaks are found after a test has reported its result, when Criterion heeds only a signal.
// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): ASan looks for it
const char *__asan_default_options(void)
{
	return "abort_on_error=1";
}
