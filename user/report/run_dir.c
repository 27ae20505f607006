#include "report/run_dir.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/memory.h"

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

bool agent_listens(void)
{
	struct sockaddr_un address = run_dir_socket(STATUS_SOCKET);
	AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	// Such looks fill the backlog of one that is stuck.
	return connection >= 0 &&
	       (connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0 ||
		errno == EAGAIN);
}

json_t *agent_ask_status(void)
{
	struct sockaddr_un address = run_dir_socket(STATUS_SOCKET);
	struct timeval patience = { .tv_sec = 1 };
	AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (connection < 0 ||
	    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    connect(connection, (struct sockaddr *)&address, sizeof(address)))
		return NULL;

	FILE *stream = must_exist(fdopen(take_fd(&connection), "r"));
	json_t *status = json_loadf(stream, 0, NULL);

	fclose(stream);
	return status;
}
