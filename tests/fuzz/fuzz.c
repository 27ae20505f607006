#include "fuzz.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}

char *fuzz_text(const uint8_t *data, size_t bytes)
{
	return memcpy(allocate_zeroed(bytes + 1, 1), data, bytes);
}

const char *fuzz_file(const void *data, size_t bytes)
{
	static char *path;
	static int file;

	if (!path) {
		file = memfd_create("input", 0);
		path = format_text("/proc/self/fd/%d", file);
	}
	REQUIRE(ftruncate(file, 0) == 0 && pwrite(file, data, bytes, 0) == (ssize_t)bytes);
	return path;
}

void require_clear(const struct error *error)
{
	json_auto_t *as_json = json_string(error->text);

	REQUIRE(as_json && error->text[0]);
	for (const char *c = error->text; *c; c++)
		REQUIRE(!iscntrl((unsigned char)*c));
}
