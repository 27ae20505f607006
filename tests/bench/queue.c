// Usage: bench-queue TAP RATE
//
// Offers a queue of RATE packets a second half as much again, and prints how many packets arrived,
// how many a second, the percentage within 1 ms of their slot, and their median lateness in
// microseconds.
//
// A packet carries the time at which it was sent, and the kernel stamps its arrival, so this
// program's own delays in reading do not count. Its slot is worked out from those times alone: when
// it was sent, or one interval after the slot before if that is later.
#include <err.h>
#include <math.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "flood.h"
#include "sources.h"

enum { OFFER_SECONDS = 3, DRAIN_SECONDS = 1, PAUSE_US = 200, RECEIVE_BUFFER_BYTES = 256 << 20 };
enum { HEADER_BYTES = 42 };

#define US_PER_SECOND 1000000
#define ON_TIME_US 1000

struct trial {
	int tap, receiver;
	uint8_t frame[FLOOD_FRAME_BYTES];
	time_t epoch_s;
	double interval_us, slot_us, first_arrival_us, last_arrival_us;
	size_t on_time;
	VECTOR(double) lateness_us;
};

static double time_us(const struct trial *trial, struct timespec time)
{
	return (double)(time.tv_sec - trial->epoch_s) * US_PER_SECOND + (double)time.tv_nsec / 1000;
}

// By the clock of the kernel's stamps.
static double now_us(const struct trial *trial)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return time_us(trial, now);
}

static int open_receiver(void)
{
	struct sockaddr_in port = { .sin_family = AF_INET, .sin_port = htons(FLOOD_PORT) };
	int receiver = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);

	if (receiver < 0 || bind(receiver, (struct sockaddr *)&port, sizeof(port)) ||
	    setsockopt(receiver, SOL_SOCKET, SO_TIMESTAMPNS, &(int){ 1 }, sizeof(int)) ||
	    setsockopt(receiver, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ RECEIVE_BUFFER_BYTES },
		       sizeof(int)))
		err(EXIT_FAILURE, "cannot listen");
	return receiver;
}

static void offer(struct trial *trial)
{
	double sent_us = now_us(trial);

	memcpy(trial->frame + HEADER_BYTES, &sent_us, sizeof(sent_us));
	if (write(trial->tap, trial->frame, sizeof(trial->frame)) < 0)
		err(EXIT_FAILURE, "cannot write to the tap");
}

static bool receive(struct trial *trial)
{
	union {
		char space[CMSG_SPACE(sizeof(struct timespec))];
		struct cmsghdr header;
	} control = { 0 };
	double sent_us = 0;
	struct timespec stamp;
	struct msghdr message = { .msg_iov = &(struct iovec){ &sent_us, sizeof(sent_us) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	if (recvmsg(trial->receiver, &message, 0) < 0)
		return false;
	memcpy(&stamp, CMSG_DATA(&control.header), sizeof(stamp));
	trial->last_arrival_us = time_us(trial, stamp);
	trial->slot_us += trial->interval_us;
	if (!trial->lateness_us.count || sent_us > trial->slot_us)
		trial->slot_us = sent_us;
	if (!trial->lateness_us.count)
		trial->first_arrival_us = trial->last_arrival_us;
	*vector_append(&trial->lateness_us) = trial->last_arrival_us - trial->slot_us;
	trial->on_time += fabs(trial->last_arrival_us - trial->slot_us) <= ON_TIME_US;
	return true;
}

static void run(struct trial *trial)
{
	double due_us = now_us(trial), offers_end_us = due_us + OFFER_SECONDS * US_PER_SECOND;

	while (now_us(trial) < offers_end_us + DRAIN_SECONDS * US_PER_SECOND) {
		if (due_us <= now_us(trial) && now_us(trial) < offers_end_us) {
			offer(trial);
			due_us += trial->interval_us / 1.5;
		} else if (!receive(trial)) {
			usleep(PAUSE_US);
		}
	}
	while (receive(trial))
		;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(EXIT_FAILURE, "usage: bench-queue TAP RATE");

	struct trial trial = { .tap = flood_open_tap(argv[1]),
			       .receiver = open_receiver(),
			       .epoch_s = time(NULL),
			       .interval_us = US_PER_SECOND / strtod(argv[2], NULL) };

	flood_frame(trial.frame, FAMILY_V4, TRANSPORT_UDP, FLOOD_PORT);
	flood_set_source(trial.frame, FLOOD_V4_NETWORK + 1);
	// The tap needs a moment to notice its carrier, and the kernel to start stamping.
	usleep(US_PER_SECOND / 10);
	run(&trial);

	size_t count = trial.lateness_us.count;

	if (count < 2)
		errx(EXIT_FAILURE, "nothing came through the queue");
	printf("%zu %.0f %.1f %.0f\n", count,
	       (double)(count - 1) * US_PER_SECOND /
		       (trial.last_arrival_us - trial.first_arrival_us),
	       100.0 * (double)trial.on_time / (double)count,
	       median(trial.lateness_us.items, count));
	free(trial.lateness_us.items);
	return EXIT_SUCCESS;
}
