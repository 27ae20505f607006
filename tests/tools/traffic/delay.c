// A long wire, for kernels without netem. Aggregates cross it whole, so that it keeps up with a
// gigabit.
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

enum { MAX_IN_FLIGHT = 1 << 16, MAX_AGGREGATE_BYTES = 1 << 17 };

struct frame_in_flight {
	uint64_t due_ns;
	size_t bytes;
	void *data;
};

struct wire {
	int tap;
	uint64_t delay_ns, entered, left;
	struct frame_in_flight frames[MAX_IN_FLIGHT];
};

static bool has_room(const struct wire *wire)
{
	return wire->entered - wire->left < MAX_IN_FLIGHT;
}

static bool take_frame(struct wire *wire)
{
	static uint8_t data[MAX_AGGREGATE_BYTES];
	ssize_t bytes = has_room(wire) ? read(wire->tap, data, sizeof(data)) : 0;

	if (bytes <= 0)
		return false;
	wire->frames[wire->entered++ % MAX_IN_FLIGHT] = (struct frame_in_flight){
		.due_ns = now_ns() + wire->delay_ns,
		.bytes = (size_t)bytes,
		.data = memcpy(must_exist(malloc((size_t)bytes)), data, (size_t)bytes),
	};
	return true;
}

// Returns how long it is until the next is due, or a second if there is none.
static uint64_t deliver_due_frames(struct wire *wire)
{
	for (; wire->left < wire->entered; wire->left++) {
		const struct frame_in_flight *frame = &wire->frames[wire->left % MAX_IN_FLIGHT];
		uint64_t now = now_ns();

		if (frame->due_ns > now)
			return frame->due_ns - now;
		must(write(wire->tap, frame->data, frame->bytes), "deliver a frame");
		free(frame->data);
	}
	return NS_PER_SECOND;
}

void run_delay(const struct options *options)
{
	static struct wire wire;
	bool has_ethernet;

	if (!options->tun)
		errx(EXIT_FAILURE, "delay needs --tun");

	AUTO_CLOSE int tap = open_tun(options->tun, IFF_NO_PI | IFF_VNET_HDR, &has_ethernet);
	struct pacer pacer = pacer_start(options);

	must(ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6), "accept aggregates");
	must(fcntl(tap, F_SETFL, O_NONBLOCK), "stop the tap from blocking");
	wire.tap = tap;
	wire.delay_ns = options->delay_ms * NS_PER_MS;
	while (pacer_has_time(&pacer)) {
		bool was_busy = take_frame(&wire);
		uint64_t wait_ns = deliver_due_frames(&wire);

		if (!was_busy)
			ppoll(&(struct pollfd){ .fd = tap, .events = POLLIN }, has_room(&wire),
			      &(struct timespec){ (time_t)(wait_ns / NS_PER_SECOND),
						  (long)(wait_ns % NS_PER_SECOND) },
			      NULL);
	}
	printf("delivered=%" PRIu64 "\n", wire.left);
}
