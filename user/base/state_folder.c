#include "base/state_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define DEFAULT_STATE_FOLDER "/var/lib/weir"

// A weir with a run folder of its own is one of several on the host.
const char *state_folder(void)
{
	static const char *const variables[] = { "WEIR_STATE_DIR", "WEIR_RUN_DIR" };

	for (size_t i = 0; i < ARRAY_LENGTH(variables); i++) {
		const char *folder = getenv(variables[i]);

		if (folder && folder[0])
			return folder;
	}
	return DEFAULT_STATE_FOLDER;
}

static bool sync_folder_of(const char *path)
{
	AUTO_FREE char *copy = format_text("%s", path);
	AUTO_CLOSE int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return folder >= 0 && fsync(folder) == 0;
}

int state_folder_replace(const char *path, struct bytes content, enum durability durability,
			 struct error *error)
{
	bool syncs = durability == OUTLASTS_POWER_CUT;
	AUTO_FREE char *draft = format_text("%s.new", path);
	AUTO_CLOSE int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
				   S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);

	if (file >= 0 && file_write_all(file, content) && (!syncs || fdatasync(file) == 0) &&
	    rename(draft, path) == 0 && (!syncs || sync_folder_of(path)))
		return 0;
	fail(error, "cannot write %s: %s", path, strerror(errno));
	unlink(draft);
	return -1;
}

int state_folder_remove(const char *path, struct error *error)
{
	// On a filesystem that is read-only, unlink() would blame that for a missing file.
	if (access(path, F_OK) || (unlink(path) == 0 && sync_folder_of(path)))
		return 0;
	return fail(error, "cannot remove %s: %s", path, strerror(errno));
}

char *state_folder_writable_path(const char *prefix, const char *name, struct error *error)
{
	bool is_made = mkdir(state_folder(), S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH) == 0;
	bool exists = is_made ? sync_folder_of(state_folder()) : errno == EEXIST;
	AUTO_FREE char *folder = exists ? realpath(state_folder(), NULL) : NULL;

	if (folder && access(folder, W_OK) == 0)
		return format_text("%s/%s%s", folder, prefix, name);
	fail(error, "cannot write in %s: %s; set WEIR_STATE_DIR to another folder", state_folder(),
	     strerror(errno));
	return NULL;
}
