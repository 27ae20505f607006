#include "fleet/tls.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/memory.h"

SSL_CTX *tls_context_new(const char *ca_file, struct error *error)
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

struct bufferevent *tls_stream_new(struct event_base *loop, SSL_CTX *context, const char *host)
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

static const char *advice_on(int reason)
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
		    advice_on(ERR_GET_REASON(code)));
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

bool tls_explain(struct bufferevent *stream, struct error *error)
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
