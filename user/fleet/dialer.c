#include "fleet/dialer.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/types.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/loop.h"
#include "base/memory.h"

enum { MAX_FOUND_ADDRESSES = 8, LOOKUP_PATIENCE_S = 15, CONNECT_PATIENCE_S = 2 };

struct found_addresses {
	int status; // of getaddrinfo()
	unsigned count;
	union socket_address {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} items[MAX_FOUND_ADDRESSES];
};

#define NO_TLS_HINT "; if that port has no TLS, write redis://"

// It belongs to its thread, which may outlive the dialer.
struct search {
	int answer;
	char port[sizeof("65535")];
	char host[];
};

static void *run_search(void *context)
{
	struct search *search = context;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV },
			*list = NULL;
	struct found_addresses found = { .status = getaddrinfo(search->host, search->port, &hints,
							       &list) };

	for (struct addrinfo *at = list; at && found.count < MAX_FOUND_ADDRESSES; at = at->ai_next)
		if (at->ai_addrlen <= sizeof(*found.items))
			memcpy(&found.items[found.count++], at->ai_addr, at->ai_addrlen);
	if (list)
		freeaddrinfo(list);
	send(search->answer, &found, sizeof(found), MSG_NOSIGNAL);
	close(search->answer);
	free(search);
	return NULL;
}

// Looks the name up in a thread, as getaddrinfo() waits. Returns a socket on which one struct
// found_addresses will arrive. Closing it abandons the search.
static int lookup_start(const char *host, uint16_t port, struct error *error)
{
	int ends[2];
	pthread_t thread;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return fail(error, "cannot look its name up: %s", strerror(errno));

	struct search *search = allocate_zeroed(1, sizeof(*search) + strlen(host) + 1);

	search->answer = ends[1];
	snprintf(search->port, sizeof(search->port), "%u", port);
	memcpy(search->host, host, strlen(host) + 1);

	int result = pthread_create(&thread, NULL, run_search, search);

	if (result == 0) {
		pthread_detach(thread);
		return ends[0];
	}
	free(search);
	close(ends[0]);
	close(ends[1]);
	return fail(error, "cannot look its name up: %s", strerror(result));
}

// Without `ca_file` it trusts the system's authorities. Returns null on failure.
static SSL_CTX *tls_context_new(const char *ca_file, struct error *error)
{
	SSL_CTX *context = must_exist(SSL_CTX_new(TLS_client_method()));

	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	if (ca_file ? SSL_CTX_load_verify_file(context, ca_file)
		    : SSL_CTX_set_default_verify_paths(context))
		return context;
	ERR_clear_error();
	SSL_CTX_free(context);
	fail(error, "cannot read certificates from %s; ca-file names a PEM file",
	     ca_file ? ca_file : "the system's store");
	return NULL;
}

static struct bufferevent *tls_stream_new(struct event_base *loop, SSL_CTX *context,
					  const char *host)
{
	SSL *session = must_exist(SSL_new(context));

	SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	// The host is never empty or too long, so only memory can run out.
	if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host))
		must_exist(SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host)
				   ? session
				   : NULL);
	ERR_clear_error();
	return must_exist(
		bufferevent_openssl_socket_new(loop, -1, session, BUFFEREVENT_SSL_CONNECTING,
					       BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
}

static const char *tls_advice_on(int reason)
{
	if (reason == SSL_R_WRONG_VERSION_NUMBER)
		return NO_TLS_HINT;
	if (reason == SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED)
		return "; set `tls-auth-clients no` there";
	return "";
}

static bool explain_code(unsigned long code, struct error *error)
{
	return ERR_GET_LIB(code) == ERR_LIB_SSL && ERR_reason_error_string(code) &&
	       fail(error, "TLS failed: %s%s", ERR_reason_error_string(code),
		    tls_advice_on(ERR_GET_REASON(code)));
}

// A write can meet the server's reset before anything has read the alert that came ahead of it.
static bool explain_unread_alert(SSL *session, struct error *error)
{
	char byte;

	ERR_clear_error();
	SSL_peek(session, &byte, sizeof(byte));

	unsigned long code = ERR_get_error();

	ERR_clear_error();
	return ERR_GET_REASON(code) >= SSL_AD_REASON_OFFSET && explain_code(code, error);
}

// Returns false unless it was TLS that failed the stream.
static bool tls_explain(struct bufferevent *stream, struct error *error)
{
	SSL *session = bufferevent_openssl_get_ssl(stream);
	long verdict = SSL_get_verify_result(session);

	if (verdict != X509_V_OK)
		return fail(error,
			    "its certificate is not trusted: %s; check ca-file, and the name in "
			    "redis",
			    X509_verify_cert_error_string(verdict));
	for (unsigned long code; (code = bufferevent_get_openssl_error(stream));)
		if (explain_code(code, error))
			return true;
	return SSL_is_init_finished(session) && explain_unread_alert(session, error);
}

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

struct texts dialer_addresses(const struct dialer *dialer, struct arena *arena)
{
	struct texts addresses = { 0 };
	char text[PREFIX_TEXT_BYTES];
	struct prefix address;

	for (unsigned i = 0; i < dialer->found.count; i++) {
		prefix_of_socket_address(&dialer->found.items[i].any, &address);
		texts_add(arena, &addresses, prefix_format(&address, text));
	}
	return addresses;
}
