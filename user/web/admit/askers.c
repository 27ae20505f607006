#include "web/admit/askers.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/loop.h"

// A proxy opens a connection for each request that waits in a queue.
enum { MAX_FDS = 65536, SPARE_FDS = 32 };
enum { READ_BYTES = 64 << 10, MAX_UNREAD_BYTES = 64 << 20, ACCEPTS_PER_WAKE = 64 };

struct asker {
	struct reply reply; // first, so that it leads back here
	TAILQ_ENTRY(asker) by_last_request;
	TAILQ_ENTRY(asker) in_round;
	int fd;
	struct client_address address;
	struct event *readable;
	struct event *resumed; // ends a wait for a queue's slot, or for room in the socket
	struct buffer unread;
	size_t seen_bytes; // of those, in which no head ends
	bool is_in_round;  // it has bytes that have not been looked at
	bool is_closing;
};

TAILQ_HEAD(asker_list, asker);

static struct {
	struct event_base *loop;
	struct asker_list all;
	struct asker_list round;
	size_t count;
	size_t max_count;
	size_t unread_bytes;
} askers;

static void consume(struct asker *asker, size_t bytes)
{
	askers.unread_bytes -= bytes;
	asker->seen_bytes = 0;
	buffer_consume(&asker->unread, bytes);
}

static void set_in_round(struct asker *asker, bool is_in_round)
{
	if (is_in_round && !asker->is_in_round)
		TAILQ_INSERT_TAIL(&askers.round, asker, in_round);
	if (!is_in_round && asker->is_in_round)
		TAILQ_REMOVE(&askers.round, asker, in_round);
	asker->is_in_round = is_in_round;
}

static void drop(struct asker *asker)
{
	TAILQ_REMOVE(&askers.all, asker, by_last_request);
	askers.count--;
	set_in_round(asker, false);
	consume(asker, asker->unread.bytes);
	buffer_free(&asker->reply.text);
	event_free(asker->resumed);
	event_close(asker->readable);
	free(asker);
}

// A proxy that fails open would let a dropped request jump its queue.
static void make_room(void)
{
	for (struct asker *asker = TAILQ_FIRST(&askers.all), *next;
	     asker && (askers.count > askers.max_count || askers.unread_bytes > MAX_UNREAD_BYTES);
	     asker = next) {
		next = TAILQ_NEXT(asker, by_last_request);
		if (askers.count > askers.max_count ? !asker->reply.wait_ns
						    : asker->unread.bytes > 0)
			drop(asker);
	}
}

static void on_resumed(evutil_socket_t fd, short what, void *context);

// Reads nothing more until the reply has been sent: after its wait, or else when there is room.
static void hold(struct asker *asker)
{
	uint64_t wait_ns = asker->reply.wait_ns;
	struct timeval wait = { (time_t)(wait_ns / NS_PER_SECOND),
				(suseconds_t)(wait_ns % NS_PER_SECOND / 1000) };

	event_del(asker->readable);
	event_assign(asker->resumed, askers.loop, asker->fd, wait_ns ? 0 : EV_WRITE, on_resumed,
		     asker);
	event_add(asker->resumed, wait_ns ? &wait : NULL);
}

// After the last reply, the rest is read and thrown away. Closing with it unread would send a
// reset, which can overtake the reply.
static void send_reply(struct asker *asker)
{
	struct reply *reply = &asker->reply;
	ssize_t sent = reply->wait_ns
			       ? 0
			       : send(asker->fd, reply->text.data, reply->text.bytes, MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN) {
		drop(asker);
		return;
	}
	buffer_consume(&reply->text, (size_t)MAX(sent, 0));
	if (reply->text.bytes) {
		hold(asker);
		return;
	}
	asker->is_closing = !reply->keeps_alive;
	if (asker->is_closing) {
		consume(asker, asker->unread.bytes);
		shutdown(asker->fd, SHUT_WR);
	}
	set_in_round(asker, asker->unread.bytes > 0);
}

static void on_resumed(evutil_socket_t fd, short what, void *context)
{
	struct asker *asker = context;

	(void)fd, (void)what;
	asker->reply.wait_ns = 0;
	event_add(asker->readable, NULL);
	send_reply(asker);
}

