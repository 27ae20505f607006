#include "web/clients.h"

#include <string.h>
#include <sys/param.h>
#include <sys/select.h>

#include "base/clock.h"

enum { MAX_CLIENTS = 64, CLIENT_BYTES = 32 << 10, MAX_UNSENT_BYTES = 16 << 20 };
// From a connection's start or its last whole request. The library's own limit would start again
// with each byte.
#define CLIENT_PATIENCE_NS (30 * NS_PER_SECOND)
// The pause after one client displaces another. In a crowd, each has MAX_CLIENTS of these in which
// to make its request.
enum { DISPLACEMENT_PAUSE_US = 2000 };

// In the order of their last requests.
static struct client {
	struct MHD_Connection *connection;
	uint64_t asked_ns;
	const struct MHD_Response *unsent; // or null; clients may share one
	size_t unsent_bytes;
} clients[MAX_CLIENTS];
static size_t client_count;

// Returns false if it is not listed, having been dropped.
static bool unlist(const struct MHD_Connection *connection)
{
	for (size_t i = 0; i < client_count; i++) {
		if (clients[i].connection == connection) {
			memmove(&clients[i], &clients[i + 1],
				(--client_count - i) * sizeof(*clients));
			return true;
		}
	}
	return false;
}

// The library finds the socket shut, and frees the connection.
static void drop(struct MHD_Connection *connection)
{
	shutdown(
		MHD(get_connection_info)(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
		SHUT_RDWR);
	unlist(connection);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
			  enum MHD_ConnectionNotificationCode change)
{
	(void)context, (void)state;
	if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
		unlist(connection);
		return;
	}
	if (client_count == MAX_CLIENTS) {
		drop(clients[0].connection);
		usleep(DISPLACEMENT_PAUSE_US);
	}
	clients[client_count++] = (struct client){ connection, .asked_ns = monotonic_ns() };
}

static void on_sent(void *context, struct MHD_Connection *connection, void **state,
		    enum MHD_RequestTerminationCode how)
{
	(void)context, (void)state, (void)how;
	for (size_t i = 0; i < client_count; i++)
		if (clients[i].connection == connection)
			clients[i] = (struct client){ connection, .asked_ns = clients[i].asked_ns };
}

static bool shares_with_later(size_t index)
{
	for (size_t i = index + 1; i < client_count; i++)
		if (clients[i].unsent == clients[index].unsent)
			return true;
	return false;
}

enum MHD_Result clients_respond(struct MHD_Connection *connection, unsigned status,
				struct MHD_Response *response, size_t body_bytes)
{
	size_t unsent_bytes = body_bytes;

	if (!unlist(connection))
		return MHD_NO;
	clients[client_count++] =
		(struct client){ connection, monotonic_ns(), response, body_bytes };
	for (size_t i = client_count - 1; i--;) {
		if (!clients[i].unsent || shares_with_later(i))
			continue;
		unsent_bytes += clients[i].unsent_bytes;
		if (unsent_bytes > MAX_UNSENT_BYTES)
			drop(clients[i].connection);
	}
	return MHD(queue_response)(connection, status, response);
}

static void accept_one(struct MHD_Daemon *daemon, int listener)
{
	struct sockaddr_storage address;
	socklen_t bytes = sizeof(address);
	int fd = accept4(listener, (struct sockaddr *)&address, &bytes, SOCK_NONBLOCK);

	if (fd >= 0)
		MHD(add_connection)(daemon, fd, (struct sockaddr *)&address, bytes);
}

// Returns the milliseconds until it is to be called again.
static uint64_t drop_overdue(void)
{
	uint64_t now_ns = monotonic_ns();

	while (client_count && now_ns - clients[0].asked_ns >= CLIENT_PATIENCE_NS)
		drop(clients[0].connection);
	return (CLIENT_PATIENCE_NS - (client_count ? now_ns - clients[0].asked_ns : 0)) /
		       NS_PER_MS +
	       1;
}

// The library can listen on one socket only, so this loop accepts for it. Its epoll mode would miss
// the end of a stream that comes together with the last bytes.
void clients_serve(const struct http_endpoint *endpoint, MHD_AccessHandlerCallback on_request,
		   void *context)
{
	struct MHD_Daemon *daemon = must_exist(
		MHD(start_daemon)(MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, context,
				  MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CLIENT_BYTES,
				  MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
				  MHD_OPTION_NOTIFY_COMPLETED, on_sent, NULL, MHD_OPTION_END));

	for (;;) {
		fd_set readable = { 0 }, writable = { 0 }, failed = { 0 };
		MHD_UNSIGNED_LONG_LONG wait_ms = drop_overdue(), library_wait_ms = 0;

		if (MHD(get_timeout)(daemon, &library_wait_ms))
			wait_ms = MIN(wait_ms, library_wait_ms);

		struct timeval wait = { (time_t)(wait_ms / 1000),
					(suseconds_t)(wait_ms % 1000 * 1000) };

		MHD(get_fdset2)(daemon, &readable, &writable, &failed, NULL, FD_SETSIZE);
		vector_for_each(listener, &endpoint->sockets)
			FD_SET(*listener, &readable);
		if (select(FD_SETSIZE, &readable, &writable, &failed, &wait) < 0)
			continue;
		MHD(run_from_select)(daemon, &readable, &writable, &failed);
		vector_for_each(listener, &endpoint->sockets)
			if (FD_ISSET(*listener, &readable))
				accept_one(daemon, *listener);
	}
}
