#include <err.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "traffic.h"

enum { EXIT_USAGE = 2, MAX_SECONDS = 600, MAX_COUNT = 1000000000 };

static const struct command {
	const char *name;
	void (*run)(const struct options *options);
	const char *help;
} commands[] = {
	{ "send", run_send, "send UDP datagrams" },
	{ "ask", run_ask, "call an echo server, each time from a new socket" },
	{ "stream", run_stream, "send --count blocks over one TCP connection" },
	{ "hold", run_hold, "open --count TCP connections at once, and keep them" },
	{ "relay", run_relay, "join the tuns --tun and --interface, as a tunnel does" },
	{ "delay", run_delay, "make what leaves by the tap --tun arrive on it --delay-ms later" },
	{ "serve", run_serve, "count what reaches a UDP and TCP port" },
	{ "request", run_request, "time calls that --say something, and sort their outcomes" },
	{ "respond", run_respond, "answer GET /STATUS/DELAY_MS, over UDP and TCP" },
	{ "frames", run_frames, "build frames for an interface, a tun or tap, or a capture" },
	{ "forge", run_forge, "flood --interface from random sources and ports, evenly paced" },
	{ "visit", run_visit, "like ask, but no call waits for another" },
};

enum kind { FLAG, NUMBER, TEXT, ADDRESS };

#define AT(member) offsetof(struct options, member)

static const struct option_spec {
	const char *name;
	enum kind kind;
	size_t offset;
	unsigned long max;
	const char *help;
} specs[] = {
	{ "--to", ADDRESS, AT(to), 0, "the destination" },
	{ "--port", NUMBER, AT(port), UINT16_MAX, "its port" },
	{ "--from", ADDRESS, AT(from), 0, "the first source, which this host must own" },
	{ "--from-port", NUMBER, AT(from_port), UINT16_MAX, "its port" },
	{ "--sources", NUMBER, AT(sources), 1 << 22, "how many sources take turns (1)" },
	{ "--spread", FLAG, AT(spread), 0, "each source is in a network of its own" },
	{ "--count", NUMBER, AT(count), MAX_COUNT, "how many packets, calls or blocks (1)" },
	{ "--rate", NUMBER, AT(rate), MAX_COUNT, "how many a second (as fast as it can)" },
	{ "--seconds", NUMBER, AT(seconds), MAX_SECONDS, "when to stop at the latest (120)" },
	{ "--bytes", NUMBER, AT(bytes), MAX_PAYLOAD_BYTES, "the payload of each (32)" },
	{ "--tcp", FLAG, AT(tcp), 0, "ask, visit, request: over TCP; frames: SYNs" },
	{ "--retry", FLAG, AT(retry), 0, "send, frames: resend what this host's queues drop" },
	{ "--segments", NUMBER, AT(segments), 64, "send: datagrams in each GSO aggregate (1)" },
	{ "--timeout-ms", NUMBER, AT(timeout_ms), MAX_COUNT,
	  "ask, visit, request: patience (10000)" },
	{ "--echo", FLAG, AT(echo), 0, "serve: send everything back" },
	{ "--work-us", NUMBER, AT(work_us), 999999, "serve, respond: time taken over each" },
	{ "--say", TEXT, AT(say), 0, "request: what to send" },
	{ "--callers", NUMBER, AT(callers), 4096, "request: how many calls may wait at once (1)" },
	{ "--keep-alive", FLAG, AT(keep_alive), 0, "request: each caller keeps its socket" },
	{ "--workers", NUMBER, AT(workers), 4096, "respond: how many it serves at once (16)" },
	{ "--delay-ms", NUMBER, AT(delay_ms), MAX_COUNT, "respond: a delay that SIGUSR1 toggles" },
	{ "--greeting", TEXT, AT(greeting), 0, "respond: what to say first on a connection" },
	{ "--report", TEXT, AT(report), 0, "serve, respond, hold: a file for the counts so far" },
	{ "--log", TEXT, AT(log), 0, "serve, request: a file for a line on each" },
	{ "--reset", FLAG, AT(reset), 0, "hold: end with resets" },
	{ "--interface", TEXT, AT(interface), 0, "frames: transmit them here" },
	{ "--tun", TEXT, AT(tun), 0, "frames: make them arrive on this tun or tap" },
	{ "--pcap", TEXT, AT(pcap), 0, "frames: save them here, timed by --rate" },
	{ "--mac", TEXT, AT(mac), 0, "frames: the destination's Ethernet address (broadcast)" },
	{ "--from-mac", TEXT, AT(from_mac), 0,
	  "frames, forge: the source's (one that no host has)" },
	{ "--kind", TEXT, AT(kind), 0, "forge: udp, syn, ack, rst or fragment" },
	{ "--pulse-ms", NUMBER, AT(pulse_ms), MAX_COUNT, "forge: how long each pulse lasts" },
	{ "--lull-ms", NUMBER, AT(lull_ms), MAX_COUNT, "forge: the pause after each" },
	{ "--doze", FLAG, AT(doze), 0,
	  "forge: sleep between small bursts, to leave the CPU to others" },
	{ "--copies", NUMBER, AT(copies), 10, "forge: how often each packet is sent (1)" },
	{ "--vectors", NUMBER, AT(vectors), MAX_VECTORS,
	  "forge: mix this many reflections, each of one port and length" },
	{ "--query", TEXT, AT(query), 0, "forge: ask DNS for this name; a label * is random" },
	{ "--query-type", NUMBER, AT(query_type), UINT16_MAX, "forge: its type (1)" },
	{ "--tries", NUMBER, AT(tries), 10, "visit: how often a datagram is sent at most (1)" },
	{ "--tags", NUMBER, AT(tags), MAX_TAGS, "frames: how many VLAN tags" },
};

