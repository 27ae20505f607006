#include "base/unix_socket.h"

#include <errno.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

int group_find(const char *name, gid_t *group, struct error *error)
{
	const struct group *found = name ? getgrnam(name) : NULL;

	*group = found ? found->gr_gid : NO_GROUP;
	return name && !found
		       ? fail_invalid(error, "there is no group '%s'; make it with groupadd", name)
		       : 0;
}

// Returns false if the path does not fit.
static bool set_address(struct sockaddr_un *address, const char *path)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return snprintf(address->sun_path, sizeof(address->sun_path), "%s", path) <
	       (int)sizeof(address->sun_path);
}

int unix_socket_make(const char *path, int type, int backlog, gid_t group, struct error *error)
{
	struct sockaddr_un address;

	if (!set_address(&address, path))
		return fail_invalid(
			error, "%s is too long a path for a socket; choose a shorter one", path);

	AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	mode_t previous_mask = umask(group == NO_GROUP ? S_IXUSR | S_IRWXG | S_IRWXO
						       : S_IXUSR | S_IXGRP | S_IRWXO);
	bool is_bound = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;

	umask(previous_mask);
	if (!is_bound || (group != NO_GROUP && lchown(path, (uid_t)-1, group)) ||
	    (type == SOCK_STREAM && listen(fd, backlog)))
		return fail(error, "cannot make %s: %s", path, strerror(errno));
	return take_fd(&fd);
}

bool unix_socket_is_abandoned(const char *path)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	struct stat file;

	return fd >= 0 && lstat(path, &file) == 0 && S_ISSOCK(file.st_mode) &&
	       set_address(&address, path) &&
	       connect(fd, (struct sockaddr *)&address, sizeof(address)) && errno == ECONNREFUSED;
}
