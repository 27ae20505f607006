// Usage: bench-wire packets|queries SOURCES NAMESPACE_FILE:TAP...
//
// Prints, for each tap after the first, the median nanoseconds that a frame takes above the
// first's. The whole receive path runs inside write(): XDP, then the building of an skb, tc and
// netfilter. The taps take short turns, since the differences are far smaller than the machine's
// drift. DNS queries must each be answered, and their time includes the wait for that.
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "flood.h"
#include "sources.h"

enum { ROUNDS = 501, ROUND_FRAMES = 3000, MAX_TAPS = 8 };
enum { BATCH_QUERIES = 50, PATIENCE_MS = 1000, CARRIER_POLL_MS = 10 };

static void await_answers(int tap)
{
	uint8_t frame[FLOOD_MAX_FRAME_BYTES];

	for (int i = 0; i < BATCH_QUERIES; i++)
		if (poll(&(struct pollfd){ tap, POLLIN, 0 }, 1, PATIENCE_MS) != 1 ||
		    read(tap, frame, sizeof(frame)) < 0) {
			fputs("a query got no answer\n", stderr);
			exit(EXIT_FAILURE);
		}
}

static double time_frame_ns(int tap, uint32_t round, const struct flood *flood)
{
	uint8_t frame[FLOOD_MAX_FRAME_BYTES];
	size_t frame_bytes = flood_layout_of(flood).frame_bytes;
	uint64_t start_ns = monotonic_ns();

	flood_write_frame(flood, frame);
	for (uint32_t i = 0; i < ROUND_FRAMES; i++) {
		flood_set_source(frame, FLOOD_V4_NETWORK + flood_source(round * ROUND_FRAMES + i,
									flood->sources));
		if (write(tap, frame, frame_bytes) < 0) {
			perror("cannot write to the tap");
			exit(EXIT_FAILURE);
		}
		if (flood->is_of_queries && (i + 1) % BATCH_QUERIES == 0)
			await_answers(tap);
	}
	return (double)(monotonic_ns() - start_ns) / (double)ROUND_FRAMES;
}

// The kernel may take a second to notice the carrier, and until then drops what a server sends.
static void await_carrier(const char *name)
{
	AUTO_CLOSE int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	do
		poll(NULL, 0, CARRIER_POLL_MS);
	while (!ioctl(control, SIOCGIFFLAGS, &request) &&
	       (request.ifr_flags & (IFF_UP | IFF_RUNNING)) == IFF_UP);
}

// A tap is named NAMESPACE_FILE:NAME, since each contender has a network namespace to itself.
static int open_tap_in_namespace(char *place)
{
	AUTO_CLOSE int namespace = open(strsep(&place, ":"), O_RDONLY | O_CLOEXEC);

	if (!place || setns(namespace, CLONE_NEWNET)) {
		perror("cannot enter the tap's namespace");
		exit(EXIT_FAILURE);
	}

	int tap = flood_open_tap(place);

	// For a writer that may block, the driver builds the skb first and runs XDP as if generic.
	if (fcntl(tap, F_SETFL, O_NONBLOCK)) {
		perror(place);
		exit(EXIT_FAILURE);
	}
	await_carrier(place);
	return tap;
}

int main(int argc, char **argv)
{
	double frame_ns[MAX_TAPS][ROUNDS];
	int taps[MAX_TAPS], count = argc - 3;

	if (count < 1 || count > MAX_TAPS) {
		fputs("usage: bench-wire packets|queries SOURCES NAMESPACE_FILE:TAP...\n", stderr);
		return EXIT_FAILURE;
	}

	struct flood flood = { FAMILY_V4, .sources = (uint32_t)strtoul(argv[2], NULL, 10),
			       .is_of_queries = strcmp(argv[1], "queries") == 0 };

	for (int i = 0; i < count; i++)
		taps[i] = open_tap_in_namespace(argv[i + 3]);
	for (uint32_t round = 0; round < ROUNDS; round++)
		for (int i = 0; i < count; i++)
			frame_ns[i][round] = time_frame_ns(taps[i], round, &flood);
	for (int i = 1; i < count; i++)
		for (uint32_t round = 0; round < ROUNDS; round++)
			frame_ns[i][round] -= frame_ns[0][round];
	for (int i = 1; i < count; i++)
		printf("%.0f%c", median(frame_ns[i], ROUNDS), i + 1 < count ? ' ' : '\n');
	return EXIT_SUCCESS;
}
