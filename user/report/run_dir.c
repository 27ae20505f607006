#include "report/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define DEFAULT_RUN_DIR "/run/weir"

const char *run_dir(void)
{
	const char *dir = getenv("WEIR_RUN_DIR");

	return dir && dir[0] ? dir : DEFAULT_RUN_DIR;
}

struct sockaddr_un run_dir_socket(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", run_dir(), name) >=
	    (int)sizeof(address.sun_path))
		address.sun_path[0] = '\0';
	return address;
}

int run_dir_lock(const char *name, struct error *error)
{
	const char *dir = run_dir();
	AUTO_FREE char *path = format_text("%s/%s", dir, name);
	bool has_dir =
		mkdir(dir, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH) == 0 || errno == EEXIST;
	AUTO_CLOSE int lock =
		has_dir ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR)
			: -1;

	if (lock < 0)
		return fail(error, "cannot write in %s: %s; set WEIR_RUN_DIR to another folder",
			    dir, strerror(errno));
	// Earlier versions know only the first kind. The second can be looked at without taking it.
	if (flock(lock, LOCK_EX | LOCK_NB) ||
	    fcntl(lock, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }))
		return fail(error, "an agent is already running (it holds %s); stop that one first",
			    path);
	return take_fd(&lock);
}

bool run_dir_is_locked(const char *name)
{
	AUTO_FREE char *path = format_text("%s/%s", run_dir(), name);
	AUTO_CLOSE int file = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };

	return file >= 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
