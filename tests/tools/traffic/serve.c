// A server on one port of both families, over UDP and TCP.
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

enum { REPORT_EVERY_MS = 10, RECEIVE_BUFFER_BYTES = 4 << 20 };

struct server {
	const struct options *options;
	int events, udp, listener;
	FILE *log;
	uint64_t datagrams, connections, stream_bytes;
	char buffer[UINT16_MAX];
};

static int watch(const struct server *server, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	must(epoll_ctl(server->events, EPOLL_CTL_ADD, fd, &event), "watch a socket");
	return fd;
}

int open_server(const struct options *options, int type)
{
	union address any = { .v6 = { .sin6_family = AF_INET6,
				      .sin6_port = htons((uint16_t)options->port) } };
	int port = must(socket(AF_INET6, type, 0), "open a socket");

	set_socket_option(port, SOL_SOCKET, SO_REUSEADDR, 1);
	set_socket_option(port, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES);
	must(bind(port, &any.any, sizeof(any)), "bind to the port");
	if ((type & ~SOCK_NONBLOCK) == SOCK_STREAM)
		must(listen(port, SOMAXCONN), "listen");
	return port;
}

FILE *open_log(const struct options *options)
{
	FILE *log = options->log ? fopen(options->log, "we") : NULL;

	if (options->log && !log)
		err(EXIT_FAILURE, "cannot write %s", options->log);
	return log;
}

static void log_arrival(const struct server *server, const union address *peer, uint64_t turn)
{
	if (!server->log)
		return;
	fprintf(server->log, "%" PRIu64 " %u %" PRIu64 "\n", now_ns() / NS_PER_MS,
		ntohs(peer->v6.sin6_port), turn);
	must(fflush(server->log), "write the log");
}

static void take_datagram(struct server *server)
{
	union address peer = { .v6 = { 0 } };
	uint64_t turn;
	socklen_t peer_bytes = sizeof(peer);
	ssize_t bytes = recvfrom(server->udp, server->buffer, sizeof(server->buffer), 0, &peer.any,
				 &peer_bytes);

	if (bytes < 0)
		return;
	server->datagrams++;
	memcpy(&turn, server->buffer, sizeof(turn));
	log_arrival(server, &peer, turn);
	if (server->options->work_us)
		usleep((useconds_t)server->options->work_us);
	if (server->options->echo)
		sendto(server->udp, server->buffer, (size_t)bytes, 0, &peer.any, peer_bytes);
}

static void take_connection(struct server *server)
{
	union address peer = { .v6 = { 0 } };
	socklen_t peer_bytes = sizeof(peer);
	int connection = accept4(server->listener, &peer.any, &peer_bytes, SOCK_CLOEXEC);

	if (connection < 0)
		return;
	server->connections++;
	log_arrival(server, &peer, 0);
	watch(server, connection);
}

static void take_stream(struct server *server, int connection)
{
	ssize_t bytes = recv(connection, server->buffer, sizeof(server->buffer), 0);

	if (bytes <= 0) {
		close(connection);
		return;
	}
	server->stream_bytes += (uint64_t)bytes;
	if (server->options->echo)
		send(connection, server->buffer, (size_t)bytes, MSG_NOSIGNAL);
}

void replace_report(const struct options *options, const char *line)
{
	if (!options->report)
		errx(EXIT_FAILURE, "this command needs --report");

	AUTO_FREE char *draft = format_text("%s.draft", options->report);
	FILE *file = fopen(draft, "we");

	if (!file)
		err(EXIT_FAILURE, "cannot write %s", draft);
	fprintf(file, "%s\n", line);
	must(fclose(file), "write the report");
	must(rename(draft, options->report), "replace the report");
}

static void write_report(const struct server *server)
{
	AUTO_FREE char *line =
		format_text("datagrams=%" PRIu64 " connections=%" PRIu64 " stream_bytes=%" PRIu64,
			    server->datagrams, server->connections, server->stream_bytes);

	replace_report(server->options, line);
}

void run_serve(const struct options *options)
{
	struct server server = { .options = options,
				 .events = must(epoll_create1(EPOLL_CLOEXEC), "poll") };
	struct pacer pacer = pacer_start(options);
	uint64_t reported_ns = 0;
	bool report_is_stale = true;

	server.log = open_log(options);
	server.udp = watch(&server, open_server(options, SOCK_DGRAM | SOCK_NONBLOCK));
	server.listener = watch(&server, open_server(options, SOCK_STREAM | SOCK_NONBLOCK));
	while (pacer_has_time(&pacer)) {
		struct epoll_event event;

		if (report_is_stale && now_ns() - reported_ns >= REPORT_EVERY_MS * NS_PER_MS) {
			write_report(&server);
			reported_ns = now_ns();
			report_is_stale = false;
		}
		if (epoll_wait(server.events, &event, 1, report_is_stale ? REPORT_EVERY_MS : 1000) <
		    1)
			continue;
		report_is_stale = true;
		if (event.data.fd == server.udp)
			take_datagram(&server);
		else if (event.data.fd == server.listener)
			take_connection(&server);
		else
			take_stream(&server, event.data.fd);
	}
	write_report(&server);
	if (server.log)
		fclose(server.log);
}
