#include "report/run_dir.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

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
