// A server that does as it is asked: "GET /500/20 ..." gets status 500 after 20 ms. Status 0 gets
// no answer (over TCP, a close), and after status 101 the connection is an echo. A path that is a
// word gets status 200. --work-us is spent on the CPU.
#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

#define BLANK_LINE "\r\n\r\n"
#define LENGTH_HEADER "Content-Length:"

enum {
	REPORT_EVERY_US = 10000,
	MAX_HEAD_BYTES = 4096,
	STATUS_SWITCHING = 101,
	STATUS_OK = 200,
	DECIMAL = 10
};

// Workers run until the process ends, so this outlives run_respond().
static struct {
	struct options options;
	int udp, listener;
	atomic_uint_least64_t requests;
	atomic_uint toggles;
} server;

static void on_toggle(int signal_number)
{
	(void)signal_number;
	server.toggles++;
}

static uint64_t thread_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * NS_PER_SECOND + (uint64_t)used.tv_nsec;
}

// Takes as long as the request should, and returns the status that it asks for.
static unsigned long carry_out(char *request)
{
	char *path = strchr(request, '/');
	bool is_word = path && islower((unsigned char)path[1]);
	unsigned long status = path ? strtoul(path + 1, &path, DECIMAL) : 0;
	uint64_t delay_ms = (path && *path == '/' ? strtoul(path + 1, NULL, DECIMAL) : 0) +
			    (server.toggles % 2 ? server.options.delay_ms : 0);
	uint64_t done_ns = thread_cpu_ns() + server.options.work_us * NS_PER_US;

	server.requests++;
	while (thread_cpu_ns() < done_ns)
		;
	if (delay_ms)
		usleep((useconds_t)(delay_ms * 1000));
	return is_word ? STATUS_OK : status;
}

static void answer(int socket, unsigned long status, const union address *peer)
{
	AUTO_FREE char *text =
		format_text("HTTP/1.1 %lu As Asked\r\n" LENGTH_HEADER " 0" BLANK_LINE, status);

	sendto(socket, text, strlen(text), MSG_NOSIGNAL, peer ? &peer->any : NULL,
	       peer ? sizeof(*peer) : 0);
}

// Keeps the head of a request, and discards its body.
static bool read_request(int connection, char head[MAX_HEAD_BYTES])
{
	size_t filled = 0;
	char *end = NULL;

	while (!end) {
		ssize_t bytes = recv(connection, head + filled, MAX_HEAD_BYTES - 1 - filled, 0);

		if (bytes <= 0)
			return false;
		filled += (size_t)bytes;
		head[filled] = '\0';
		end = strstr(head, BLANK_LINE);
	}

	const char *length = strstr(head, LENGTH_HEADER);
	ssize_t missing = (length ? strtol(length + strlen(LENGTH_HEADER), NULL, DECIMAL) : 0) -
			  (head + filled - end - (ssize_t)strlen(BLANK_LINE));

	return missing <= 0 || recvfrom(connection, NULL, (size_t)missing, MSG_WAITALL | MSG_TRUNC,
					NULL, NULL) == missing;
}

static void converse(int connection)
{
	const char *greeting = server.options.greeting;
	char text[MAX_HEAD_BYTES];
	unsigned long status = 0;
	ssize_t bytes;

	if (greeting)
		send(connection, greeting, strlen(greeting), MSG_NOSIGNAL);
	while (status != STATUS_SWITCHING) {
		status = read_request(connection, text) ? carry_out(text) : 0;
		if (!status)
			return;
		answer(connection, status, NULL);
	}
	while ((bytes = recv(connection, text, sizeof(text), 0)) > 0)
		send(connection, text, (size_t)bytes, MSG_NOSIGNAL);
}

static void *serve_connections(void *unused)
{
	for (;;) {
		AUTO_CLOSE int connection = accept4(server.listener, NULL, NULL, SOCK_CLOEXEC);

		if (connection >= 0)
			converse(connection);
	}
	return unused;
}

static void *serve_datagrams(void *unused)
{
	for (;;) {
		char text[MAX_HEAD_BYTES] = "";
		union address peer;
		socklen_t peer_bytes = sizeof(peer);
		ssize_t bytes =
			recvfrom(server.udp, text, sizeof(text) - 1, 0, &peer.any, &peer_bytes);
		unsigned long status = bytes < 0 ? 0 : carry_out(text);

		if (status)
			answer(server.udp, status, &peer);
	}
	return unused;
}

static void write_report(uint64_t requests)
{
	AUTO_FREE char *line = format_text("requests=%" PRIu64, requests);

	replace_report(&server.options, line);
}

void run_respond(const struct options *options)
{
	struct pacer pacer = pacer_start(options);
	uint64_t reported = UINT64_MAX;

	server.options = *options;
	server.udp = open_server(options, SOCK_DGRAM);
	server.listener = open_server(options, SOCK_STREAM);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_toggle }, NULL);
	for (uint64_t i = 0; i < options->workers; i++) {
		start_thread(serve_connections, NULL);
		start_thread(serve_datagrams, NULL);
	}
	while (pacer_has_time(&pacer)) {
		if (reported != server.requests) {
			reported = server.requests;
			write_report(reported);
		}
		usleep(REPORT_EVERY_US);
	}
	write_report(server.requests);
}
