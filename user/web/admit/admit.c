#include "web/admit/admit.h"

#include <errno.h>
#include <unistd.h>

#include "agent/log.h"
#include "base/unix_socket.h"
#include "datapath/load/kernel.h"
#include "report/run_dir.h"
#include "web/admit/askers.h"
#include "web/admit/generation.h"
#include "web/admit/server.h"
#include "web/supervisor.h"

static const struct endpoint_option admit_option = {
	"--admit",
	"a path or ADDRESS:PORT; write /run/weir/admit.sock, 127.0.0.1:9748 or [::1]:9748",
};

static const struct supervised_server admit_server = {
	SUPERVISED_ADMIT_SERVER,
	.process_name = "weir-ask",
	.name = "admit server",
	.option = "--admit",
	.loss = "no request that is asked about is limited",
	// Requests wait meanwhile.
	.longest_pause_s = 1,
	.prepare = askers_prepare,
	.serve = admit_server_run,
	.read = generations_serve,
};

static const char *socket_path;

static int listen_at_path(struct http_endpoint *endpoint, const char *path, gid_t group,
			  struct error *error)
{
	if (unix_socket_is_abandoned(path))
		unlink(path);
	if (access(path, F_OK) == 0)
		return fail(
			error,
			"--admit: %s is in use, or is no socket; remove it, or choose another path",
			path);

	int listener = unix_socket_make(path, SOCK_STREAM, SOMAXCONN, group, error);

	if (listener < 0)
		return -1;
	*vector_append(&endpoint->sockets) = listener;
	socket_path = path;
	return 0;
}

// An asker can name any client, and so use up its budget or get it banned.
static int listen_at_address(struct http_endpoint *endpoint, struct error *error)
{
	bool is_local = true;

	if (http_endpoint_listen(endpoint, error))
		return -1;
	vector_for_each(listener, &endpoint->sockets) {
		struct sockaddr_storage local = { 0 };
		struct prefix address;

		getsockname(*listener, (struct sockaddr *)&local, &(socklen_t){ sizeof(local) });
		prefix_of_socket_address((struct sockaddr *)&local, &address);
		if (!prefix_first(&address))
			return fail_invalid(
				error,
				"--admit: on every address, anyone could ask in any "
				"client's name; write 127.0.0.1:%u, or one private address",
				endpoint->port);
		is_local &= prefix_is_loopback(&address);
	}
	if (!is_local)
		log_line(
			"warning: whoever can reach %s can ask in any client's name, and so get it "
			"refused or banned; let only your proxies reach port %u",
			endpoint->host, endpoint->port);
	return 0;
}

int admit_start(const char *place, const char *group_name, struct error *error)
{
	CLEANUP(http_endpoint_close) struct http_endpoint endpoint = { 0 };
	bool is_path = strchr(place, '/') && !strstr(place, "://");
	gid_t group;

	if ((!is_path && http_endpoint_parse(&admit_option, place, &endpoint, error)) ||
	    group_find(group_name, &group, error))
		return -1;
	if (group_name && !is_path)
		return fail_invalid(error,
				    "--admit-group cannot guard a port; give --admit a path, "
				    "like /run/weir/admit.sock");
	if (kernel_check_privileges(error))
		return -1;
	if (!supervisor_is_possible(&admit_server))
		return 0;

	// The supervisor inherits it.
	AUTO_CLOSE int lock = run_dir_lock(ADMIT_LOCK, error);

	if (lock < 0 ||
	    (is_path ? listen_at_path(&endpoint, place, group, error)
		     : listen_at_address(&endpoint, error)) ||
	    supervisor_start(&admit_server, &endpoint, error))
		return -1;
	log_line("answering whether to admit requests at %s", place);
	return 0;
}

void admit_tidy(void)
{
	if (socket_path)
		unlink(socket_path);
}
