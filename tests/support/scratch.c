#include "scratch.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "expect.h"

enum { MAX_OPEN_DIRS = 8 };

static char dir[] = "/tmp/weir-test-XXXXXX";
static char origin[PATH_MAX];

void scratch_enter(void)
{
	cr_assert(getcwd(origin, sizeof(origin)));
	cr_assert(mkdtemp(dir) && chdir(dir) == 0, "cannot make a folder in /tmp");
}

const char *scratch_origin(void)
{
	return origin;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

void scratch_remove(void)
{
	nftw(dir, remove_entry, MAX_OPEN_DIRS, FTW_DEPTH | FTW_PHYS);
}

void scratch_write_bytes(const char *path, const void *data, size_t bytes)
{
	FILE *file = must_exist(fopen(path, "we"));
	size_t written_bytes = fwrite(data, 1, bytes, file);
	int closed = fclose(file);

	cr_assert(written_bytes == bytes && closed == 0, "cannot write %s", path);
}

void scratch_write(const char *path, const char *text)
{
	scratch_write_bytes(path, text, strlen(text));
}
