#include "web/clients.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <string.h>

#include "base/clock.h"

#define PATIENCE_NS (30 * NS_PER_SECOND)

enum { MAX_UNSENT_BYTES = 16 << 20 };

static const struct timeval sweep_interval = { .tv_sec = 1 };
// In a crowd, this gives each newcomer MAX_CLIENTS pauses in which to make its request.
static const struct timeval accept_pause = { .tv_usec = 2000 };

// evhttp does not say when it frees a stream, but freeing clears the callbacks. The stream itself
// lasts until this file's reference goes too.
static bool has_ended(struct bufferevent *stream)
{
	bufferevent_event_cb on_event;

	bufferevent_getcb(stream, NULL, NULL, &on_event, NULL);
	return !on_event;
}

static void hang_up(struct bufferevent *stream)
{
	bufferevent_trigger_event(stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
	bufferevent_disable(stream, EV_READ | EV_WRITE);
}

static struct bufferevent *take_out(struct clients *clients, size_t index)
{
	struct bufferevent *stream = clients->all[index].stream;

	memmove(&clients->all[index], &clients->all[index + 1],
		(--clients->count - index) * sizeof(struct client));
	return stream;
}

static void put_last(struct clients *clients, struct bufferevent *stream, const void *body,
		     size_t bytes)
{
	clients->all[clients->count++] = (struct client){ stream, monotonic_ns(), body, bytes };
}

static void drop(struct clients *clients, size_t index)
{
	struct bufferevent *stream = take_out(clients, index);

	hang_up(stream);
	bufferevent_decref(stream);
}

static void drop_finished(struct clients *clients)
{
	uint64_t now_ns = monotonic_ns();

	for (size_t i = clients->count; i--;)
		if (has_ended(clients->all[i].stream) ||
		    now_ns - clients->all[i].active_ns > PATIENCE_NS)
			drop(clients, i);
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
	struct clients *clients = context;

	(void)fd, (void)what;
	drop_finished(clients);
	vector_for_each(listener, &clients->listeners)
		evconnlistener_enable(*listener);
	if (clients->count)
		evtimer_add(clients->sweep, &sweep_interval);
}

static void pause_accepting(struct clients *clients, const struct timeval *pause)
{
	vector_for_each(listener, &clients->listeners)
		evconnlistener_disable(*listener);
	evtimer_add(clients->sweep, pause);
}

// Requests may come faster than evhttp takes them.
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *stream)
{
	if (change->n_added && evbuffer_get_length(input) > MAX_REQUEST_BYTES)
		hang_up(stream);
}

static struct bufferevent *on_accept(struct event_base *loop, void *context)
{
	struct clients *clients = context;
	struct bufferevent *stream =
		must_exist(bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE));
	size_t previous_count = clients->count;

	drop_finished(clients);
	if (clients->count == MAX_CLIENTS)
		drop(clients, 0);
	// A dropped client's descriptor is closed only once the listener yields to the loop.
	if (clients->count < previous_count)
		pause_accepting(clients, &accept_pause);
	else if (!evtimer_pending(clients->sweep, NULL))
		evtimer_add(clients->sweep, &sweep_interval);
	bufferevent_incref(stream);
	must_exist(evbuffer_add_cb(bufferevent_get_input(stream), on_input, stream));
	put_last(clients, stream, NULL, 0);
	return stream;
}

void clients_accept(struct clients *clients, struct event_base *loop, struct evhttp *http,
		    const int *sockets, size_t socket_count)
{
	clients->sweep = must_exist(evtimer_new(loop, on_sweep, clients));
	evhttp_set_max_headers_size(http, MAX_REQUEST_BYTES);
	evhttp_set_max_body_size(http, 0);
	evhttp_set_bevcb(http, on_accept, clients);
	for (size_t i = 0; i < socket_count; i++)
		*vector_append(&clients->listeners) = evhttp_bound_socket_get_listener(
			must_exist(evhttp_accept_socket_with_handle(http, sockets[i])));
}

static bool holds_body(const struct client *client)
{
	return evbuffer_get_length(bufferevent_get_output(client->stream)) > 0;
}

static bool shares_with_later(const struct clients *clients, size_t index)
{
	for (size_t i = index + 1; i < clients->count; i++)
		if (clients->all[i].body == clients->all[index].body &&
		    holds_body(&clients->all[i]))
			return true;
	return false;
}

static void make_room(struct clients *clients, struct bufferevent *asker, const void *body,
		      size_t bytes)
{
	size_t held_bytes = bytes;

	for (size_t i = clients->count; i--;) {
		const struct client *client = &clients->all[i];

		if (client->stream == asker) {
			put_last(clients, take_out(clients, i), body, bytes);
		} else if (client->body != body && holds_body(client) &&
			   !shares_with_later(clients, i)) {
			held_bytes += client->body_bytes;
			if (held_bytes > MAX_UNSENT_BYTES)
				drop(clients, i);
		}
	}
}

void clients_answer(struct clients *clients, struct evhttp_request *request, int status,
		    const void *body, size_t bytes)
{
	struct bufferevent *asker =
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));

	make_room(clients, asker, body, bytes);
	evhttp_send_reply(request, status, NULL, NULL);
	// evhttp would abandon the answer on finding that the client has no more to send. It reads
	// again once the answer is out.
	bufferevent_disable(asker, EV_READ);
}
