#include "suggest/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

static int fail_to_write(const char *path, int code, struct error *error)
{
	if (code == EEXIST)
		return fail(error,
			    "%s exists, and is never overwritten; move it, or name another file",
			    path);
	return fail(error, "cannot write %s: %s; %s", path, strerror(code),
		    code == EACCES ? "run it with sudo" : "name another file");
}

int new_file_check(const char *path, struct error *error)
{
	AUTO_FREE char *copy = format_text("%s", path);
	char *dir = dirname(copy);
	struct stat found;

	if (!path[0] || path[strlen(path) - 1] == '/')
		return fail_invalid(error, "'%s' is not a file's name; write one like rules.yaml",
				    path);
	if (lstat(path, &found) == 0)
		return fail_to_write(path, EEXIST, error);
	if (errno != ENOENT)
		return fail_to_write(path, errno, error);
	while (access(dir, F_OK) && errno == ENOENT && strcmp(dir, ".") != 0)
		dir = dirname(dir);
	return eaccess(dir, W_OK | X_OK) ? fail_to_write(path, errno, error) : 0;
}

static int make_dirs_above(const char *path)
{
	AUTO_FREE char *dir = format_text("%s", path);

	for (char *slash = strchr(dir + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(dir, ACCESSPERMS) && errno != EEXIST)
			return -1;
		*slash = '/';
	}
	return 0;
}

static mode_t usual_file_mode(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return DEFFILEMODE & ~mask;
}

int new_file_write(const char *path, const char *text, struct error *error)
{
	AUTO_FREE char *draft = format_text("%s.XXXXXX", path);
	AUTO_CLOSE int file = make_dirs_above(path) ? -1 : mkostemp(draft, O_CLOEXEC);

	if (file < 0)
		return fail_to_write(path, errno, error);

	// Unlike rename(), link() replaces nothing.
	bool has_failed = fchmod(file, usual_file_mode()) || dprintf(file, "%s", text) < 0 ||
			  fsync(file) || link(draft, path);
	int result = has_failed ? fail_to_write(path, errno, error) : 0;

	unlink(draft);
	return result;
}
