#include "web/admit/askers.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/loop.h"

// A proxy opens a connection for each request that waits in a queue.
enum { MAX_DESCRIPTORS = 65536, SPARE_DESCRIPTORS = 32 };
enum { READ_BYTES = 64 << 10, MAX_UNREAD_BYTES = 64 << 20, ACCEPTS_PER_WAKE = 64 };

struct asker {
	TAILQ_ENTRY(asker) by_last_request;
	int fd;
	struct client_address address;
	struct event *readable;
	struct event *resumed; // ends a wait for a queue's slot, or for room in the socket
	struct buffer unread;
	size_t seen_bytes; // of those, in which no head ends
	struct buffer unsent;
	bool is_queued;
	bool has_last_reply;
};

static struct {
	struct event_base *loop;
	head_handler *on_head;
	void *context;
	TAILQ_HEAD(, asker) all;
	size_t count;
	size_t max_count;
	size_t unread_bytes;
	struct reply reply;
} askers;

// Takes a copy of the bytes, which may be the end of those that it has.
static void set_unread(struct asker *asker, struct span rest)
{
	struct buffer unread = { 0 };

	if (rest.bytes)
		buffer_add(&unread, rest.start, rest.bytes);
	askers.unread_bytes += rest.bytes - asker->unread.bytes;
	buffer_free(&asker->unread);
	asker->unread = unread;
}

static void drop(struct asker *asker)
{
	TAILQ_REMOVE(&askers.all, asker, by_last_request);
	askers.count--;
	set_unread(asker, (struct span){ 0 });
	buffer_free(&asker->unsent);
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
		if (askers.count > askers.max_count ? !asker->is_queued : asker->unread.bytes > 0)
			drop(asker);
	}
}

static void on_resumed(evutil_socket_t fd, short what, void *context);

// Reads nothing more until the text has been sent: after the wait, or else when there is room.
static void hold(struct asker *asker, const char *text, size_t bytes, uint64_t wait_ns)
{
	struct timeval wait = { (time_t)(wait_ns / NS_PER_SECOND),
				(suseconds_t)(wait_ns % NS_PER_SECOND / 1000) };

	buffer_add(&asker->unsent, text, bytes);
	asker->is_queued = wait_ns > 0;
	event_del(asker->readable);
	event_assign(asker->resumed, askers.loop, asker->fd, wait_ns ? 0 : EV_WRITE, on_resumed,
		     asker);
	event_add(asker->resumed, wait_ns ? &wait : NULL);
}

// After the last reply, the rest is read and thrown away. Closing with it unread would send a
// reset, which can overtake the reply.
static void send_reply(struct asker *asker, const struct buffer *text)
{
	ssize_t sent = send(asker->fd, text->data, text->bytes, MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN)
		asker->has_last_reply = true;
	else if (sent < (ssize_t)text->bytes)
		hold(asker, text->data + MAX(sent, 0), text->bytes - (size_t)MAX(sent, 0), 0);
	if (asker->has_last_reply && !asker->unsent.bytes)
		shutdown(asker->fd, SHUT_WR);
}

static void answer(struct asker *asker, struct span head)
{
	struct reply *reply = &askers.reply;

	*reply = (struct reply){ .text = { reply->text.data, 0, reply->text.capacity } };
	askers.on_head(askers.context, head, &asker->address, reply);
	asker->has_last_reply = !reply->keeps_alive;
	TAILQ_REMOVE(&askers.all, asker, by_last_request);
	TAILQ_INSERT_TAIL(&askers.all, asker, by_last_request);
	if (reply->wait_ns)
		hold(asker, reply->text.data, reply->text.bytes, reply->wait_ns);
	else
		send_reply(asker, &reply->text);
}

// `input` is all that the asker has sent and has had no answer to.
static void answer_all(struct asker *asker, struct span input)
{
	while (input.bytes && !asker->unsent.bytes && !asker->has_last_reply) {
		size_t bytes = asking_head_bytes(input.start, input.bytes, asker->seen_bytes);

		if (!bytes && input.bytes <= MAX_HEAD_BYTES) {
			asker->seen_bytes = input.bytes;
			break;
		}
		bytes = bytes ? bytes : input.bytes;
		asker->seen_bytes = 0;
		answer(asker, (struct span){ input.start, bytes });
		input = (struct span){ input.start + bytes, input.bytes - bytes };
	}
	if (asker->has_last_reply)
		input.bytes = 0;
	if (input.bytes != asker->unread.bytes)
		set_unread(asker, input);
}

static void on_resumed(evutil_socket_t fd, short what, void *context)
{
	struct asker *asker = context;
	CLEANUP(buffer_free) struct buffer text = asker->unsent;

	(void)fd, (void)what;
	asker->unsent = (struct buffer){ 0 };
	asker->is_queued = false;
	event_add(asker->readable, NULL);
	send_reply(asker, &text);
	answer_all(asker, (struct span){ asker->unread.data, asker->unread.bytes });
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	static char data[READ_BYTES];
	struct asker *asker = context;
	ssize_t bytes = recv(fd, data, sizeof(data), 0);

	(void)what;
	if (bytes <= 0) {
		if (!bytes || errno != EAGAIN)
			drop(asker);
		return;
	}

	struct span input = { data, (size_t)bytes };

	if (asker->unread.bytes) {
		buffer_add(&asker->unread, data, input.bytes);
		askers.unread_bytes += input.bytes;
		input = (struct span){ asker->unread.data, asker->unread.bytes };
	}
	answer_all(asker, input);
	make_room();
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
		asker->readable = must_exist(
			event_new(askers.loop, fd, EV_READ | EV_PERSIST, on_readable, asker));
		asker->resumed = must_exist(evtimer_new(askers.loop, on_resumed, asker));
		event_add(asker->readable, NULL);
		TAILQ_INSERT_TAIL(&askers.all, asker, by_last_request);
		askers.count++;
		make_room();
	}
}

void askers_prepare(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, MAX_DESCRIPTORS);
	setrlimit(RLIMIT_NOFILE, &limit);
	askers.max_count = MAX(limit.rlim_cur, 2UL * SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS;
}

void askers_serve(struct event_base *loop, const struct http_endpoint *endpoint,
		  head_handler *on_head, void *context)
{
	askers.loop = loop;
	askers.on_head = on_head;
	askers.context = context;
	TAILQ_INIT(&askers.all);
	vector_for_each(listener, &endpoint->sockets) {
		listen(*listener, SOMAXCONN);
		event_add(must_exist(event_new(loop, *listener, EV_READ | EV_PERSIST, on_connection,
					       NULL)),
			  NULL);
	}
}
