#include "base/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define DEFAULT_STATE_DIR "/var/lib/weir"

// A weir with a run directory of its own is one of several on the host.
const char *state_dir(void)
{
	static const char *const variables[] = { "WEIR_STATE_DIR", "WEIR_RUN_DIR" };

	for (size_t i = 0; i < ARRAY_LENGTH(variables); i++) {
		const char *dir = getenv(variables[i]);

		if (dir && dir[0])
			return dir;
	}
	return DEFAULT_STATE_DIR;
}

static bool sync_dir_of(const char *path)
{
	AUTO_FREE char *copy = format_text("%s", path);
	AUTO_CLOSE int dir = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return dir >= 0 && fsync(dir) == 0;
}

int state_dir_replace(const char *path, struct bytes content, enum durability durability,
		      struct error *error)
{
	bool syncs = durability == OUTLASTS_POWER_CUT;
	AUTO_FREE char *draft = format_text("%s.new", path);
	AUTO_CLOSE int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
				   S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);

	if (file >= 0 && file_write_all(file, content) && (!syncs || fdatasync(file) == 0) &&
	    rename(draft, path) == 0 && (!syncs || sync_dir_of(path)))
		return 0;
	fail(error, "cannot write %s: %s", path, strerror(errno));
	unlink(draft);
	return -1;
}

int state_dir_remove(const char *path, struct error *error)
{
	// On a filesystem that is read-only, unlink() would blame that for a missing file.
	if (access(path, F_OK) || (unlink(path) == 0 && sync_dir_of(path)))
		return 0;
	return fail(error, "cannot remove %s: %s", path, strerror(errno));
}

char *state_dir_writable_path(const char *prefix, const char *name, struct error *error)
{
	bool is_made = mkdir(state_dir(), S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH) == 0;
	bool exists = is_made ? sync_dir_of(state_dir()) : errno == EEXIST;
	AUTO_FREE char *dir = exists ? realpath(state_dir(), NULL) : NULL;

	if (dir && access(dir, W_OK) == 0)
		return format_text("%s/%s%s", dir, prefix, name);
	fail(error, "cannot write in %s: %s; set WEIR_STATE_DIR to another folder", state_dir(),
	     strerror(errno));
	return NULL;
}
