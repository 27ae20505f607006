// A flood from forged sources. Without --doze it spins between packets: a sender that sleeps sends
// in bursts, and clients slip through the gaps.
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

// Below the ports that Linux gives to clients, so that a host can tell the flood's answers apart.
enum { FIRST_PORT = 1024, PORTS = 32768 - FIRST_PORT };
enum { DOZE_US = 200 };

static const struct kind {
	const char *name;
	uint8_t protocol, tcp_flags;
	bool is_fragmented;
} kinds[] = {
	{ "udp", IPPROTO_UDP, 0, false },	   { "syn", IPPROTO_TCP, TH_SYN, false },
	{ "ack", IPPROTO_TCP, TH_ACK, false },	   { "rst", IPPROTO_TCP, TH_RST, false },
	{ "fragment", IPPROTO_TCP, TH_ACK, true },
};

// Chargen, DNS, NTP, CLDAP and SSDP.
static const struct reflection {
	uint16_t port, transport_bytes;
} reflections[MAX_VECTORS] = {
	{ 19, 1032 }, { 53, 520 }, { 123, 448 }, { 389, 1400 }, { 1900, 320 }
};

static struct packet first_packet(const struct options *options)
{
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_LENGTH(kinds); kind++) {
		size_t bytes =
			options->bytes + (kind->protocol == IPPROTO_TCP ? sizeof(struct tcphdr)
									: sizeof(struct udphdr));

		if (strcmp(kind->name, options->kind) == 0)
			return (struct packet){
				.target = address_of_target(options),
				.protocol = kind->protocol,
				.tcp_flags = kind->tcp_flags,
				.transport_bytes =
					(uint16_t)(kind->is_fragmented ? bytes / 8 * 8 : bytes),
				.piece = kind->is_fragmented ? PIECE_LAST : PIECE_WHOLE,
			};
	}
	errx(EXIT_FAILURE, "there is no flood of the kind '%s'", options->kind);
}

static void advance(const struct options *options, struct packet *packet)
{
	if (packet->piece == PIECE_FIRST) {
		packet->piece = PIECE_LAST;
		return;
	}
	if (packet->piece == PIECE_LAST)
		packet->piece = PIECE_FIRST;
	packet->source = address_of_source(options, (uint64_t)random());
	packet->serial = (uint32_t)random();
	if (options->query) {
		static uint8_t query[MAX_QUERY_BYTES];

		packet->payload = query;
		packet->transport_bytes = (uint16_t)(sizeof(struct udphdr) +
						     query_write(options, packet->serial, query));
	}
	if (options->vectors) {
		const struct reflection *reflection =
			&reflections[(uint64_t)random() % options->vectors];

		packet->source.v4.sin_port = htons(reflection->port);
		packet->transport_bytes = reflection->transport_bytes;
	} else if (!options->from_port) {
		packet->source.v4.sin_port = htons((uint16_t)(FIRST_PORT + random() % PORTS));
	}
}

static uint64_t due_ns(const struct pacer *pacer)
{
	const struct options *options = pacer->options;
	uint64_t flooding_ns = pacer->turns * NS_PER_SECOND / options->rate;
	uint64_t lulls = options->pulse_ms ? flooding_ns / (options->pulse_ms * NS_PER_MS) : 0;

	return pacer->start_ns + flooding_ns + lulls * options->lull_ms * NS_PER_MS;
}

void run_forge(const struct options *options)
{
	static uint8_t frame[MAX_FRAME_BYTES];

	if (!options->from.any.sa_family || !options->interface || !options->rate)
		errx(EXIT_FAILURE, "forge needs --from, --interface and --rate");

	AUTO_CLOSE int output = open_interface(options->interface);
	struct packet packet = first_packet(options);
	struct pacer pacer = pacer_start(options);
	uint64_t sent = 0;

	srandom((unsigned)pacer.start_ns);
	while (pacer.turns < options->count && pacer_has_time(&pacer)) {
		if (now_ns() < due_ns(&pacer)) {
			if (options->doze)
				usleep(DOZE_US);
			continue;
		}
		if (pacer.turns++ % options->copies == 0)
			advance(options, &packet);
		if (write(output, frame, frame_write(options, &packet, frame)) >= 0)
			sent++;
		else if (errno != ENOBUFS && pacer_has_time(&pacer))
			err(EXIT_FAILURE, "cannot send a frame");
	}
	printf("sent=%" PRIu64 " ms=%" PRIu64 "\n", sent, (now_ns() - pacer.start_ns) / NS_PER_MS);
}
