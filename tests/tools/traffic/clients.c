// The commands that send through ordinary sockets.
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

static char payload[MAX_PAYLOAD_BYTES];

int open_client(const struct options *options, int type, const union address *source)
{
	int client = must(socket(source->any.sa_family, type, 0), "open a socket");
	struct timeval patience = { (time_t)(options->timeout_ms / 1000),
				    (suseconds_t)(options->timeout_ms % 1000 * 1000) };

	// IPv6 does not count the addresses of a local route as this host's own.
	if (source->any.sa_family == AF_INET6)
		set_socket_option(client, IPPROTO_IPV6, IPV6_FREEBIND, 1);
	setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	must(bind(client, &source->any, sizeof(*source)), "bind to the source");
	return client;
}

static bool send_from(int client, union address source, union address target, size_t bytes)
{
	union {
		char space[CMSG_SPACE(sizeof(struct in6_pktinfo))];
		struct cmsghdr header;
	} control = { 0 };
	struct msghdr message = { .msg_name = &target,
				  .msg_namelen = sizeof(target),
				  .msg_iov = &(struct iovec){ payload, bytes },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	if (source.any.sa_family == AF_INET) {
		struct in_pktinfo info = { .ipi_spec_dst = source.v4.sin_addr };

		control.header = (struct cmsghdr){ CMSG_LEN(sizeof(info)), IPPROTO_IP, IP_PKTINFO };
		memcpy(CMSG_DATA(&control.header), &info, sizeof(info));
	} else {
		struct in6_pktinfo info = { .ipi6_addr = source.v6.sin6_addr };

		control.header =
			(struct cmsghdr){ CMSG_LEN(sizeof(info)), IPPROTO_IPV6, IPV6_PKTINFO };
		memcpy(CMSG_DATA(&control.header), &info, sizeof(info));
	}
	return sendmsg(client, &message, 0) >= 0;
}

void run_send(const struct options *options)
{
	union address target = address_of_target(options), first = address_of_source(options, 0);
	AUTO_CLOSE int client = open_client(options, SOCK_DGRAM, &first);
	bool v4 = target.any.sa_family == AF_INET;
	struct pacer pacer = pacer_start(options);
	uint64_t sent = 0;

	// Without this, a datagram that a queue drops is reported as sent.
	if (options->retry)
		set_socket_option(client, v4 ? IPPROTO_IP : IPPROTO_IPV6,
				  v4 ? IP_RECVERR : IPV6_RECVERR, 1);
	if (options->segments > 1)
		set_socket_option(client, SOL_UDP, UDP_SEGMENT, (int)options->bytes);
	while (pacer_await_turn(&pacer)) {
		union address source = address_of_source(options, pacer.turns - 1);
		bool done;

		memcpy(payload, &pacer.turns, sizeof(pacer.turns));
		do
			done = send_from(client, source, target,
					 options->bytes * options->segments);
		while (!done && pacer_should_retry(&pacer));
		if (done)
			sent += options->segments;
		else if (errno != ENOBUFS && pacer_has_time(&pacer))
			err(EXIT_FAILURE, "cannot send");
	}
	printf("sent=%" PRIu64 " ms=%" PRIu64 "\n", sent, (now_ns() - pacer.start_ns) / NS_PER_MS);
}

static bool is_answered(const struct options *options, uint64_t index)
{
	union address target = address_of_target(options),
		      source = address_of_source(options, index);
	AUTO_CLOSE int client =
		open_client(options, options->tcp ? SOCK_STREAM : SOCK_DGRAM, &source);
	ssize_t bytes = (ssize_t)options->bytes;

	return connect(client, &target.any, sizeof(target)) == 0 &&
	       send(client, payload, options->bytes, MSG_NOSIGNAL) == bytes &&
	       recv(client, payload, options->bytes, MSG_WAITALL) == bytes;
}

void run_ask(const struct options *options)
{
	struct pacer pacer = pacer_start(options);
	uint64_t answered = 0, unanswered = 0, rejected = 0;

	while (pacer_await_turn(&pacer)) {
		errno = 0;
		if (is_answered(options, pacer.turns - 1))
			answered++;
		else if (errno != EINTR)
			unanswered++;
		rejected += errno == ECONNREFUSED || errno == EHOSTUNREACH || errno == EACCES;
	}
	printf("answered=%" PRIu64 " unanswered=%" PRIu64 " rejected=%" PRIu64 "\n", answered,
	       unanswered, rejected);
}

void run_stream(const struct options *options)
{
	union address target = address_of_target(options), source = address_of_source(options, 0);
	AUTO_CLOSE int client = open_client(options, SOCK_STREAM, &source);
	struct pacer pacer = pacer_start(options);
	uint64_t sent_bytes = 0;

	must(connect(client, &target.any, sizeof(target)), "connect");
	while (pacer_await_turn(&pacer))
		sent_bytes +=
			(uint64_t)must(send(client, payload, options->bytes, MSG_NOSIGNAL), "send");
	// The server closes once it has read everything.
	shutdown(client, SHUT_WR);
	must(recv(client, payload, 1, 0), "finish the transfer");
	printf("sent_bytes=%" PRIu64 " ms=%" PRIu64 "\n", sent_bytes,
	       (now_ns() - pacer.start_ns) / NS_PER_MS);
}