// Returns 0 if its first request has not all come.
static size_t first_head_bytes(struct asker *asker)
{
	const struct buffer *unread = &asker->unread;
	size_t bytes = asking_head_bytes(unread->data, unread->bytes, asker->seen_bytes);

	asker->seen_bytes = unread->bytes;
	return !bytes && unread->bytes > MAX_HEAD_BYTES ? unread->bytes : bytes;
}

// Each asker that has sent a request gets one answer. Sending them together wakes a proxy once.
static void answer_round(round_handler *on_round, void *context)
{
	AUTO_VECTOR(struct exchange) exchanges = { 0 };

	for (struct asker *asker = TAILQ_FIRST(&askers.round), *next; asker; asker = next) {
		struct span head = { asker->unread.data, first_head_bytes(asker) };

		next = TAILQ_NEXT(asker, in_round);
		if (head.bytes)
			*vector_append(&exchanges) =
				(struct exchange){ head, &asker->address, &asker->reply };
		set_in_round(asker, false);
	}
	on_round(context, exchanges.items, exchanges.count);
	vector_for_each(exchange, &exchanges) {
		struct asker *asker = (struct asker *)exchange->reply;

		consume(asker, exchange->head.bytes);
		TAILQ_REMOVE(&askers.all, asker, by_last_request);
		TAILQ_INSERT_TAIL(&askers.all, asker, by_last_request);
		send_reply(asker);
	}
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	static char data[READ_BYTES];
	struct asker *asker = context;

	(void)what;
	if (asker->is_in_round)
		return;

	ssize_t bytes = recv(fd, data, sizeof(data), 0);

	if (!bytes || (bytes < 0 && errno != EAGAIN)) {
		drop(asker);
	} else if (bytes > 0 && !asker->is_closing) {
		buffer_add(&asker->unread, data, (size_t)bytes);
		askers.unread_bytes += (size_t)bytes;
		set_in_round(asker, true);
		make_room();
	}
}

static struct client_address address_of(const struct sockaddr_storage *remote)
{
	struct prefix prefix = prefix_of_bytes(FAMILY_V4, &(uint32_t){ htonl(INADDR_LOOPBACK) });
	struct packet packet;

	if (remote->ss_family != AF_UNIX)
		prefix_of_socket_address((const struct sockaddr *)remote, &prefix);
	prefix_to_fields(&prefix, &packet, FIELD_SOURCE_HIGH);
	return (struct client_address){ packet.field[FIELD_SOURCE_HIGH],
					packet.field[FIELD_SOURCE_LOW], prefix.family,
					.is_named = true };
}

static void on_connection(evutil_socket_t listener, short what, void *context)
{
	(void)what, (void)context;
	for (int i = 0; i < ACCEPTS_PER_WAKE; i++) {
		struct sockaddr_storage remote = { 0 };
		socklen_t bytes = sizeof(remote);
		int fd = accept4(listener, (struct sockaddr *)&remote, &bytes, SOCK_NONBLOCK);

		if (fd < 0)
			return;

		struct asker *asker = allocate_zeroed(1, sizeof(*asker));

		if (remote.ss_family != AF_UNIX)
			setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
		asker->fd = fd;
		asker->address = address_of(&remote);
		asker->readable = loop_watch(askers.loop, fd, on_readable, asker);
		asker->resumed = must_exist(evtimer_new(askers.loop, on_resumed, asker));
		TAILQ_INSERT_TAIL(&askers.all, asker, by_last_request);
		askers.count++;
		make_room();
	}
}

void askers_prepare(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, MAX_FDS);
	setrlimit(RLIMIT_NOFILE, &limit);
	askers.max_count = MAX(limit.rlim_cur, 2UL * SPARE_FDS) - SPARE_FDS;
}

void askers_serve(struct event_base *loop, const struct http_endpoint *endpoint,
		  round_handler *on_round, void *context)
{
	askers.loop = loop;
	TAILQ_INIT(&askers.all);
	TAILQ_INIT(&askers.round);
	vector_for_each(listener, &endpoint->sockets) {
		listen(*listener, SOMAXCONN);
		loop_watch(loop, *listener, on_connection, NULL);
	}
	// EVLOOP_NONBLOCK alone would go on for as long as anything was readable.
	while (event_base_loop(
		       loop, EVLOOP_ONCE | (TAILQ_EMPTY(&askers.round) ? 0 : EVLOOP_NONBLOCK)) == 0)
		if (!TAILQ_EMPTY(&askers.round))
			answer_round(on_round, context);
}
