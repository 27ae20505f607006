// The answer does not depend on the request, so none is parsed: a client is answered at its first
// bytes, and has a fixed time and a fixed share of descriptors whatever it does.
#include "agent/busy.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>
#include <sys/queue.h>

#include "agent/log.h"
#include "base/loop.h"
#include "datapath/load/http_answers.h"

// Beyond MAX_CLIENTS, a new client displaces the oldest.
enum { MAX_CLIENTS = 512, BACKLOG = 4096, CLIENT_SECONDS = 5, DEFAULT_RETRY_AFTER_S = 30 };

struct client {
	TAILQ_ENTRY(client) by_age;
	struct busy_server *server;
	struct bufferevent *stream;
	struct event *deadline;
	struct diversion diversion;
	bool answered;
};

struct busy_server {
	struct event_base *loop;
	const struct agent_link *link;
	struct event *listeners[FAMILY_COUNT];
	uint16_t ports[FAMILY_COUNT];
	VECTOR(struct http_body) bodies;
	TAILQ_HEAD(, client) clients;
	size_t client_count;
};

void busy_load_bodies(struct busy_server *server, const struct texts *paths)
{
	vector_for_each(body, &server->bodies)
		free(body->text);
	server->bodies.count = 0;
	vector_for_each(path, paths) {
		struct http_body *body = vector_append(&server->bodies);
		struct error error;

		*body = http_body_read(*path, MAX_BUSY_BODY_BYTES, &error);
		if (!body->text)
			log_line("%s; busy answers have the default body", error.text);
	}
}

static void close_client(struct client *client)
{
	TAILQ_REMOVE(&client->server->clients, client, by_age);
	client->server->client_count--;
	bufferevent_free(client->stream);
	event_free(client->deadline);
	free(client);
}

static void answer(struct client *client, bool with_body)
{
	const struct diversion *why = &client->diversion;
	struct evbuffer *out = bufferevent_get_output(client->stream);
	size_t index = (size_t)why->busy_body - 1;
	unsigned status = why->is_rate ? STATUS_TOO_MANY : STATUS_UNAVAILABLE;
	struct http_body body = { 0 };
	AUTO_FREE char *default_text = NULL;
	struct http_answer answer;

	if (index < client->server->bodies.count)
		body = client->server->bodies.items[index];
	if (why->status)
		status = why->busy_body && !body.text ? http_status_without_fallback(why->status)
						      : why->status;
	if (!body.text) {
		body = http_body_of_status(status);
		default_text = body.text; // NOLINT(clang-analyzer-deadcode.DeadStores): it is freed
	}
	http_answer_render_head(status, &body, &answer);
	evbuffer_add(out, answer.head, answer.head_bytes);
	if (answer.has_retry_after)
		evbuffer_add_printf(out, "%u",
				    why->retry_after_s ? (unsigned)why->retry_after_s
						       : DEFAULT_RETRY_AFTER_S);
	evbuffer_add_printf(out, "\r\n\r\n");
	if (with_body)
		evbuffer_add(out, body.text, body.bytes);
	client->answered = true;
}

// The rest of the request is read and thrown away. Closing with it unread would send a reset,
// which can overtake the answer.
static void on_request(struct bufferevent *stream, void *context)
{
	struct client *client = context;
	struct evbuffer *in = bufferevent_get_input(stream);
	char method[sizeof("HEAD")] = "";

	evbuffer_copyout(in, method, sizeof(method) - 1);
	evbuffer_drain(in, evbuffer_get_length(in));
	if (!client->answered)
		answer(client, strcmp(method, "HEAD") != 0);
}

static void on_sent(struct bufferevent *stream, void *context)
{
	if (!(bufferevent_get_enabled(stream) & EV_READ))
		close_client(context);
	else if (((struct client *)context)->answered)
		shutdown(bufferevent_getfd(stream), SHUT_WR);
}

static void on_end(struct bufferevent *stream, short what, void *context)
{
	if ((what & BEV_EVENT_ERROR) || !evbuffer_get_length(bufferevent_get_output(stream)))
		close_client(context);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what;
	close_client(context);
}

