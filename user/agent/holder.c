#include "agent/holder.h"

#include <string.h>

#include "control/schedule.h"
#include "datapath/agent_link.h"

#define MAX_HELD_BYTES (32U << 20)

enum { MAX_FRAME_BYTES = 65536 + 64, FRAMES_PER_WAKE = 64, NS_PER_US = 1000 };

struct held {
	struct ticket ticket;
	size_t bytes;
	uint8_t frame[];
};

struct holder {
	struct holder_tap *tap;
	struct event *arrivals;
	struct event *timer;
	struct schedule schedule;
	size_t held_bytes;
	uint8_t frame[MAX_FRAME_BYTES];
};

static size_t memory_of(const struct held *held)
{
	return sizeof(*held) + held->bytes + 2 * sizeof(struct appointment);
}

static void hand_back(struct holder *holder, struct held *held)
{
	holder_tap_release(holder->tap, held->frame, held->bytes, held->ticket);
	holder->held_bytes -= memory_of(held);
	free(held);
}

static void release_due(struct holder *holder, uint64_t now_ns)
{
	struct held *held;

	while ((held = schedule_take(&holder->schedule, now_ns)))
		hand_back(holder, held);
}

// Those with long to wait go, so that one full queue does not shut the others.
static void refuse_excess(struct holder *holder)
{
	while (holder->held_bytes > MAX_HELD_BYTES) {
		struct held *held = schedule_take_late(&holder->schedule);

		held->ticket.ifindex |= TICKET_REFUSED;
		hand_back(holder, held);
	}
}

// Returns false if there was nothing to read.
static bool receive(struct holder *holder)
{
	struct ticket ticket;
	ssize_t bytes =
		holder_tap_receive(holder->tap, holder->frame, sizeof(holder->frame), &ticket);

	if (bytes > 0) {
		struct held *held = allocate_zeroed(1, sizeof(*held) + (size_t)bytes);

		held->ticket = ticket;
		held->bytes = (size_t)bytes;
		memcpy(held->frame, holder->frame, held->bytes);
		holder->held_bytes += memory_of(held);
		schedule_add(&holder->schedule, ticket.release_ns, held);
		refuse_excess(holder);
	}
	return bytes >= 0;
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
	struct holder *holder = context;

	(void)fd;
	for (int i = 0; (what & EV_READ) && i < FRAMES_PER_WAKE && receive(holder); i++)
		;
	release_due(holder, monotonic_ns());

	uint64_t next_ns = schedule_next_ns(&holder->schedule), now_ns = monotonic_ns();
	uint64_t wait_ns = next_ns > now_ns ? next_ns - now_ns + NS_PER_US - 1 : 0;
	struct timeval wait = { (time_t)(wait_ns / NS_PER_SECOND),
				(suseconds_t)(wait_ns % NS_PER_SECOND / NS_PER_US) };

	if (next_ns != UINT64_MAX)
		event_add(holder->timer, &wait);
}

struct holder *holder_start(struct event_base *loop, struct state state, struct error *error)
{
	struct holder_tap *tap = holder_tap_open(state, error);

	if (!tap)
		return NULL;

	struct holder *holder = allocate_zeroed(1, sizeof(*holder));

	holder->tap = tap;
	holder->arrivals =
		must_exist(event_new(loop, tap->frames, EV_READ | EV_PERSIST, on_wake, holder));
	holder->timer = must_exist(evtimer_new(loop, on_wake, holder));
	event_add(holder->arrivals, NULL);
	return holder;
}

bool holder_is_sound(const struct holder *holder)
{
	return holder_tap_is_up(holder->tap);
}

bool holder_serves(const struct holder *holder, struct state state)
{
	return holder_is_sound(holder) && holder_tap_serves(holder->tap, state);
}

void holder_stop(struct holder *holder)
{
	if (!holder)
		return;
	for (int i = 0; i < TICKETS_EACH_WAY && receive(holder); i++)
		;
	release_due(holder, UINT64_MAX);
	schedule_free(&holder->schedule);
	event_free(holder->arrivals);
	event_free(holder->timer);
	holder_tap_close(holder->tap);
	free(holder);
}
