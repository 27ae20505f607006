// Silent TCP clients. With --from-port, each has the port after the one before.
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

enum { REPORT_EVERY_US = 50000 };

static int open_silent_client(const struct options *options, uint64_t index)
{
	union address source = address_of_source(options, index);

	if (options->from_port)
		source.v4.sin_port = htons((uint16_t)(options->from_port + index));

	int client = open_client(options, SOCK_STREAM | SOCK_NONBLOCK, &source);
	struct linger linger = { .l_onoff = options->reset };

	must(setsockopt(client, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)), "set the linger");
	return client;
}

static void write_report(const struct options *options, const int *clients, uint64_t start_ns)
{
	unsigned in_state[UINT8_MAX + 1] = { 0 };

	for (uint64_t i = 0; i < options->count; i++) {
		struct tcp_info info = { 0 };
		socklen_t bytes = sizeof(info);

		must(getsockopt(clients[i], IPPROTO_TCP, TCP_INFO, &info, &bytes), "read a state");
		in_state[info.tcpi_state]++;
	}

	AUTO_FREE char *line =
		format_text("open=%u waiting=%u reset=%u closed=%u start_ms=%" PRIu64,
			    in_state[TCP_ESTABLISHED], in_state[TCP_SYN_SENT], in_state[TCP_CLOSE],
			    in_state[TCP_CLOSE_WAIT], start_ns / NS_PER_MS);

	replace_report(options, line);
}

void run_hold(const struct options *options)
{
	union address target = address_of_target(options);
	AUTO_FREE int *clients = allocate_zeroed(options->count, sizeof(*clients));

	for (uint64_t i = 0; i < options->count; i++)
		clients[i] = open_silent_client(options, i);

	struct pacer pacer = pacer_start(options);

	for (uint64_t i = 0; i < options->count; i++)
		if (connect(clients[i], &target.any, sizeof(target)) && errno != EINPROGRESS &&
		    errno != ECONNREFUSED)
			err(EXIT_FAILURE, "cannot connect");
	while (pacer_has_time(&pacer)) {
		write_report(options, clients, pacer.start_ns);
		usleep(REPORT_EVERY_US);
	}
}
