#include "web/http_endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._" DIGITS

// Left to itself, the kernel would hold megabytes for each client that does not read.
enum { BACKLOG = 512, SOCKET_BUFFER_BYTES = 128 << 10 };

static bool is_made_of(const char *text, const char *characters)
{
	return text[0] && !text[strspn(text, characters)];
}

static bool is_address(int family, const char *text)
{
	struct in6_addr address;

	return inet_pton(family, text, &address) == 1;
}

// Splits HOST[:PORT]. Returns the port's digits, "" if there are none, or null if it is malformed.
static const char *split_authority(const char *text, char host[MAX_HOST_BYTES])
{
	bool has_brackets = text[0] == '[';
	size_t length = strcspn(text + has_brackets, has_brackets ? "]" : ":");
	const char *rest = text + has_brackets + length;

	if (length >= MAX_HOST_BYTES || (has_brackets && *rest++ != ']'))
		return NULL;
	snprintf(host, MAX_HOST_BYTES, "%.*s", (int)length, text + has_brackets);
	if (has_brackets ? !is_address(AF_INET6, host) : !is_made_of(host, NAME_CHARACTERS))
		return NULL;
	if (!rest[0])
		return rest;
	return rest[0] == ':' && is_made_of(rest + 1, DIGITS) ? rest + 1 : NULL;
}

int http_endpoint_parse(const struct endpoint_option *option, const char *text,
			struct http_endpoint *endpoint, struct error *error)
{
	const char *port = text;
	unsigned long number;

	if (is_made_of(text, DIGITS))
		snprintf(endpoint->host, sizeof(endpoint->host), "127.0.0.1");
	else
		port = split_authority(text, endpoint->host);
	if (!port || !port[0])
		return fail_invalid(error, "%s: '%s' is not %s", option->name, text, option->forms);
	if (!text_to_number(port, UINT16_MAX, &number) || !number)
		return fail_invalid(error, "%s: there is no port %s; write 1 to 65535",
				    option->name, port);
	endpoint->port = (unsigned)number;
	return 0;
}

int http_endpoint_add_name(struct http_endpoint *endpoint, const char *name, struct error *error)
{
	if (!is_made_of(name, NAME_CHARACTERS) || strlen(name) >= MAX_HOST_BYTES)
		return fail_invalid(error,
				    "--listen-name: '%s' is not a host name; write one like "
				    "edge1.example.org, with no port",
				    name);
	*vector_append(&endpoint->names) = name;
	return 0;
}

char *http_endpoint_format(const struct http_endpoint *endpoint)
{
	return format_text(strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u", endpoint->host,
			   endpoint->port);
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

// At boot, the address may come after the agent. IP_FREEBIND serves both families.
static int bind_even_if_absent(struct http_endpoint *endpoint, int listener,
			       const struct addrinfo *address)
{
	if (bind(listener, address->ai_addr, address->ai_addrlen) == 0)
		return 0;
	if (errno != EADDRNOTAVAIL || set_option(listener, IPPROTO_IP, IP_FREEBIND, 1))
		return -1;
	endpoint->awaits_address = true;
	return bind(listener, address->ai_addr, address->ai_addrlen);
}

// Returns 0 or an errno.
static int listen_at(struct http_endpoint *endpoint, const struct addrinfo *address)
{
	AUTO_CLOSE int listener =
		socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (listener < 0 || set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1) ||
	    set_option(listener, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES) ||
	    (address->ai_family == AF_INET6 &&
	     set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
	    bind_even_if_absent(endpoint, listener, address) || listen(listener, BACKLOG))
		return errno;
	*vector_append(&endpoint->sockets) = take_fd(&listener);
	return 0;
}

// /etc/hosts can give a name the same address twice.
static bool is_repeated(const struct addrinfo *address)
{
	for (const struct addrinfo *later = address->ai_next; later; later = later->ai_next)
		if (later->ai_addrlen == address->ai_addrlen &&
		    memcmp(later->ai_addr, address->ai_addr, address->ai_addrlen) == 0)
			return true;
	return false;
}

static bool means_absent(int code)
{
	return code == EADDRNOTAVAIL || code == EAFNOSUPPORT;
}

static const char *cure_for(int code)
{
	if (code == EADDRINUSE)
		return "stop what `ss -ltnp` shows there, or choose another port";
	return code == EACCES ? "choose a port above 1023" : "choose an address of this host";
}

int http_endpoint_listen(struct http_endpoint *endpoint, struct error *error)
{
	AUTO_FREE char *port = format_text("%u", endpoint->port);
	AUTO_FREE char *place = http_endpoint_format(endpoint);
	struct addrinfo *addresses;
	int code = getaddrinfo(endpoint->host, port,
			       &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &addresses);

	if (code)
		return fail(error, "cannot listen on %s: %s; write an address of this host", place,
			    gai_strerror(code));
	for (const struct addrinfo *address = addresses; address && (!code || means_absent(code));
	     address = address->ai_next)
		code = is_repeated(address) ? 0 : listen_at(endpoint, address);
	freeaddrinfo(addresses);
	if (!code || (means_absent(code) && endpoint->sockets.count))
		return 0;
	return fail(error, "cannot listen on %s: %s; %s", place, strerror(code), cure_for(code));
}

void http_endpoint_close(struct http_endpoint *endpoint)
{
	vector_for_each(listener, &endpoint->sockets)
		close_pointed_to(listener);
	free(endpoint->sockets.items);
	free((void *)endpoint->names.items);
	*endpoint = (struct http_endpoint){ 0 };
}

static size_t length_without_root(const char *name)
{
	size_t length = strlen(name);

	return length - (length && name[length - 1] == '.');
}

static bool is_same_name(const char *a, const char *b)
{
	size_t length = length_without_root(a);

	return length == length_without_root(b) && strncasecmp(a, b, length) == 0;
}

bool http_endpoint_answers_to(const struct http_endpoint *endpoint, const char *host_header)
{
	char host[MAX_HOST_BYTES];

	if (!host_header || !split_authority(host_header, host))
		return false;
	vector_for_each(name, &endpoint->names)
		if (is_same_name(host, *name))
			return true;
	return is_address(AF_INET, host) || is_address(AF_INET6, host) ||
	       is_same_name(host, "localhost") || is_same_name(host, endpoint->host);
}