// A diverted connection keeps the addresses and ports that the client gave it.
static struct packet packet_of_connection(int connection, const struct sockaddr *remote)
{
	struct sockaddr_storage local = { 0 };
	socklen_t bytes = sizeof(local);
	struct packet packet = { .transport = TRANSPORT_TCP };
	struct prefix address;

	getsockname(connection, (struct sockaddr *)&local, &bytes);
	packet.field[FIELD_SOURCE_PORT] = prefix_of_socket_address(remote, &address);
	prefix_to_fields(&address, &packet, FIELD_SOURCE_HIGH);
	packet.field[FIELD_DESTINATION_PORT] =
		prefix_of_socket_address((struct sockaddr *)&local, &address);
	prefix_to_fields(&address, &packet, FIELD_DESTINATION_HIGH);
	return packet;
}

// Takes one connection for each turn of the loop, so that a flood of new ones cannot delay the
// accepted clients or the agent's other work.
static void on_connection(evutil_socket_t listener, short what, void *context)
{
	struct busy_server *server = context;
	struct sockaddr_storage remote = { 0 };
	socklen_t bytes = sizeof(remote);
	int connection =
		accept4(listener, (struct sockaddr *)&remote, &bytes, SOCK_NONBLOCK | SOCK_CLOEXEC);

	(void)what;
	if (connection < 0)
		return;

	struct client *client = allocate_zeroed(1, sizeof(*client));
	struct packet packet = packet_of_connection(connection, (struct sockaddr *)&remote);

	if (server->client_count >= MAX_CLIENTS)
		close_client(TAILQ_FIRST(&server->clients));
	client->server = server;
	agent_link_find_diversion(server->link, &packet, &client->diversion);
	client->stream =
		must_exist(bufferevent_socket_new(server->loop, connection, BEV_OPT_CLOSE_ON_FREE));
	client->deadline = must_exist(evtimer_new(server->loop, on_deadline, client));
	TAILQ_INSERT_TAIL(&server->clients, client, by_age);
	server->client_count++;
	bufferevent_setcb(client->stream, on_request, on_sent, on_end, client);
	bufferevent_enable(client->stream, EV_READ);
	event_add(client->deadline, &(struct timeval){ .tv_sec = CLIENT_SECONDS });
}

static void listen_on_loopback(struct busy_server *server, enum family family)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET,
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_addr = in6addr_loopback };
	struct sockaddr *address =
		family == FAMILY_V4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6;
	socklen_t bytes = family == FAMILY_V4 ? sizeof(v4) : sizeof(v6);
	AUTO_CLOSE int listener =
		socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct prefix bound;
	int on = 1;

	// The address is only a name for the programs to find it by, so loopback may be down.
	if (listener < 0 || setsockopt(listener, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)) ||
	    bind(listener, address, bytes) || listen(listener, BACKLOG) ||
	    getsockname(listener, address, &bytes))
		return;
	server->ports[family] = prefix_of_socket_address(address, &bound);
	server->listeners[family] =
		loop_watch(server->loop, take_fd(&listener), on_connection, server);
}

struct busy_server *busy_start(struct event_base *loop, const struct agent_link *link,
			       struct error *error)
{
	struct busy_server *server = allocate_zeroed(1, sizeof(*server));

	server->loop = loop;
	server->link = link;
	TAILQ_INIT(&server->clients);
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		listen_on_loopback(server, family);
	if (server->ports[FAMILY_V4] || server->ports[FAMILY_V6])
		return server;
	fail(error, "cannot listen for busy answers: %s", strerror(errno));
	free(server);
	return NULL;
}

void busy_stop(struct busy_server *server)
{
	if (!server)
		return;
	for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, by_age);
		close_client(client);
	}
	for (int family = 0; family < FAMILY_COUNT; family++) {
		if (server->listeners[family])
			event_close(server->listeners[family]);
	}
	busy_load_bodies(server, &(struct texts){ 0 });
	free(server->bodies.items);
	free(server);
}

uint16_t busy_port(const struct busy_server *server, enum family family)
{
	return server ? server->ports[family] : 0;
}
