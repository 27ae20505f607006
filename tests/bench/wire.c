// Usage: bench-wire SOURCES NAMESPACE_FILE:TAP...
//
// Prints, for each tap after the first, the median nanoseconds that a frame takes above the
// first's. The whole receive path runs inside write(): XDP, then the building of an skb, tc and
// netfilter. The taps take short turns, since the differences are far smaller than the machine's
// drift.
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "flood.h"
#include "sources.h"

enum { ROUNDS = 501, ROUND_FRAMES = 3000, MAX_TAPS = 8 };

static double time_frame_ns(int tap, uint32_t round, uint32_t source_count)
{
	uint8_t frame[FLOOD_FRAME_BYTES];
	uint64_t start_ns = monotonic_ns();

	flood_frame(frame, FAMILY_V4, TRANSPORT_UDP, FLOOD_PORT);
	for (uint32_t i = 0; i < ROUND_FRAMES; i++) {
		flood_set_source(frame, FLOOD_V4_NETWORK + flood_source(round * ROUND_FRAMES + i,
									source_count));
		if (write(tap, frame, sizeof(frame)) < 0) {
			perror("cannot write to the tap");
			exit(EXIT_FAILURE);
		}
	}
	return (double)(monotonic_ns() - start_ns) / (double)ROUND_FRAMES;
}

// A tap is named NAMESPACE_FILE:NAME, since each contender has a network namespace to itself.
static int open_tap_in_namespace(char *place)
{
	AUTO_CLOSE int namespace = open(strsep(&place, ":"), O_RDONLY | O_CLOEXEC);

	if (!place || setns(namespace, CLONE_NEWNET)) {
		perror("cannot enter the tap's namespace");
		exit(EXIT_FAILURE);
	}
	return flood_open_tap(place);
}

int main(int argc, char **argv)
{
	double frame_ns[MAX_TAPS][ROUNDS];
	int taps[MAX_TAPS], count = argc - 2;

	if (count < 1 || count > MAX_TAPS) {
		fputs("usage: bench-wire SOURCES NAMESPACE_FILE:TAP...\n", stderr);
		return EXIT_FAILURE;
	}
	for (int i = 0; i < count; i++)
		taps[i] = open_tap_in_namespace(argv[i + 2]);
	for (uint32_t round = 0; round < ROUNDS; round++)
		for (int i = 0; i < count; i++)
			frame_ns[i][round] =
				time_frame_ns(taps[i], round, (uint32_t)strtoul(argv[1], NULL, 10));
	for (int i = 1; i < count; i++)
		for (uint32_t round = 0; round < ROUNDS; round++)
			frame_ns[i][round] -= frame_ns[0][round];
	for (int i = 1; i < count; i++)
		printf("%.0f%c", median(frame_ns[i], ROUNDS), i + 1 < count ? ' ' : '\n');
	return EXIT_SUCCESS;
}