static _Noreturn void exit_with_usage(void)
{
	fputs("Usage: traffic COMMAND [OPTIONS]\n\n", stderr);
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
		fprintf(stderr, "  %-13s %s\n", commands[i].name, commands[i].help);
	fputc('\n', stderr);
	for (size_t i = 0; i < ARRAY_LENGTH(specs); i++)
		fprintf(stderr, "  %-13s %s\n", specs[i].name, specs[i].help);
	exit(EXIT_USAGE);
}

static const struct option_spec *find_spec(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(specs); i++)
		if (strcmp(specs[i].name, name) == 0)
			return &specs[i];
	warnx("there is no option %s", name);
	exit_with_usage();
}

static void read_options(char **words, struct options *options)
{
	while (*words) {
		const struct option_spec *spec = find_spec(*words++);
		const char *value = spec->kind == FLAG ? "" : *words++;
		void *member = (char *)options + spec->offset;

		if (!value)
			errx(EXIT_USAGE, "%s needs a value", spec->name);
		if (spec->kind == FLAG)
			*(bool *)member = true;
		else if (spec->kind == TEXT)
			*(const char **)member = value;
		else if (spec->kind == ADDRESS)
			*(union address *)member = address_parse(value);
		else if (!text_to_number(value, spec->max, member))
			errx(EXIT_USAGE, "%s takes a number up to %lu", spec->name, spec->max);
	}
	if (!options->sources || !options->copies || !options->segments ||
	    options->bytes * options->segments > MAX_PAYLOAD_BYTES)
		errx(EXIT_USAGE, "--sources, --copies or --segments is out of range");
}

int must(long result, const char *action)
{
	if (result < 0)
		err(EXIT_FAILURE, "cannot %s", action);
	return (int)result;
}

void set_socket_option(int socket, int level, int name, int value)
{
	must(setsockopt(socket, level, name, &value, sizeof(value)), "set a socket option");
}

pthread_t start_thread(void *(*run)(void *context), void *context)
{
	pthread_t thread;
	sigset_t all, previous;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	if (pthread_create(&thread, NULL, run, context))
		errx(EXIT_FAILURE, "cannot start a thread");
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return thread;
}

int main(int argc, char **argv)
{
	struct options options = { .sources = 1,
				   .count = 1,
				   .seconds = 120,
				   .bytes = 32,
				   .segments = 1,
				   .callers = 1,
				   .tries = 1,
				   .copies = 1,
				   .query_type = 1,
				   .kind = "udp",
				   .workers = 16,
				   .timeout_ms = 10000 };

	for (size_t i = 0; argc > 1 && i < ARRAY_LENGTH(commands); i++) {
		if (strcmp(commands[i].name, argv[1]) == 0) {
			read_options(argv + 2, &options);
			commands[i].run(&options);
			return EXIT_SUCCESS;
		}
	}
	exit_with_usage();
}
