#include "fleet/dialer.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <string.h>

#include "base/loop.h"
#include "fleet/lookup.h"
#include "fleet/tls.h"

enum { LOOKUP_PATIENCE_S = 15, CONNECT_PATIENCE_S = 2 };

struct dialer {
	struct event_base *loop;
	const struct fleet_rule *fleet;
	dial_handler *handler;
	void *context;
	SSL_CTX *tls;

	struct event *timer;
	struct event *lookup; // while the name is looked up
	struct found_addresses found;
	unsigned addresses_tried;
	struct bufferevent *stream; // while it connects
};

static void wait_for(struct dialer *dialer, unsigned seconds)
{
	evtimer_add(dialer->timer, &(struct timeval){ .tv_sec = seconds });
}

static void end_attempt(struct dialer *dialer)
{
	evtimer_del(dialer->timer);
	if (dialer->lookup)
		event_close(dialer->lookup);
	if (dialer->stream)
		bufferevent_free(dialer->stream);
	dialer->lookup = NULL;
	dialer->stream = NULL;
}

static void give_up(struct dialer *dialer, const char *why)
{
	end_attempt(dialer);
	dialer->handler(dialer->context, NULL, why);
}

static struct bufferevent *new_stream(const struct dialer *dialer)
{
	if (dialer->fleet->redis.uses_tls)
		return tls_stream_new(dialer->loop, dialer->tls, dialer->fleet->redis.host);
	return must_exist(bufferevent_socket_new(dialer->loop, -1,
						 BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
}

static void on_stream_event(struct bufferevent *stream, short what, void *context);

// `why` is for when no address is left.
static void try_next_address(struct dialer *dialer, const char *why)
{
	while (dialer->addresses_tried < dialer->found.count) {
		union socket_address *address = &dialer->found.items[dialer->addresses_tried++];

		end_attempt(dialer);
		dialer->stream = new_stream(dialer);
		if (bufferevent_socket_connect(dialer->stream, &address->any, sizeof(*address)) ==
		    0) {
			bufferevent_setcb(dialer->stream, NULL, NULL, on_stream_event, dialer);
			evutil_make_socket_closeonexec(bufferevent_getfd(dialer->stream));
			wait_for(dialer, CONNECT_PATIENCE_S);
			return;
		}
		why = strerror(errno);
	}
	give_up(dialer, why);
}

// A port without TLS takes the connection, and then hangs up or says nothing.
static void lose_stream(struct dialer *dialer, const char *cause)
{
	union socket_address peer;
	socklen_t bytes = sizeof(peer);
	bool may_lack_tls = dialer->fleet->redis.uses_tls &&
			    getpeername(bufferevent_getfd(dialer->stream), &peer.any, &bytes) == 0;
	AUTO_FREE char *why = format_text("%s%s", cause, may_lack_tls ? NO_TLS_HINT : "");

	try_next_address(dialer, why);
}

bool dialer_explain_loss(struct dialer *dialer, struct bufferevent *stream, short what,
			 struct error *error)
{
	int cause = errno;

	if (dialer->tls && tls_explain(stream, error)) {
		// The next attempt reads ca-file again.
		SSL_CTX_free(dialer->tls);
		dialer->tls = NULL;
		return true;
	}
	fail(error, "%s",
	     (what & BEV_EVENT_EOF) || !cause ? "it closed the connection" : strerror(cause));
	return false;
}

static void on_stream_event(struct bufferevent *stream, short what, void *context)
{
	struct dialer *dialer = context;
	struct error error;
	int yes = 1;

	if (what & BEV_EVENT_CONNECTED) {
		setsockopt(bufferevent_getfd(stream), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
		dialer->stream = NULL;
		end_attempt(dialer);
		dialer->handler(dialer->context, stream, NULL);
	} else if (dialer_explain_loss(dialer, stream, what, &error)) {
		give_up(dialer, error.text);
	} else {
		lose_stream(dialer, error.text);
	}
}

static void on_found(evutil_socket_t answer, short what, void *context)
{
	struct dialer *dialer = context;

	(void)what;
	if (recv(answer, &dialer->found, sizeof(dialer->found), 0) != sizeof(dialer->found))
		dialer->found = (struct found_addresses){ .status = EAI_FAIL };
	dialer->addresses_tried = 0;
	try_next_address(dialer, gai_strerror(dialer->found.status));
}

static int start_lookup(struct dialer *dialer, struct error *error)
{
	const struct fleet_rule *fleet = dialer->fleet;

	if (fleet->redis.uses_tls && !dialer->tls) {
		dialer->tls = tls_context_new(fleet->ca_file ? fleet->ca_file->text : NULL, error);
		if (!dialer->tls)
			return -1;
	}

	int answer = lookup_start(fleet->redis.host, fleet->redis.port, error);

	if (answer < 0)
		return -1;
	dialer->lookup = must_exist(event_new(dialer->loop, answer, EV_READ, on_found, dialer));
	event_add(dialer->lookup, NULL);
	wait_for(dialer, LOOKUP_PATIENCE_S);
	return 0;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct dialer *dialer = context;
	struct error error;

	(void)fd, (void)what;
	if (dialer->stream)
		lose_stream(dialer, "it does not answer");
	else if (dialer->lookup)
		give_up(dialer, "looking its name up takes too long");
	else if (start_lookup(dialer, &error))
		give_up(dialer, error.text);
}

void dialer_dial(struct dialer *dialer)
{
	wait_for(dialer, 0);
}

struct dialer *dialer_open(struct event_base *loop, const struct fleet_rule *fleet,
			   dial_handler *handler, void *context)
{
	struct dialer *dialer = allocate_zeroed(1, sizeof(*dialer));

	*dialer = (struct dialer){ loop, fleet, handler, context,
				   .timer = must_exist(evtimer_new(loop, on_timer, dialer)) };
	return dialer;
}

void dialer_close(struct dialer *dialer)
{
	end_attempt(dialer);
	event_free(dialer->timer);
	SSL_CTX_free(dialer->tls);
	free(dialer);
}

json_t *dialer_addresses(const struct dialer *dialer)
{
	json_t *addresses = json_array();
	char text[PREFIX_TEXT_BYTES];
	struct prefix address;

	for (unsigned i = 0; i < dialer->found.count; i++) {
		prefix_of_socket_address(&dialer->found.items[i].any, &address);
		json_array_append_new(addresses, json_string(prefix_format(&address, text)));
	}
	return addresses;
}
